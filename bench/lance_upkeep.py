"""Run one of Lance's upkeep jobs, and print the seconds from opening the table to the commit."""

import sys
import time

import lance


def main() -> None:
    job, path = sys.argv[1:]
    start = time.perf_counter()
    table = lance.dataset(path)
    if job == "build":
        table.create_scalar_index("id", "BTREE")
    elif job.startswith("IVF_"):
        table.create_index("vector", job, num_sub_vectors=16)
    elif job == "compact":
        table.optimize.compact_files()
    else:
        table.optimize.optimize_indices(num_indices_to_merge={"optimize": 1, "optimize-append": 0}[job])
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
