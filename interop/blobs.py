"""Tables with a blob column `doc`, beside a model of what they must hold."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import lance
import pyarrow as pa

from command import Graft

VERSIONS = ["2.0", "2.1", "2.2"]
V1 = pa.field("doc", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
INLINE, PACKED = 64 << 10, 4 << 20  # the largest blob of each kind
# Each kind at its limits. 256 bytes is the most that graft copies without a reference.
SIZES = [None, 0, 1, 256, 257, INLINE, INLINE + 1, 1_500_000, PACKED, PACKED + 1]


@dataclass(frozen=True)
class External:
    """A blob that is a URI, with the bytes that it stands for."""

    uri: str
    data: bytes
    position: int | None = None

    def value(self) -> lance.Blob:
        return lance.Blob.from_uri(self.uri, self.position, None if self.position is None else len(self.data))


Doc: TypeAlias = bytes | External | None


def payloads(seed: int) -> list[Doc]:
    rng = random.Random(seed)
    return [None if size is None else rng.randbytes(size) for size in SIZES]


def externals(folder: Path, seed: int) -> list[Doc]:
    """Write two objects, and return a whole one by its path, a whole one by its URI, and a range."""
    folder.mkdir(exist_ok=True)
    rng = random.Random(seed)
    first, second = folder / f"{seed}.bin", folder / f"{seed} ü%41#.bin"
    first.write_bytes(rng.randbytes(1000))
    second.write_bytes(rng.randbytes(70_000))
    whole = [External(str(first), first.read_bytes()), External(second.as_uri(), second.read_bytes())]
    return [*whole, External(second.as_uri(), second.read_bytes()[7:307], 7)]


def bytes_of(doc: Doc) -> bytes | None:
    return doc.data if isinstance(doc, External) else doc


def kind_of(doc: Doc) -> int | None:
    if isinstance(doc, bytes):
        return (len(doc) > INLINE) + (len(doc) > PACKED)
    return None if doc is None else 3


def rows(docs: Mapping[int, Doc], version: str = "2.2", v: int = 0) -> pa.Table:
    """Return the columns k, v and doc, the last as pylance has blobs in a format."""
    table = pa.table({"k": pa.array(list(docs), pa.int64()), "v": pa.array([v] * len(docs), pa.int64())})
    if version != "2.2":
        return table.append_column(V1, pa.array([bytes_of(doc) for doc in docs.values()], V1.type))
    values = [doc.value() if isinstance(doc, External) else doc for doc in docs.values()]
    return table.append_column(lance.blob_field("doc"), lance.blob_array(values))


def read_docs(table: lance.LanceDataset) -> dict[int, bytes | None]:
    """Read the blobs in both of pylance's ways."""
    scanned = table.scanner(columns=["k", "doc"], blob_handling="all_binary").to_table().to_pydict()
    taken = [data for _, data in table.read_blobs("doc", indices=list(range(len(scanned["k"]))))]
    same = taken == scanned["doc"]  # pytest would take long to show how megabytes differ
    assert same
    assert len(set(scanned["k"])) == len(scanned["k"])
    return dict(zip(scanned["k"], taken, strict=True))


def assert_docs(got: Mapping[int, bytes | None], want: Mapping[int, Doc]) -> None:
    assert sorted(got) == sorted(want)
    assert [k for k in got if got[k] != bytes_of(want[k])] == []


@dataclass
class BlobTable:
    """A table that pylance has made. A test changes `docs` as it changes the table."""

    graft: Graft
    location: Path | str
    version: str
    docs: dict[int, Doc] = field(default_factory=dict)
    base: Path | None = None  # of its external blobs

    def values(self, seed: int) -> list[Doc]:
        """Return a blob of each kind that the table can have."""
        return payloads(seed) + (externals(self.base, seed) if self.base and self.version == "2.2" else [])

    def create(self, **options: Any) -> "BlobTable":
        self.docs = dict(enumerate(self.values(0)))
        if self.base:
            options["initial_bases"] = [lance.DatasetBasePath(str(self.base), name="media")]
        data = rows(self.docs, self.version)
        lance.write_dataset(data, self.location, data_storage_version=self.version, max_rows_per_file=7, **options)
        return self

    def changes(self, first: int, seed: int) -> pa.Table:
        """Return rows with new blobs for the keys from `first` on, and note them as merged."""
        docs = dict(enumerate(reversed(self.values(seed)), first))
        self.docs |= docs
        return rows(docs, self.version, seed)

    def sidecars(self) -> set[Path]:
        return set(Path(self.location).rglob("*.blob"))

    def check(self) -> None:
        table = lance.dataset(self.location)
        table.validate()
        assert_docs(read_docs(table), self.docs)
        if self.version == "2.2":
            kinds = {row["k"]: row["doc"] and row["doc"]["kind"] for row in table.to_table().to_pylist()}
            assert kinds == {k: kind_of(doc) for k, doc in self.docs.items()}
        assert self.graft.json("verify", self.location)["problems"] == []

    def check_lance_goes_on(self) -> None:
        """Have pylance append, move rows, compact and clean up."""
        lance.write_dataset(self.changes(1000, 99), self.location, mode="append")
        table = lance.dataset(self.location)
        table.update({"v": "v + 1"}, where="k % 2 = 0")
        table.optimize.compact_files()
        self.graft.run("cleanup", self.location, "--older-than", "0s", "--grace", "0s")
        self.check()
