"""The contest of one merge: graft at its defaults against Lance at each of its settings."""

import itertools
import re
import sys
from pathlib import Path

from . import digest
from .data import Data
from .measure import Contender, Contest, RunError


def contest(data: Data, binary: Path) -> Contest:
    w, want = data.workload, digest.expected(data)

    def check(table: Path) -> None:
        if (got := digest.actual(data, table)) != want:
            raise RunError(f"the table has {got}, not {want}")

    settings = itertools.product(
        ["table", "reader", "dataset"],
        ["no", "yes"] if w.btree else ["no"],
        # Lance can rewrite columns only in a merge that inserts nothing.
        ["auto"] if w.inserts else ["rewrite_rows", "rewrite_columns"],
    )
    return Contest(data, graft(data, binary), [_lance(data, *choice) for choice in settings], check)


def graft(data: Data, binary: Path) -> Contender:
    w = data.workload
    flags = ["--on", "id", "--when", f"MATCHED{f' AND {w.condition}' if w.condition else ''} THEN UPDATE SET *"]
    if w.inserts:
        flags += ["--when", "NOT MATCHED THEN INSERT *"]
    return Contender("graft", lambda table: [str(binary), "merge", str(table), str(data.source), *flags])


def _lance(data: Data, source_as: str, use_index: str, write_mode: str) -> Contender:
    w = data.workload
    flags = ["--source-as", source_as, "--use-index", use_index, "--write-mode", write_mode]
    if w.condition:
        flags += ["--condition", re.sub(r"\bs\.", "source.", re.sub(r"\bt\.", "target.", w.condition))]
    if w.inserts:
        flags += ["--insert"]
    script = [sys.executable, "-I", str(Path(__file__).with_name("lance_merge.py"))]
    return Contender(
        f"source as {source_as}, {'index' if use_index == 'yes' else 'no index'}, {write_mode}",
        lambda table: [*script, str(table), str(data.source), *flags],
        times_itself=True,
    )
