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

    def upsert(self) -> None:
        # This is several times as fast as MERGE INTO or ON CONFLICT, which update each column in place.
        self.write(f"""
            BEGIN;
            DELETE FROM target USING source WHERE {self.join_condition()} AND source.version >= target.version;
            INSERT INTO target FROM source ANTI JOIN target USING ({", ".join(self.table.key)});
            COMMIT
        """)

    def patch(self) -> None:
        self.write(
            f"UPDATE target SET {self.assignments()} FROM source"
            f" WHERE {self.join_condition()} AND source.version >= target.version"
        )

    def assignments(self) -> str:
        return ", ".join(f"{name} = source.{name}" for name in self.input.column_names if name not in self.table.key)

    def delete(self) -> None:
        self.write(f"DELETE FROM target USING source WHERE {self.join_condition()}")

    def scan(self) -> Batches:
        yield from self.db.sql("FROM target").to_arrow_reader(122_880)

    def get(self, key: Key) -> pa.Table:
        return self.db.execute(f"FROM target WHERE {key_condition(key)}").to_arrow_table()

    def close(self) -> None:
        self.db.close()


serve(DuckDB)
