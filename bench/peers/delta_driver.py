"""delta-rs. It has no key index, and its MERGE rewrites each file that it touches."""

import deltalake
import pyarrow as pa
import pyarrow.compute as pc

from driver import Batches, Driver, Key, key_condition, serve


class Delta(Driver):
    def version(self) -> str:
        return f"deltalake {deltalake.__version__}"

    def load(self) -> None:
        deltalake.write_deltalake(
            self.table.path,
            self.input,
            partition_by=self.table.partition or None,
            configuration={"delta.enableChangeDataFeed": "true"} if self.table.feature == "changes" else None,
        )
        self.open()

    def open(self) -> None:
        self.delta = deltalake.DeltaTable(self.table.path)

    def merge(self) -> "deltalake.table.TableMerger":
        # Unless the source is streamed, its statistics prune the target's files.
        return self.delta.merge(
            self.input, self.join_condition(), source_alias="source", target_alias="target", streamed_exec=False
        )

    def upsert(self) -> None:
        self.merge().when_matched_update_all("source.version >= target.version").when_not_matched_insert_all().execute()

    def patch(self) -> None:
        fixed = [*self.table.key, self.table.partition]
        updates = {name: f"source.{name}" for name in self.input.column_names if name not in fixed}
        self.merge().when_matched_update(updates, "source.version >= target.version").execute()

    def delete(self) -> None:
        self.merge().when_matched_delete().execute()

    def scan(self) -> Batches:
        yield from pa.RecordBatchReader.from_stream(self.delta.scan())

    def changes(self) -> Batches:
        for batch in pa.RecordBatchReader.from_stream(self.delta.load_cdf(starting_version=self.delta.version())):
            rows = pa.Table.from_batches([batch])
            plain = [f.with_type(pa.string()) if pa.types.is_string_view(f.type) else f for f in rows.schema]
            yield from rows.cast(pa.schema(plain)).filter(pc.field("_change_type") != "update_preimage").to_batches()

    def drain(self, query: str) -> None:
        # Dropping the earlier rows of the feed is the check's business, and is not timed.
        for _ in self.scan() if query == "scan" else self.delta.load_cdf(starting_version=self.delta.version()):
            pass

    def get(self, key: Key) -> pa.Table:
        return pa.table(self.delta.scan(predicate=key_condition(key)))


serve(Delta)
