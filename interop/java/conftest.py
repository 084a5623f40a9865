"""One Java process for all tests. PAIMON_JARS names the folder with the libraries of pom.xml."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from command import Graft
from warehouse import Readers, Table, Warehouse

from .peer import Java


@pytest.fixture(scope="session")
def java(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Java]:
    folder = tmp_path_factory.mktemp("java")
    sources = sorted(Path(__file__).parent.glob("*.java"))
    classes = os.pathsep.join([str(folder), f"{os.environ['PAIMON_JARS']}/*"])
    # The optimizing compiler costs more than it saves in so short a run.
    quick = "-XX:TieredStopAtLevel=1"
    subprocess.run(["javac", f"-J{quick}", "-proc:none", "-cp", classes, "-d", folder, *sources], check=True)
    command = ["java", quick, "-XX:+UseSerialGC", f"-Djava.io.tmpdir={folder}", "-cp", classes, "Peer"]
    command += [source.stem for source in sources]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield Java(process, folder)


@pytest.fixture
def warehouse(tmp_path: Path) -> Warehouse:
    return Warehouse(tmp_path / "warehouse")


@pytest.fixture
def table(warehouse: Warehouse) -> Table:
    """The place for a table, which java.create or graft create fills."""
    return Table(warehouse, "t")


@pytest.fixture
def readers(graft: Graft, java: Java) -> Readers:
    return Readers(graft, java.read)
