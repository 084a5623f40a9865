"""The workloads with their files saved in other ways, so that graft is not tuned to one."""

import shutil
from dataclasses import replace

import lance
import pyarrow.parquet as pq

from .data import Data

NAMES = ["sorted", "zstd", "one-row-group"]


def prepare(data: Data, variant: str) -> Data:
    """Return the same rows as the variant stores them."""
    folder = data.target.parent.with_name(f"{data.name}-{variant}")
    changed = replace(data, source=folder / "source.parquet")
    if variant == "sorted":
        changed = replace(changed, target=folder / "target.lance")
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        _write(data, variant, replace(data, target=partial / "target.lance", source=partial / "source.parquet"))
        partial.rename(folder)
    return changed


def _write(data: Data, variant: str, to: Data) -> None:
    source = pq.read_table(data.source)
    if variant == "sorted":
        source, old = source.sort_by("id"), lance.dataset(data.target)
        table = lance.write_dataset(
            old.to_table().sort_by("id"),
            to.target,
            max_rows_per_file=old.get_fragments()[0].physical_rows,
            enable_stable_row_ids=data.workload.stable_row_ids,
        )
        if data.workload.btree:
            table.create_scalar_index("id", "BTREE")
    group = source.num_rows if variant == "one-row-group" else 131_072
    pq.write_table(source, to.source, row_group_size=group, compression="zstd" if variant == "zstd" else "snappy")
