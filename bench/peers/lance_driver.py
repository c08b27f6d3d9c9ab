"""Lance: "index" has a B-tree on the key, "plain" has none, and "wal" writes to a MemWAL shard."""

import uuid

import lance
import pyarrow as pa

from driver import Batches, Driver, Key, key_condition, serve


class Lance(Driver):
    def version(self) -> str:
        return f"pylance {lance.__version__}"

    def load(self) -> None:
        rows = self.input
        if self.variant == "wal":
            primary = {"lance-schema:unenforced-primary-key": "true"}
            fields = [f.with_metadata(primary) if f.name in self.table.key else f for f in rows.schema]
            rows = pa.table(rows.columns, schema=pa.schema(fields))
        self.dataset = lance.write_dataset(rows, self.table.path, enable_stable_row_ids=self.table.feature == "changes")
        if self.variant == "index":
            for name in self.table.key:
                self.dataset.create_scalar_index(name, "BTREE")
        if self.variant == "wal":
            self.dataset.initialize_mem_wal()

    def open(self) -> None:
        self.dataset = lance.dataset(self.table.path)
        self.prewarm()
        if self.variant == "wal":
            # All batches stay in one memtable, which spares the shard any flush.
            self.shard = self.dataset.mem_wal_writer(
                str(uuid.uuid4()),
                max_memtable_rows=10_000_000,
                max_memtable_size=2 << 30,
                max_unflushed_memtable_bytes=4 << 30,
                max_wal_flush_interval_ms=1,
            )

    def prewarm(self) -> None:
        if self.variant == "index":
            for name in self.table.key:
                self.dataset.prewarm_index(f"{name}_idx")

    def update(self) -> "lance.dataset.MergeInsertBuilder":
        return self.dataset.merge_insert(self.table.key).when_matched_update_all("source.version >= target.version")

    def upsert(self) -> None:
        if self.variant == "wal":
            self.shard.put(pa.table(self.input.columns, schema=self.dataset.schema), max_bytes=2 << 30)
        else:
            self.update().when_not_matched_insert_all().execute(self.input)

    def patch(self) -> None:
        self.update().execute(self.input)

    def delete(self) -> None:
        keys = self.input.select(self.table.key)
        if self.variant == "wal":
            self.shard.delete(keys)
        else:
            self.dataset.merge_insert(self.table.key).when_matched_delete().execute(keys)

    def scan(self) -> Batches:
        if self.variant == "wal":
            yield from self.shard.lsm_scanner().to_reader()
        else:
            yield from self.dataset.to_batches(batch_size=8192, scan_in_order=False)

    def changes(self) -> Batches:
        delta = self.dataset.delta(self.dataset.version - 1)
        yield from delta.get_inserted_rows()
        yield from delta.get_updated_rows()

    def prepare_gets(self) -> None:
        if self.variant == "index":
            self.dataset.optimize.optimize_indices()
            self.prewarm()

    def get(self, key: Key) -> pa.Table:
        if self.variant == "wal":
            return self.shard.lsm_scanner().filter(key_condition(key)).to_table()
        return self.dataset.to_table(filter=key_condition(key))

    def close(self) -> None:
        if shard := self.__dict__.pop("shard", None):
            shard.close()


serve(Lance)
