"""Apache Hudi's merge-on-read table on local Spark, with the "record" or the "bucket" index."""

import glob
import os
import sys
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from driver import Batches, Driver, Key, key_condition, serve

CORES = os.cpu_count() or 1
ROWS_PER_GROUP = 2_500_000  # about the 120 MB that Hudi aims at for a base file
(BUNDLE,) = glob.glob(os.path.join(sys.prefix, "..", "jars", "hudi-spark*.jar"))


def start_spark() -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["SPARK_LOCAL_HOSTNAME"] = "localhost"
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.memory": f"{memory >> 20}m",
        "spark.driver.extraClassPath": BUNDLE,
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.local.dir": tempfile.gettempdir(),
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.kryo.registrator": "org.apache.spark.HoodieSparkKryoRegistrar",
        "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
        "spark.sql.warehouse.dir": os.path.join(tempfile.gettempdir(), "warehouse"),
        "spark.sql.shuffle.partitions": str(CORES),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    }
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


class Hudi(Driver):
    def __init__(self, variant: str) -> None:
        super().__init__(variant)
        self.spark = start_spark()

    def version(self) -> str:
        return f"{os.path.basename(BUNDLE).removesuffix('.jar')}, Spark {self.spark.version}"

    def stage(self, file: str) -> None:
        self.spark.catalog.clearCache()
        self.frame = self.spark.read.parquet(file).cache()
        self.frame.count()

    def options(self) -> dict[str, str]:
        groups = CORES * -(-self.table.rows // (ROWS_PER_GROUP * CORES))
        options = {
            "hoodie.table.name": "waybills",
            "hoodie.datasource.write.table.type": "MERGE_ON_READ",
            "hoodie.datasource.write.recordkey.field": ",".join(self.table.key),
            "hoodie.datasource.write.partitionpath.field": self.table.partition,
            "hoodie.table.ordering.fields": "version",
            "hoodie.parquet.compression.codec": "snappy",
            "hoodie.metadata.index.column.stats.enable": "false",
            # The timeline server would listen on every interface, and saves nothing on a local disk.
            "hoodie.embed.timeline.server": "false",
            "hoodie.write.markers.type": "DIRECT",
        }
        if self.variant == "bucket":
            return options | {
                "hoodie.index.type": "BUCKET",
                "hoodie.bucket.index.num.buckets": str(1 if self.table.partition else groups),
            }
        return options | {
            "hoodie.index.type": "GLOBAL_RECORD_LEVEL_INDEX",
            "hoodie.metadata.global.record.level.index.enable": "true",
            "hoodie.metadata.global.record.level.index.min.filegroup.count": str(groups),
            # Inserts go to new files, instead of rewriting a small one.
            "hoodie.parquet.small.file.limit": "0",
        }

    def write(self, operation: str) -> None:
        options = self.options() | {"hoodie.datasource.write.operation": operation}
        if operation == "bulk_insert" and self.table.partition and self.variant == "record":
            options["hoodie.bulkinsert.sort.mode"] = "PARTITION_PATH_REPARTITION_AND_SORT"
        self.frame.write.format("hudi").options(**options).mode("append").save(self.table.path)

    def load(self) -> None:
        self.write("bulk_insert")

    def open(self) -> None:
        self.spark.sql(f"CREATE TABLE target USING hudi LOCATION '{self.table.path}'")

    def close(self) -> None:
        self.spark.sql("DROP TABLE IF EXISTS target")

    def upsert(self) -> None:
        self.write("upsert")

    def delete(self) -> None:
        self.write("delete")

    def patch(self) -> None:
        # Only MERGE INTO writes partial log records.
        self.frame.createOrReplaceTempView("source")
        fixed = [*self.table.key, self.table.partition]
        assignments = ", ".join(f"{name} = source.{name}" for name in self.frame.columns if name not in fixed)
        for name, value in self.options().items():
            self.spark.conf.set(name, value)
        matched = f"WHEN MATCHED THEN UPDATE SET {assignments}"
        self.spark.sql(f"MERGE INTO target USING source ON {self.join_condition()} {matched}")
        for name in self.options():
            self.spark.conf.unset(name)

    def query(self, name: str) -> DataFrame:
        options = self.options()
        if name == "changes":
            # A completed commit is named REQUESTED_COMPLETED.ACTION, and a query goes by the second time.
            commits = glob.glob(os.path.join(self.table.path, ".hoodie", "timeline", "*_*commit"))
            completed = sorted(os.path.splitext(commit)[0].rsplit("_", 1)[1] for commit in commits)
            options["hoodie.datasource.query.type"] = "incremental"
            options["hoodie.datasource.read.begin.instanttime"] = str(int(completed[-2]) + 1)
        rows = self.spark.read.format("hudi").options(**options).load(self.table.path)
        return rows.drop(*[column for column in rows.columns if column.startswith("_hoodie")])

    def drain(self, query: str) -> None:
        self.query(query).write.format("noop").mode("append").save()

    def export(self, rows: DataFrame) -> Batches:
        with tempfile.TemporaryDirectory() as folder:
            rows.write.mode("overwrite").option("compression", "none").option(
                "parquet.enable.dictionary", "false"
            ).parquet(folder)
            for file in glob.glob(os.path.join(folder, "*.parquet")):
                yield from pq.ParquetFile(file).iter_batches()

    def scan(self) -> Batches:
        return self.export(self.query("scan"))

    def changes(self) -> Batches:
        return self.export(self.query("changes"))

    def prepare_gets(self) -> None:
        self.snapshot = self.query("scan")

    def get(self, key: Key) -> pa.Table:
        return pa.Table.from_pylist([row.asDict() for row in self.snapshot.where(key_condition(key)).collect()])


serve(Hudi)
