"""Upsert each batch of an Arrow file into one open table. Print the seconds from opening it, and the peak bytes."""

import argparse
import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

Client = Callable[[str, list[pa.Table]], None]


def graft_client(binary: Path) -> Client:
    sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
    lakegraft = importlib.import_module("lakegraft")
    lakegraft._command.BINARY = binary

    def upsert_all(path: str, sources: list[pa.Table]) -> None:
        with lakegraft.open(path) as table:
            for rows in sources:
                table.merge(rows, on="id")

    return upsert_all


def lance_client(use_index: bool) -> Client:
    import lance

    def upsert_all(path: str, sources: list[pa.Table]) -> None:
        table = lance.dataset(path)
        for rows in sources:
            merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
            merge.use_index(use_index).execute(rows)

    return upsert_all


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("source")
    parser.add_argument("--graft", type=Path, help="the binary; without it Lance merges")
    parser.add_argument("--lance-index", action="store_true")
    args = parser.parse_args()

    upsert_all = graft_client(args.graft) if args.graft else lance_client(args.lance_index)
    with pa.ipc.open_file(args.source) as file:
        sources = [pa.Table.from_batches([file.get_batch(i)]) for i in range(file.num_record_batches)]
    start = time.perf_counter()
    upsert_all(args.table, sources)
    seconds = time.perf_counter() - start
    peaks = [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]
    if args.graft:
        peaks.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    print(json.dumps([seconds, sum(peaks) * (1 if sys.platform == "darwin" else 1024)]))


if __name__ == "__main__":
    main()
