"""Serves the requests of `go run ./bench peers` for one system: a JSON line in, a JSON line out.

Each peer's module subclasses Driver and calls serve. Only the call to the peer is timed: the
input is in memory before it, and the rows are handed over for checking after it.
"""

import json
import os
import statistics
import sys
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Key = dict[str, str | int]
Batches = Iterable[pa.RecordBatch]

GET_SECONDS = 2.0
MIN_GETS = 3


@dataclass
class Table:
    """Where a table is, and how it is laid out."""

    path: str = ""
    key: list[str] = field(default_factory=list)
    partition: str = ""
    feature: str = ""  # "changes", "delete" or "patch", if the peer must know at creation
    rows: int = 0


class Driver(ABC):
    """One peer in one set-up. The writing methods take their rows from stage."""

    def __init__(self, variant: str) -> None:
        self.variant = variant
        self.table = Table()
        self.input = pa.table({})

    def stage(self, file: str) -> None:
        self.input = pq.read_table(file)

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def load(self) -> None:
        """Creates the table, with its index, and leaves it open."""

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def upsert(self) -> None: ...

    def patch(self) -> None:
        self.upsert()

    @abstractmethod
    def delete(self) -> None: ...

    @abstractmethod
    def scan(self) -> Batches: ...

    def changes(self) -> Batches:
        """Returns the rows that the newest write put."""
        raise NotImplementedError

    def drain(self, query: str) -> None:
        """Reads every column of "scan" or "changes", and keeps nothing."""
        for _ in getattr(self, query)():
            pass

    def prepare_gets(self) -> None:  # noqa: B027
        """Does, off the clock, whatever makes point reads fastest."""

    @abstractmethod
    def get(self, key: Key) -> pa.Table: ...

    def close(self) -> None:  # noqa: B027
        """Lets go of the table, so that its folder can be copied."""

    def join_condition(self) -> str:
        """Matches target and source rows. A row never leaves its partition, so that helps to prune."""
        names = self.table.key + ([self.table.partition] if self.table.partition else [])
        return " AND ".join(f"target.{name} = source.{name}" for name in names)


def key_condition(key: Key) -> str:
    return " AND ".join(f"{name} = {value!r}" for name, value in key.items())


def dump(batches: Batches, like: str, file: str) -> None:
    """Writes rows as an Arrow stream, with the columns and types of a Parquet file."""
    schema = pq.read_schema(like).remove_metadata()
    with pa.OSFile(file, "wb") as sink, pa.ipc.new_stream(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.select(schema.names).cast(schema))


def time_gets(driver: Driver, request: dict[str, Any]) -> dict[str, Any]:
    times: list[float] = []
    found: list[pa.RecordBatch] = []
    deadline = time.perf_counter() + GET_SECONDS
    for key in pq.read_table(request["file"], columns=driver.table.key).to_pylist():
        start = time.perf_counter()
        row = driver.get(key)
        times.append(time.perf_counter() - start)
        found += row.to_batches()
        if len(times) >= MIN_GETS and start > deadline:
            break
    dump(found, request["file"], request["out"])
    return {"seconds": statistics.median(times), "gets": len(times)}


def answer(driver: Driver, request: dict[str, Any]) -> dict[str, Any]:
    op = request["op"]
    if op in ("load", "open"):
        driver.table = Table(**request["table"])
    start = time.perf_counter()
    match op:
        case "version":
            return {"version": driver.version()}
        case "get":
            return time_gets(driver, request)
        case "stage":
            driver.stage(request["file"])
        case "scan" | "changes" if request["out"]:
            dump(getattr(driver, op)(), request["file"], request["out"])
        case "scan" | "changes":
            driver.drain(op)
        case _:
            getattr(driver, op)()
    return {"seconds": time.perf_counter() - start}


def serve(kind: type[Driver]) -> None:
    # Peers print to standard output, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    driver = kind(sys.argv[1])
    for line in sys.stdin:
        try:
            reply = answer(driver, json.loads(line))
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"[:300]}
        print(json.dumps(reply), file=replies, flush=True)
