"""Run Lance's merge_insert once, and print the seconds from opening the table to the commit."""

import argparse
import time
from typing import TypeAlias

import lance
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.json
import pyarrow.parquet as pq

Source: TypeAlias = pa.Table | pa.RecordBatchReader | ds.Dataset


def read_parquet(path: str, form: str, batch_rows: int | None = None) -> Source:
    batching = {"batch_size": batch_rows} if batch_rows else {}
    if form == "table":
        return pq.read_table(path)
    if form == "dataset":
        return ds.dataset(path).scanner(**batching).to_reader() if batching else ds.dataset(path)
    file = pq.ParquetFile(path)
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(**batching))


def read_text(path: str, form: str, schema: pa.Schema, block_bytes: int) -> Source:
    if path.endswith(".csv"):
        read, stream, file_format = pyarrow.csv.read_csv, pyarrow.csv.open_csv, ds.CsvFileFormat
        options = {
            "read_options": pyarrow.csv.ReadOptions(block_size=block_bytes),
            "convert_options": pyarrow.csv.ConvertOptions(column_types=schema),
        }
    else:
        read, stream, file_format = pyarrow.json.read_json, pyarrow.json.open_json, ds.JsonFileFormat
        options = {
            "read_options": pyarrow.json.ReadOptions(block_size=block_bytes),
            "parse_options": pyarrow.json.ParseOptions(explicit_schema=schema),
        }
    if form == "dataset":
        return ds.dataset(path, schema=schema, format=file_format(**options))
    return (read if form == "table" else stream)(path, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("source")
    parser.add_argument("--condition")
    parser.add_argument("--insert", action="store_true")
    parser.add_argument("--source-as", choices=["table", "reader", "dataset"], required=True)
    parser.add_argument("--use-index", choices=["yes", "no"], required=True)
    parser.add_argument("--write-mode", required=True)
    parser.add_argument("--block-bytes", type=int, help="of a text source")
    parser.add_argument("--batch-rows", type=int, help="of a Parquet source")
    args = parser.parse_args()

    start = time.perf_counter()
    table = lance.dataset(args.table)
    if args.block_bytes:
        source = read_text(args.source, args.source_as, table.schema, args.block_bytes)
    else:
        source = read_parquet(args.source, args.source_as, args.batch_rows)
    merge = table.merge_insert("id").when_matched_update_all(args.condition)
    if args.insert:
        merge = merge.when_not_matched_insert_all()
    merge.use_index(args.use_index == "yes").write_mode(args.write_mode).execute(source)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
