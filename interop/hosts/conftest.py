"""The three hosts, beside the fixtures of the folder above."""

import os
from collections.abc import Iterator

import pytest

from bench import hosts as network
from bench.minio import Minio

from . import gate as gates


@pytest.fixture(scope="session")
def gate(minio: Minio) -> Iterator[gates.Gate]:
    with network.bridge(), gates.serve(network.CLIENT, minio.port) as running:
        yield running


@pytest.fixture(scope="session")
def hosts(gate: gates.Gate) -> Iterator[network.Hosts]:
    """Neither the hosts nor the client have a variable about Ray's tokens."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RAY_AUTH_")]:
            patch.delenv(name)
        with network.serve({"AWS_ENDPOINT_URL": gate.endpoint, "AWS_ENDPOINT": gate.endpoint}) as running:
            yield running
