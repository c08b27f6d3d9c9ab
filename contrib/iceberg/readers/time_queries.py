"""Times DuckDB on a published table of the reference workload, and on the same rows as plain Parquet.

Usage: time_queries.py METADATA_FILE PARQUET_FILE_TO_WRITE
"""

import statistics
import sys
import time

from engines import connect_duckdb

QUERIES = {
    "all columns": "SELECT max(COLUMNS(*)) FROM {}",
    "group by": "SELECT origin, count(*), sum(version) FROM {} GROUP BY ALL ORDER BY ALL",
    "filter": "SELECT count(*), max(origin) FROM {} WHERE hash(customer) % 100 = 7",
}
RUNS = 5


def main() -> None:
    metadata, plain = sys.argv[1:]
    db = connect_duckdb()
    db.execute("SET enable_progress_bar = false")
    db.execute("COPY (FROM iceberg_scan($1)) TO $2 (FORMAT parquet)", [metadata, plain])
    for name, query in QUERIES.items():
        times: dict[str, list[float]] = {"iceberg_scan": [], "read_parquet": []}
        answers = []
        for _ in range(RUNS):
            for (function, taken), source in zip(times.items(), (metadata, plain)):
                start = time.perf_counter()
                answers.append(db.execute(query.format(f"{function}(?)"), [source]).to_arrow_table())
                taken.append(1000 * (time.perf_counter() - start))
        if any(answer != answers[0] for answer in answers):
            sys.exit(f"{name}: the answers differ")
        published, parquet = (statistics.median(taken) for taken in times.values())
        print(f"DuckDB, {name}: published {published:.0f} ms, plain {parquet:.0f} ms, ratio {published / parquet:.2f}")


if __name__ == "__main__":
    main()
