"""Run Lance's merge_insert once, and print the seconds from opening the table to the commit."""

import argparse
import time

import lance
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq


def read(path: str, form: str) -> pa.Table | pa.RecordBatchReader | ds.Dataset:
    if form == "table":
        return pq.read_table(path)
    if form == "dataset":
        return ds.dataset(path)
    file = pq.ParquetFile(path)
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("source")
    parser.add_argument("--condition")
    parser.add_argument("--insert", action="store_true")
    parser.add_argument("--source-as", choices=["table", "reader", "dataset"], required=True)
    parser.add_argument("--use-index", choices=["yes", "no"], required=True)
    parser.add_argument("--write-mode", required=True)
    args = parser.parse_args()

    start = time.perf_counter()
    merge = lance.dataset(args.table).merge_insert("id").when_matched_update_all(args.condition)
    if args.insert:
        merge = merge.when_not_matched_insert_all()
    merge.use_index(args.use_index == "yes").write_mode(args.write_mode).execute(read(args.source, args.source_as))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
