"""The cluster, beside the fixtures of the folder above."""

import signal
from collections.abc import Iterator

import pytest
import ray

from bench.cluster import Cluster, serve
from bench.minio import Minio


@pytest.fixture(scope="session")
def cluster(minio: Minio) -> Iterator[Cluster]:
    """Two nodes of one CPU each. They start after MinIO, so that their environment points at it.

    They ignore SIGINT, like any that a script starts in the background, and their tasks must stop all the same.
    """
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    with serve() as nodes:
        signal.signal(signal.SIGINT, handler)
        yield nodes


@pytest.fixture(scope="session")
def driver(cluster: Cluster) -> Iterator[None]:
    """Makes this process a driver of the cluster."""
    ray.init(address=cluster.address, log_to_driver=False)
    yield
    ray.shutdown()
