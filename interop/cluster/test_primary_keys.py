"""Merges into Paimon's primary-key tables whose tasks run on the cluster."""

import pyarrow as pa
import pytest

from command import Exit

from .rig import exchanged, relayed

pytestmark = pytest.mark.usefixtures("driver")

SYNC = ["MATCHED AND s.v IS NULL THEN DELETE", "MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *"]
OPTIONS = {
    "fixed": ["bucket=3"],
    "dynamic": ["dynamic-bucket.target-row-num=400", "deletion-vectors.enabled=true", "changelog-producer=lookup"],
}


def as_table(values):
    return pa.table({"k": list(values), "v": list(values.values())})


@pytest.mark.parametrize("kind", OPTIONS)
def test_writing_buckets(graft, minio, location, kind):
    table = location.removesuffix(".lance")
    rows = {k: f"old {k}" for k in range(900)}
    flags = [word for option in OPTIONS[kind] for word in ("--option", option)]
    graft.run("create", table, as_table(rows), "--format", "paimon", "--primary-key", "k", *flags)

    changes = {k: f"new {k}" for k in range(300, 1500, 2)} | dict.fromkeys(range(1, 900, 50))
    source = graft.parquet(as_table(changes), row_group_size=200)
    clauses = [word for clause in SYNC for word in ("--when", clause)]
    got = relayed(graft.binary, "merge", table, source, *clauses, "--partitions", 3)
    assert (got["num_updated"], got["num_inserted"], got["num_deleted"]) == (300, 300, 18)

    # Only the task that writes the bucket can see that the key is taken.
    source = graft.parquet(as_table({2: "taken"}))
    refusal = relayed(graft.binary, "merge", table, source, "--on", "v", code=Exit.BAD_INPUT)
    assert "k = 2, which another row of the table has" in str(refusal)

    want = as_table({k: v for k, v in (rows | changes).items() if v})
    assert graft.scan(table).sort_by("k").to_pylist() == want.sort_by("k").to_pylist()
    graft.run("verify", table)
    assert not exchanged(minio, table)
