"""DuckDB in a database file: "index" has a primary key, and "plain" has none."""

import os

import duckdb
import pyarrow as pa

from driver import Batches, Driver, Key, key_condition, serve


class DuckDB(Driver):
    def version(self) -> str:
        return f"duckdb {duckdb.__version__}"

    def open(self) -> None:
        self.db = duckdb.connect(
            os.path.join(self.table.path, "table.duckdb"),
            config={"preserve_insertion_order": False, "autoinstall_known_extensions": False},
        )
        self.db.execute("SET TimeZone = 'UTC'")

    def write(self, statement: str) -> None:
        self.db.register("source", self.input)
        self.db.execute(statement)
        self.db.unregister("source")

    def load(self) -> None:
        os.makedirs(self.table.path)
        self.open()
        self.write("CREATE TABLE target AS FROM source")
        if self.variant == "index":
            # DuckDB's guide says to add constraints after a bulk load.
            self.db.execute(f"ALTER TABLE target ADD PRIMARY KEY ({', '.join(self.table.key)})")
        self.db.execute("CHECKPOINT")

    def assignments(self, source: str) -> str:
        return ", ".join(f"{name} = {source}.{name}" for name in self.input.column_names if name not in self.table.key)

    def merge(self, actions: str) -> None:
        self.write(f"MERGE INTO target USING source ON {self.join_condition()} {actions}")

    def update(self) -> str:
        return f"WHEN MATCHED AND source.version >= target.version THEN UPDATE SET {self.assignments('source')}"

    def upsert(self) -> None:
        if self.variant == "index":
            self.write(
                f"INSERT INTO target FROM source ON CONFLICT DO UPDATE SET {self.assignments('excluded')}"
                " WHERE excluded.version >= version"
            )
        else:
            self.merge(f"{self.update()} WHEN NOT MATCHED THEN INSERT")

    def patch(self) -> None:
        self.merge(self.update())

    def delete(self) -> None:
        self.merge("WHEN MATCHED THEN DELETE")

    def scan(self) -> Batches:
        yield from self.db.execute("FROM target").to_arrow_reader(122_880)

    def get(self, key: Key) -> pa.Table:
        return self.db.execute(f"FROM target WHERE {key_condition(key)}").to_arrow_table()

    def close(self) -> None:
        self.db.close()


serve(DuckDB)
