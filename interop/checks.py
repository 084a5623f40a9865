"""What the tests ask of a table, with Lance as the reader. Tables here have a unique integer key `k`."""

from collections.abc import Iterable
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.compute as pc

from command import Graft

CREATED, UPDATED = "_row_created_at_version", "_row_last_updated_at_version"
UPDATE = ("MATCHED THEN UPDATE SET *",)
DELETE = ("MATCHED THEN DELETE",)


def numbered(keys: Iterable[int], tag: int = 0) -> pa.Table:
    """Return a row (k, v, w) for each key. The tag tells one generation of values from another."""
    keys = list(keys)
    values = [keys, [f"{tag}-{k}" for k in keys], [tag * 1_000_000 + k for k in keys]]
    return pa.table(values, pa.schema([("k", pa.int64()), ("v", pa.string()), ("w", pa.int64())]))


def decoded(rows: pa.Table) -> pa.Table:
    """Return the rows without dictionaries. Lance can put NULL into one, and pyarrow cannot join those."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_list(kind):
            return pa.list_(kind.value_field.with_type(plain(kind.value_type)))
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    schema = pa.schema([field.with_type(plain(field.type)) for field in rows.schema])
    columns = [c if c.type == kind else c.cast(kind) for c, kind in zip(rows.columns, schema.types, strict=True)]
    return pa.table(columns, schema)


def ordered(rows: pa.Table) -> pa.Table:
    """Return the decoded rows in key order."""
    return decoded(rows).take(pc.sort_indices(rows["k"]))


def assert_same(actual: pa.Table, expected: pa.Table) -> None:
    """The same columns, types and rows in the same order. Dictionaries may be laid out differently."""
    assert actual.schema == expected.schema
    assert actual.num_rows == expected.num_rows
    for name, got, want in zip(actual.column_names, actual.columns, expected.columns, strict=True):
        if not got.equals(want):
            for row, (a, b) in enumerate(zip(got.to_pylist(), want.to_pylist(), strict=True)):
                assert a == b, f"column {name}, row {row}"


def lineage(table: lance.LanceDataset) -> dict[int, tuple[int, int, int]]:
    """Return each key's created version, last updated version and row id."""
    rows = table.to_table(columns=["k", CREATED, UPDATED, "_rowid"]).to_pylist()
    return {row["k"]: (row[CREATED], row[UPDATED], row["_rowid"]) for row in rows}


def coverage(table: lance.LanceDataset, index: str) -> set[int]:
    """Return the live fragments that the index covers."""
    (found,) = (entry for entry in table.describe_indices() if entry.name == index)
    covered = {fragment for segment in found.segments for fragment in segment.fragment_ids}
    return covered & {fragment.fragment_id for fragment in table.get_fragments()}


def assert_agree(graft: Graft, path: Path | str) -> pa.Table:
    """Lance finds the table valid, and graft reads the same schema, rows and row identities. Return the rows."""
    table = lance.dataset(path)
    table.validate()
    rows, scanned = table.to_table(), graft.scan(path)
    scanned.validate(full=True)
    assert_same(scanned, rows)
    assert [field.metadata or {} for field in scanned.schema] == [field.metadata or {} for field in rows.schema]
    assert table.count_rows() == rows.num_rows

    names = ["_rowid", "_rowaddr", *([CREATED, UPDATED] if table.has_stable_row_ids else [])]
    identities = table.to_table(columns=names).to_pydict()
    assert graft.scan(path, "--columns", ",".join(names)).to_pydict() == identities
    assert len(set(identities["_rowid"])) == rows.num_rows
    return rows


def upserted(old: pa.Table, source: pa.Table) -> pa.Table:
    """Return what an upsert of the source leaves, decoded and in key order."""
    old, source = decoded(old), decoded(source)
    in_old = {k: row for row, k in enumerate(old["k"].to_pylist())}
    in_either = in_old | {k: old.num_rows + row for row, k in enumerate(source["k"].to_pylist())}
    keys = sorted(in_either)
    kept, newest = (pa.array([rows.get(k) for k in keys], pa.int64()) for rows in (in_old, in_either))
    columns = [
        pa.chunked_array(old[name].chunks + source[name].chunks).take(newest)
        if name in source.column_names
        else old[name].take(kept)
        for name in old.column_names
    ]
    return pa.table(columns, old.schema)


def check_upsert(graft: Graft, path: Path | str, source: pa.Table, *flags: object) -> lance.LanceDataset:
    """Upsert with graft, and check all that Lance can see of the result. Return the new version."""
    before = lance.dataset(path)
    old = before.to_table()
    old_keys, keys = set(old["k"].to_pylist()), set(source["k"].to_pylist())

    result = graft.merge(path, source, *flags)
    assert (result["num_updated"], result["num_inserted"]) == (len(keys & old_keys), len(keys - old_keys))
    after = lance.dataset(path)
    assert (result["read_version"], result["version"]) == (before.version, before.version + 1)
    assert after.version == result["version"]
    assert after.schema.equals(before.schema, check_metadata=True)

    rows, expected = assert_agree(graft, path), upserted(old, source)
    assert_same(ordered(rows), expected)
    assert_same(lance.dataset(path, version=before.version).to_table(), old)

    positions = list(range(rows.num_rows - 1, -1, -max(1, rows.num_rows // 23)))
    assert_same(decoded(after.take(positions)), decoded(rows).take(positions))
    wanted = sorted(keys)[:: max(1, len(keys) // 9)] + sorted(old_keys - keys)[:3]
    # Late materialization in Lance 15 garbles some packed structs, even in a table that Lance wrote alone.
    late = False if any(name.startswith("packed") for name in rows.column_names) else None
    found = after.to_table(filter=f"k IN ({', '.join(map(str, wanted))})", late_materialization=late)
    assert_same(ordered(found), expected.filter(pc.is_in(expected["k"], pa.array(wanted))))

    if after.has_stable_row_ids:
        was, now, version = lineage(before), lineage(after), after.version
        first_free = max((row_id + 1 for _, _, row_id in was.values()), default=0)
        for k, (created, updated, row_id) in now.items():
            if k in was:
                assert (created, updated, row_id) == (was[k][0], version if k in keys else was[k][1], was[k][2])
            else:
                assert (created, updated) == (version, version) and row_id >= first_free
    return after


def files(path: Path) -> set[Path]:
    return {file for file in path.rglob("*") if file.is_file()}


def assert_refused(graft: Graft, path: Path, *args: object, code: int = 2) -> str:
    """The command fails with one line and leaves the table's files as they were. Return the line."""
    before = files(path)
    message = graft.fails(*args, code=code)
    assert message.count("\n") == 1, message
    assert files(path) == before
    return message
