"""Two ways to make each change to a table: with graft, and as a control with the release alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from command import Graft

from .examine import TURNS, WRITE, Fault, Table, attempt, examine
from .release import PARTITIONS, Index, Release
from .rows import SCHEMA, Row


class Writer(ABC):
    """Changes a table, has the release examine it after each change, and collects the faults."""

    def __init__(self, release: Release, table: Table, scratch: Path) -> None:
        self.release = release
        self.table = table
        self.path = table.path
        self.scratch = scratch
        self.steps = 0
        self.faults: list[Fault] = []

    def merge(self, keys: Sequence[int], edition: int, columns: Sequence[str] = (), added: bool = False) -> None:
        """Upsert whole rows, or update some columns. With added, the source also has a column that is new."""
        source = self.table.expect(keys, edition, ["k", *columns] if columns else SCHEMA.names)
        self._merge(source, added)
        self._examine()

    def delete(self, keys: range) -> None:
        for key in keys:
            del self.table.rows[key]
        self._delete(keys)
        self._examine()

    def append(self, keys: range, edition: int) -> None:
        self._append(self.table.expect(keys, edition))
        self._examine()

    def create_index(self, index: Index) -> None:
        self.table.indexes.add(index)
        self._create_index(index)
        self._examine()

    def upkeep(self, command: str) -> None:
        """Run a command that changes no row, such as "compact --purge"."""
        self._upkeep(command)
        self._examine()

    def let_release_write(self, keys: range, edition: int) -> None:
        """Have the release upsert and optimize the table itself, not a copy."""
        self.release.upsert(self.path, self.table.expect(keys, edition))
        self._optimize()

    def _optimize(self) -> None:
        failure = attempt(lambda: self.release.optimize(self.path))
        if failure:
            self.faults.append(Fault(self.steps, len(TURNS) - 1, WRITE, failure))

    def restore(self, earlier: dict[int, Row], version: int) -> None:
        self.table.rows = earlier
        self._restore(version)
        self._examine()

    def _examine(self) -> None:
        self.steps += 1
        examine(self.release, self.table.copy(self.scratch), self.steps, self.faults)

    @abstractmethod
    def _merge(self, source: pa.Table, added: bool) -> None: ...

    @abstractmethod
    def _delete(self, keys: range) -> None: ...

    @abstractmethod
    def _append(self, source: pa.Table) -> None: ...

    @abstractmethod
    def _create_index(self, index: Index) -> None: ...

    @abstractmethod
    def _upkeep(self, command: str) -> None: ...

    @abstractmethod
    def _restore(self, version: int) -> None: ...


class GraftWriter(Writer):
    def __init__(self, release: Release, table: Table, scratch: Path, graft: Graft) -> None:
        super().__init__(release, table, scratch)
        self.graft = graft

    def _merge(self, source: pa.Table, added: bool) -> None:
        if added:
            self.graft.merge(self.path, source.append_column("added", source["k"]), "--add-columns")
        else:
            self.graft.merge(self.path, source)

    def _delete(self, keys: range) -> None:
        self.graft.merge(self.path, pa.table({"k": keys}), when=("MATCHED THEN DELETE",))

    def _append(self, source: pa.Table) -> None:
        self.graft.run("append", self.path, source)

    def _create_index(self, index: Index) -> None:
        flags = ["--partitions", PARTITIONS] if index.is_vector else []
        kind = "fts" if index.type == "INVERTED" else index.type
        self.graft.run("index", "create", self.path, index.column, "--type", kind, "--replace", *flags)

    def _upkeep(self, command: str) -> None:
        self.graft.run(*command.split(), self.path)

    def _restore(self, version: int) -> None:
        self.graft.run("restore", self.path, version)


@dataclass(frozen=True)
class Control:
    """One way for a release to follow a story by itself."""

    name: str
    # How often it optimizes where graft runs one command of upkeep.
    optimizes: int = 1
    # Whether a merge leaves one of its rows as it was.
    spares_a_row: bool = False


# No command of a release does just what one of graft's does, so the same story can end on tables of another shape.
CONTROLS = [
    Control("the same steps"),
    # One compaction of an older release may leave two fragments where graft leaves one.
    Control("optimizing twice", optimizes=2),
    # A release compacts whenever it optimizes, which "index optimize" does not.
    Control("never optimizing", optimizes=0),
    # An older release loses an index when its merge replaces every row, and then has no index to be wrong about.
    Control("sparing a row", spares_a_row=True),
]


class ControlWriter(Writer):
    """Does the same with the release. It always writes whole rows, which is what releases get right most often."""

    def __init__(self, release: Release, table: Table, scratch: Path, control: Control) -> None:
        super().__init__(release, table, scratch)
        self.control = control

    def merge(self, keys: Sequence[int], edition: int, columns: Sequence[str] = (), added: bool = False) -> None:
        super().merge(keys[:-1] if self.control.spares_a_row else keys, edition, columns, added)

    def _merge(self, source: pa.Table, added: bool) -> None:
        if added:
            self.release.open(self.path).add_columns({"added": "k"})
        whole = pa.Table.from_pylist([self.table.rows[key] for key in source["k"].to_pylist()], SCHEMA)
        self.release.upsert(self.path, whole.append_column("added", whole["k"]) if added else whole)

    def _delete(self, keys: range) -> None:
        self.release.delete(self.path, f"k >= {keys.start} AND k < {keys.stop}")

    def _append(self, source: pa.Table) -> None:
        self.release.append(self.path, source)

    def _create_index(self, index: Index) -> None:
        self.release.create_index(self.path, index)

    def _upkeep(self, command: str) -> None:
        if command.startswith("cleanup"):
            return
        for _ in range(self.control.optimizes):
            self._optimize()

    def _restore(self, version: int) -> None:
        self.release.restore(self.path, version)
