"""Compares what engines read from an Iceberg table with the rows that it must hold.

Each line of input is a request in JSON, and gets one line of JSON in reply:

    {"engine": E, "metadata": FILE, "expected": ARROW_FILE, "snapshot": ID, "probe": BOOL} -> {"error": TEXT}
    {"engine": "pyiceberg", "metadata": FILE, "plan": FILTER}                              -> {"files": COUNT}
"""

import functools
import json
import os
import sys
import uuid
from collections import Counter
from typing import Any

import pyarrow as pa
from engines import DuckDB, PyIceberg, Spark

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


@functools.cache
def engine(name: str) -> Any:
    return {"pyiceberg": PyIceberg, "duckdb": DuckDB, "spark": Spark}[name]()


def plain(array: pa.Array, tarn: pa.DataType) -> list[Any]:
    """Returns values that are equal only if exactly so, in whatever type an engine chose for them."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage, tarn)
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary_decode(), tarn)
    valid = array.is_valid().to_pylist()
    if pa.types.is_struct(tarn):
        fields = [[(f.name, v) for v in plain(array.field(i), tarn[i].type)] for i, f in enumerate(kind)]
        return [row if ok else None for row, ok in zip(zip(*fields), valid)]
    if pa.types.is_map(tarn) or pa.types.is_list(tarn):
        ends = array.offsets.to_pylist()
        if pa.types.is_list(tarn):
            values = plain(array.values, tarn.value_type)
            return [tuple(values[a:b]) if ok else None for a, b, ok in zip(ends, ends[1:], valid)]
        pairs = list(zip(plain(array.values.field(0), tarn.key_type), plain(array.values.field(1), tarn.item_type)))
        return [tuple(sorted(pairs[a:b], key=repr)) if ok else None for a, b, ok in zip(ends, ends[1:], valid)]
    if pa.types.is_temporal(kind):
        counts = array.view(pa.int64() if kind.bit_width == 64 else pa.int32()).to_pylist()
        scale = NANOSECONDS[kind.unit] if hasattr(kind, "unit") else 1
        return [None if n is None else (n * scale, bool(getattr(kind, "tz", None))) for n in counts]
    if pa.types.is_floating(kind):
        return [None if v is None else v.hex() for v in array.to_pylist()]
    if isinstance(tarn, pa.UuidType):
        return [uuid.UUID(v).bytes if isinstance(v, str) else v for v in array.to_pylist()]
    return array.to_pylist()


def rows(table: pa.Table, schema: pa.Schema) -> list[tuple[Any, ...]]:
    if table.num_rows == 0:
        return []
    columns = [[v for chunk in column.chunks for v in plain(chunk, f.type)] for column, f in zip(table.columns, schema)]
    return list(zip(*columns))


def check(found: pa.Table, expected: list[tuple[Any, ...]], schema: pa.Schema, what: str) -> None:
    if found.column_names != schema.names:
        raise ValueError(f"{what} has the columns {found.column_names}, not {schema.names}")
    got, want = Counter(rows(found, schema)), Counter(expected)
    if got == want:
        return
    for i, field in enumerate(schema):
        a, b = Counter(row[i] for row in got.elements()), Counter(row[i] for row in expected)
        if a != b:
            raise ValueError(
                f"{what} has {got.total()} rows, for {want.total()}; {field.name} ({field.type}) "
                f"has {list(a - b)[:3]} and lacks {list(b - a)[:3]}"
            )
    raise ValueError(f"{what} has the right values in the wrong rows")


def probe(reader: Any, metadata: str, expected: pa.Table) -> None:
    """Filters by each column's least and greatest value, which wrong bounds or partitions would lose."""
    all_rows = rows(expected, expected.schema)
    for i, field in enumerate(expected.schema):
        # Every table has an id, and Python has no value in nanoseconds.
        if field.name == "id" or pa.types.is_nested(field.type) or getattr(field.type, "unit", "") == "ns":
            continue
        column = expected.column(i).combine_chunks()
        values = [row[i] for row in all_rows]
        if pa.types.is_floating(field.type):  # Engines differ on NaN, on -0, and on how to spell infinity.
            values = [v if v and 0 < abs(v) < float("inf") else None for v in column.to_pylist()]
        known = [v for v in values if v is not None]
        for value in {min(known), max(known)} if known else ():
            found = reader.read(metadata, None, (field.name, column.slice(values.index(value), 1)))
            matching = [row for row, v in zip(all_rows, values) if v == value]
            check(found, matching, expected.schema, f"the filter {field.name} = {value!r}")


def answer(request: dict[str, Any]) -> dict[str, Any]:
    reader, metadata = engine(request["engine"]), request["metadata"]
    if request.get("plan"):
        return {"files": reader.plan(metadata, request["plan"])}
    expected = pa.ipc.open_stream(request["expected"]).read_all()
    found = reader.read(metadata, request.get("snapshot") or None, None)
    check(found, rows(expected, expected.schema), expected.schema, "the table")
    if request.get("probe"):
        probe(reader, metadata, expected)
    return {}


def main() -> None:
    # Whatever an engine prints must not pass for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        try:
            reply = answer(json.loads(line))
        except Exception as error:  # noqa: BLE001 - any failure of an engine is the reply
            cause = str(error).rpartition("Caused by: ")[2]  # The end of Java's chain says the most.
            reply = {"error": f"{type(error).__name__}: {cause}"[:1000]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
