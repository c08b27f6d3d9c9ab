"""Reads an Iceberg table, given its metadata file, with engines that share no code with Tarn."""

import importlib.resources
import os
import tempfile
from typing import Any
from urllib.parse import parse_qs, urlparse

import pyarrow as pa

# A column, and the one value that it must equal.
Match = tuple[str, pa.Array]


def s3_endpoint() -> str | None:
    query = parse_qs(urlparse(os.environ.get("TARN_TEST_S3", "")).query)
    return query.get("endpoint", [None])[0]


class PyIceberg:
    def table(self, metadata: str) -> Any:
        from pyiceberg.table import StaticTable

        properties = {}
        if endpoint := s3_endpoint():
            properties = {
                "s3.endpoint": endpoint,
                "s3.region": os.environ["AWS_REGION"],
                "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
                "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
            }
        return StaticTable.from_metadata(metadata, properties)

    def read(self, metadata: str, snapshot: int | None, match: Match | None) -> pa.Table:
        from pyiceberg.expressions import EqualTo

        scan = self.table(metadata).scan(snapshot_id=snapshot)
        if match:
            scan = scan.filter(EqualTo(match[0], match[1][0].as_py()))
        return scan.to_arrow()

    def plan(self, metadata: str, where: str) -> int:
        return len(list(self.table(metadata).scan(row_filter=where).plan_files()))


def connect_duckdb() -> Any:
    """Loads extensions from their packages. DuckDB refuses one that its makers have not signed."""
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "httpfs", "iceberg"):
        folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        db.load_extension(str(folder / f"{name}.duckdb_extension"))
    db.execute("SET TimeZone = 'UTC'")
    return db


class DuckDB:
    def __init__(self) -> None:
        self.db = connect_duckdb()
        if endpoint := s3_endpoint():
            self.db.execute(
                "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, REGION ?, ENDPOINT ?, URL_STYLE 'path', USE_SSL false)",
                [os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")]
                + [urlparse(endpoint).netloc],
            )

    def read(self, metadata: str, snapshot: int | None, match: Match | None) -> pa.Table:
        travel = f", snapshot_from_id = {snapshot}" if snapshot else ""
        query, values = f"SELECT * FROM iceberg_scan(?{travel})", [metadata]
        if match:
            query += f' WHERE "{match[0]}" = ?'
            values.append(match[1][0].as_py())
        return self.db.execute(query, values).to_arrow_table()


class Spark:
    def __init__(self) -> None:
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        self.scratch = tempfile.TemporaryDirectory()
        settings = {
            "spark.driver.extraClassPath": os.environ["TARN_ICEBERG_JARS"],
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.warehouse.dir": self.scratch.name,
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.codegen.wholeStage": "false",
        }
        self.s3 = {}
        if endpoint := s3_endpoint():
            self.s3 = {"s3.endpoint": endpoint, "s3.path-style-access": "true"}
        builder = SparkSession.Builder().master("local[1]")
        for key, value in settings.items():
            builder = builder.config(key, value)
        self.spark = builder.getOrCreate()
        self.spark.sparkContext.setLogLevel("OFF")

    def frame(self, metadata: str, snapshot: int | None) -> Any:
        """Opens a metadata file with no catalog. Spark's own way to do that needs Hadoop's S3 driver."""
        from pyspark.sql import DataFrame

        jvm: Any = self.spark._jvm
        iceberg = jvm.org.apache.iceberg
        reader = self.spark.read.format("iceberg")
        if not metadata.startswith("s3://"):
            return (reader.option("versionAsOf", snapshot) if snapshot else reader).load(metadata)
        files = iceberg.aws.s3.S3FileIO()
        files.initialize(self.s3)
        table = iceberg.BaseTable(iceberg.StaticTableOperations(metadata, files), "view")
        source = iceberg.spark.source.SparkTable(table, False)
        none = jvm.scala.Option.empty()
        sql = jvm.org.apache.spark.sql
        relation = sql.execution.datasources.v2.DataSourceV2Relation.create(source, none, none)
        return DataFrame(sql.Dataset.ofRows(self.spark._jsparkSession, relation), self.spark)

    def read(self, metadata: str, snapshot: int | None, match: Match | None) -> pa.Table:
        from pyspark.sql import functions

        frame = self.frame(metadata, snapshot)
        if match:
            column, value = frame[f"`{match[0]}`"], match[1][0].as_py()
            if isinstance(value, bytes):
                frame = frame.where(column == functions.lit(bytearray(value)))
            else:
                frame = frame.where(column == functions.lit(str(value)).cast(frame.schema[match[0]].dataType))
        batches = frame._collect_as_arrow()
        return pa.Table.from_batches(batches) if batches else pa.table({name: [] for name in frame.columns})
