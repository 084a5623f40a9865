"""Run an upsert in DuckDB or delta-rs, and print the seconds from opening the table to the commit."""

import sys
import time


def duckdb_upsert(table: str, source: str) -> float:
    import duckdb

    start = time.perf_counter()
    db = duckdb.connect(table)
    db.execute("SET enable_progress_bar = false")
    db.read_parquet(source).create_view("source")
    db.execute("MERGE INTO target USING source USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT")
    return time.perf_counter() - start


def delta_upsert(table: str, source: str) -> float:
    import deltalake
    import pyarrow.parquet as pq

    start = time.perf_counter()
    merge = deltalake.DeltaTable(table).merge(pq.read_table(source), "t.id = s.id", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    return time.perf_counter() - start


if __name__ == "__main__":
    print({"DuckDB": duckdb_upsert, "delta-rs": delta_upsert}[sys.argv[1]](*sys.argv[2:]))
