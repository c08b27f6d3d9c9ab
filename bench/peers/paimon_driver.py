"""Paimon's primary-key table with fixed buckets, through PyPaimon and its Rust core."""

import os
from importlib.metadata import version

import pyarrow as pa
import pypaimon

from driver import Batches, Driver, Key, serve

NAME = "bench.waybills"
KIND = "row_kind"
FEATURES = {"delete": {"rowkind.field": KIND}, "patch": {"merge-engine": "partial-update"}}
NATIVE = {f"{part}.native.enabled": "true" for part in ("read", "write", "commit")}


class Paimon(Driver):
    def version(self) -> str:
        return f"pypaimon {version('pypaimon')}, pypaimon-rust {version('pypaimon-rust')}"

    def catalog(self) -> "pypaimon.Catalog":
        return pypaimon.CatalogFactory.create({"warehouse": self.table.path})

    def load(self) -> None:
        partitions = [self.table.partition] if self.table.partition else []
        schema = self.input.schema
        if self.table.feature == "delete":
            schema = schema.append(pa.field(KIND, pa.string()))
        options = {
            "bucket": "1" if partitions else str(os.cpu_count()),
            "sequence.field": "version",
            "file.compression": "snappy",
            "read.batch-size": "8192",
        }
        catalog = self.catalog()
        catalog.create_database("bench", True)
        catalog.create_table(
            NAME,
            pypaimon.Schema.from_pyarrow_schema(
                schema,
                partition_keys=partitions,
                primary_keys=self.table.key + partitions,
                options=options | NATIVE | FEATURES.get(self.table.feature, {}),
            ),
            False,
        )
        self.open()
        self.upsert()

    def open(self) -> None:
        self.paimon = self.catalog().get_table(NAME)
        self.schema = pypaimon.schema.data_types.PyarrowFieldParser.from_paimon_schema(self.paimon.fields)

    def write(self, kind: str) -> None:
        """Writes the input at the table's full width, with nulls for the columns that it lacks."""
        rows = self.input
        if KIND in self.schema.names:
            rows = rows.append_column(KIND, pa.repeat(kind, len(rows)))
        columns = [rows[f.name] if f.name in rows.column_names else pa.nulls(len(rows), f.type) for f in self.schema]
        builder = self.paimon.new_batch_write_builder()
        writer, commit = builder.new_write(), builder.new_commit()
        writer.write_arrow(pa.table(columns, schema=self.schema))
        commit.commit(writer.prepare_commit())
        writer.close()
        commit.close()

    def upsert(self) -> None:
        self.write("+I")

    def delete(self) -> None:
        self.write("-D")

    def read(self, builder: "pypaimon.read.read_builder.ReadBuilder") -> Batches:
        splits = builder.new_scan().plan().splits()
        yield from builder.new_read().to_arrow_batch_reader(splits, parallelism=os.cpu_count())

    def scan(self) -> Batches:
        return self.read(self.paimon.new_read_builder())

    def changes(self) -> Batches:
        newest = self.paimon.snapshot_manager().get_latest_snapshot().time_millis
        window = {"incremental-between-timestamp": f"{newest - 1},{newest}"}
        return self.read(self.paimon.copy(window).new_read_builder())

    def get(self, key: Key) -> pa.Table:
        builder = self.paimon.new_read_builder()
        where = builder.new_predicate_builder()
        builder.with_filter(where.and_predicates([where.equal(name, value) for name, value in key.items()]))
        return builder.new_read().to_arrow(builder.new_scan().plan().splits())


serve(Paimon)
