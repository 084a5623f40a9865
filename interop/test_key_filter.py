"""The filter of inserted primary keys is Lance's own, so Lance's writers can judge a race by it."""

import shutil

import lance
import pyarrow as pa
import pytest

KEYS = {
    "int64": {"a": pa.int64()},
    "int32": {"a": pa.int32()},
    "uint32": {"a": pa.uint32()},
    "uint64": {"a": pa.uint64()},
    "string": {"a": pa.string()},
    "large_string": {"a": pa.large_string()},
    "binary": {"a": pa.binary()},
    "composite": {"a": pa.int32(), "b": pa.string()},
    "reversed": {"b": pa.string(), "a": pa.int64()},
}
FILTER_BYTES = 32_768
# Field 1 of the Bloom filter's message, and its length.
FILTER_START = b"\x0a\x80\x80\x02"


def rows(key, numbers, tag):
    """The key's positions follow the order of its dictionary, and the columns the alphabet."""

    def column(kind):
        if pa.types.is_integer(kind):
            return pa.array([-n if pa.types.is_signed_integer(kind) and n % 2 else n for n in numbers], kind)
        return pa.array([f"clé {n}" for n in numbers]).cast(kind)

    position = "lance-schema:unenforced-primary-key:position"
    fields = [pa.field(name, key[name], False, {position: str(list(key).index(name) + 1)}) for name in sorted(key)]
    schema = pa.schema([*fields, ("v", pa.int64())])
    return pa.table([*(column(field.type) for field in fields), [tag] * len(numbers)], schema)


def upsert(table, key, source):
    table.merge_insert(list(key)).when_matched_update_all().when_not_matched_insert_all().execute(source)


def stored_filter(path):
    """Return the bits, and the parameters that follow them."""
    (record,) = (path / "_transactions").glob("1-*.txn")
    data = record.read_bytes()
    start = data.index(FILTER_START) + len(FILTER_START)
    return data[start : start + FILTER_BYTES + 16]


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_same_bits(graft, path, tmp_path, key, stable):
    lance.write_dataset(rows(key, range(10), 0), path, enable_stable_row_ids=stable)
    theirs = shutil.copytree(path, tmp_path / "theirs.lance")
    source = rows(key, range(5, 60), 1)
    graft.merge(path, source, "--write-mode", "rows", "--max-rows-per-file", 20, on=",".join(key))
    upsert(lance.dataset(theirs), key, source)
    assert any(stored_filter(theirs)[:FILTER_BYTES])
    assert stored_filter(path) == stored_filter(theirs)


@pytest.mark.parametrize("name", ["int64", "string", "composite", "reversed"])
@pytest.mark.parametrize("number", [7, 8], ids=["same_key", "other_key"])
def test_lance_retries_only_for_the_same_key(graft, path, name, number):
    key = KEYS[name]
    lance.write_dataset(rows(key, range(3), 0), path)
    stale, impatient = lance.dataset(path), lance.dataset(path)
    graft.merge(path, rows(key, [7], 1), on=",".join(key))
    merge = impatient.merge_insert(list(key)).when_matched_update_all().when_not_matched_insert_all()
    if number == 7:
        with pytest.raises(Exception, match=r"(?i)conflict|concurrent"):
            merge.conflict_retries(0).execute(rows(key, [number], 2))
        upsert(stale, key, rows(key, [number], 2))
    else:
        merge.conflict_retries(0).execute(rows(key, [number], 2))
    assert sorted(lance.dataset(path).to_table()["v"].to_pylist()) == [0, 0, 0, *([1] if number == 8 else []), 2]


UNHASHED = {
    "uuid": pa.array([b"a" * 16, b"b" * 16], pa.binary(16)),
    "int16": pa.array([1, 2], pa.int16()),
    "date": pa.array([1, 2], pa.date32()),
    "timestamp": pa.array([1, 2], pa.timestamp("us")),
}


def test_a_key_of_another_type_is_not_inserted_twice(graft, tmp_path):
    """There is no filter then, which makes Lance start again."""
    for name, keys in UNHASHED.items():
        primary = pa.field("a", keys.type, False, {"lance-schema:unenforced-primary-key": "true"})
        both = pa.table([keys, [0, 0]], pa.schema([primary, ("v", pa.int64())]))
        stale = lance.write_dataset(both[:1], tmp_path / name)
        graft.merge(tmp_path / name, both[1:], on="a")
        upsert(stale, ["a"], both[1:])
        assert lance.dataset(tmp_path / name).count_rows() == 2, name
