"""One face for every release of pylance and LanceDB. Each call opens the table anew, as another process would."""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

PARTITIONS = 2
# With this many candidates for each result, a search of these small tables is exact.
REFINE = 300
NEAREST = 5


@dataclass(frozen=True)
class Index:
    type: str
    column: str

    @property
    def is_vector(self) -> bool:
        return self.column == "vector"


class Release(ABC):
    """The release that this process has on its path, named like its file of requirements."""

    def __init__(self, name: str, module: str) -> None:
        self.name = name
        self.module: Any = importlib.import_module(module)
        version = name.partition("-")[2]
        assert self.module.__version__ == version, f"{module} {self.module.__version__} is on the path, not {name}"

    @abstractmethod
    def create(self, path: Path, rows: pa.Table, stable: bool) -> None: ...

    @abstractmethod
    def create_index(self, path: Path, index: Index) -> None: ...

    @abstractmethod
    def open(self, path: Path) -> Any: ...

    @abstractmethod
    def indexed_columns(self, path: Path) -> set[str]: ...

    @abstractmethod
    def scan(self, path: Path) -> pa.Table: ...

    @abstractmethod
    def filter(self, table: Any, condition: str) -> pa.Table: ...

    @abstractmethod
    def search_text(self, table: Any, word: str) -> pa.Table: ...

    @abstractmethod
    def search_vector(self, table: Any, vector: list[float]) -> pa.Table: ...

    @abstractmethod
    def append(self, path: Path, rows: pa.Table) -> None: ...

    @abstractmethod
    def optimize(self, path: Path) -> None:
        """Compact the table and bring its indexes up to date."""

    @abstractmethod
    def restore(self, path: Path, version: int) -> None: ...

    def upsert(self, path: Path, rows: pa.Table) -> None:
        self.open(path).merge_insert("k").when_matched_update_all().when_not_matched_insert_all().execute(rows)

    def delete(self, path: Path, condition: str) -> None:
        self.open(path).delete(condition)


class Pylance(Release):
    def __init__(self, name: str) -> None:
        super().__init__(name, "lance")

    def create(self, path: Path, rows: pa.Table, stable: bool) -> None:
        self.module.write_dataset(rows, path, enable_stable_row_ids=stable)

    def create_index(self, path: Path, index: Index) -> None:
        if index.is_vector:
            options = {"num_sub_vectors": 4} if index.type == "IVF_PQ" else {}
            self.open(path).create_index(index.column, index.type, num_partitions=PARTITIONS, replace=True, **options)
        else:
            self.open(path).create_scalar_index(index.column, index.type)

    def open(self, path: Path) -> Any:
        return self.module.dataset(path)

    def indexed_columns(self, path: Path) -> set[str]:
        return {index["fields"][0] for index in self.open(path).list_indices()}

    def scan(self, path: Path) -> pa.Table:
        return self.open(path).to_table()

    def filter(self, table: Any, condition: str) -> pa.Table:
        return table.to_table(["k"], filter=condition)

    def search_text(self, table: Any, word: str) -> pa.Table:
        return table.to_table(["k"], full_text_query=word)

    def search_vector(self, table: Any, vector: list[float]) -> pa.Table:
        nearest = {"column": "vector", "q": vector, "k": NEAREST, "nprobes": PARTITIONS, "refine_factor": REFINE}
        return table.to_table(["k"], nearest=nearest)

    def append(self, path: Path, rows: pa.Table) -> None:
        self.module.write_dataset(rows, path, mode="append")

    def optimize(self, path: Path) -> None:
        self.open(path).optimize.compact_files()
        self.open(path).optimize.optimize_indices()

    def restore(self, path: Path, version: int) -> None:
        self.module.dataset(path, version=version).restore()


class LanceDB(Release):
    # More than any table has. Without a limit a search gives ten rows.
    ALL_ROWS = 10_000

    def __init__(self, name: str) -> None:
        super().__init__(name, "lancedb")

    def create(self, path: Path, rows: pa.Table, stable: bool) -> None:
        if stable and self.name == "lancedb-0.25.3":
            Pylance("pylance-0.38.3").create(path, rows, stable)
            return
        options = {"new_table_enable_stable_row_ids": "true"} if stable else None
        self.module.connect(path.parent, storage_options=options).create_table(path.stem, rows)

    def create_index(self, path: Path, index: Index) -> None:
        table = self.open(path)
        if index.is_vector:
            options = {"num_sub_vectors": 4} if index.type == "IVF_PQ" else {}
            table.create_index(index_type=index.type, num_partitions=PARTITIONS, **options)
        elif index.type == "INVERTED":
            table.create_fts_index(index.column, use_tantivy=False, replace=True)
        else:
            table.create_scalar_index(index.column, index_type=index.type)

    def open(self, path: Path) -> Any:
        return self.module.connect(path.parent).open_table(path.stem)

    def indexed_columns(self, path: Path) -> set[str]:
        return {index.columns[0] for index in self.open(path).list_indices()}

    def scan(self, path: Path) -> pa.Table:
        return self.open(path).to_arrow()

    def filter(self, table: Any, condition: str) -> pa.Table:
        return table.search().where(condition).select(["k"]).limit(self.ALL_ROWS).to_arrow()

    def search_text(self, table: Any, word: str) -> pa.Table:
        return table.search(word, query_type="fts").select(["k"]).limit(self.ALL_ROWS).to_arrow()

    def search_vector(self, table: Any, vector: list[float]) -> pa.Table:
        return table.search(vector).nprobes(PARTITIONS).refine_factor(REFINE).select(["k"]).limit(NEAREST).to_arrow()

    def append(self, path: Path, rows: pa.Table) -> None:
        self.open(path).add(rows)

    def optimize(self, path: Path) -> None:
        self.open(path).optimize()

    def restore(self, path: Path, version: int) -> None:
        self.open(path).restore(version)


def load(name: str) -> Release:
    return LanceDB(name) if name.startswith("lancedb") else Pylance(name)
