"""A MinIO server on loopback, for the benchmark and the interop tests. The variable MINIO names its binary."""

import base64
import os
import re
import secrets
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from pyarrow import fs

BUCKET = "lake"
_REGION = "us-east-1"


@dataclass(frozen=True, repr=False)
class Minio:
    port: int
    key: str
    secret: str

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def files(self) -> fs.S3FileSystem:
        """Return a client, whose paths start with the bucket."""
        return fs.S3FileSystem(
            endpoint_override=self.endpoint,
            region=_REGION,
            access_key=self.key,
            secret_key=self.secret,
            allow_bucket_creation=True,
        )

    def upload(self, path: Path, uri: str) -> str:
        """Copy a file or folder to the URI, and return that."""
        client = self.files()
        for file in [path, *path.rglob("*")]:
            if file.is_file():
                key = uri.removeprefix("s3://") + file.as_posix().removeprefix(path.as_posix())
                fs.copy_files(str(file), key, destination_filesystem=client)
        return uri

    def sizes(self, uri: str) -> dict[str, int]:
        """Return the size of each object under the URI, by its name there."""
        root = uri.removeprefix("s3://")
        found = self.files().get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
        return {info.path.removeprefix(f"{root}/"): info.size for info in found if info.is_file}

    @contextmanager
    def counting(self) -> Iterator[Counter[str]]:
        """Give the requests that the server answers meanwhile, by operation, once the block has ended."""
        requests: Counter[str] = Counter()
        before = self._requests()
        yield requests
        requests += self._requests() - before

    def _requests(self) -> Counter[str]:
        # A request is counted a moment after its answer.
        while "inflight_total{" in (metrics := self._get("/minio/metrics/v3/api/requests")):
            time.sleep(0.01)
        totals = re.findall(r'^minio_api_requests_total\{name="(\w+)".*\} (\S+)$', metrics, re.MULTILINE)
        return Counter({name: int(float(count)) for name, count in totals})

    def _get(self, path: str) -> str:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET", path)
            if (response := connection.getresponse()).status != 200:
                raise ConnectionError(f"MinIO answered {response.status} to {path}")
            return response.read().decode()
        finally:
            connection.close()

    def _wait(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                self._get("/minio/health/cluster")
                return
            time.sleep(0.05)
        raise RuntimeError("MinIO did not start")


@contextmanager
def serve(folder: Path) -> Iterator[Minio]:
    """Run a server with one bucket. Meanwhile it is the only S3 in the environment of this process and its children."""
    binary = Path(os.environ.get("MINIO", Path(__file__).parent.parent / ".tools/minio/bin/minio"))
    if not binary.is_file():
        raise RuntimeError(f"{binary} is missing: run make minio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = Minio(free.getsockname()[1], secrets.token_hex(10), secrets.token_hex(20))
    settings = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": server.key,
        "MINIO_ROOT_PASSWORD": server.secret,
        "MINIO_KMS_SECRET_KEY": f"lake-key:{base64.b64encode(secrets.token_bytes(32)).decode()}",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_PROMETHEUS_AUTH_TYPE": "public",
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": server.endpoint,
        "AWS_ENDPOINT": server.endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": _REGION,
        "AWS_ACCESS_KEY_ID": server.key,
        "AWS_SECRET_ACCESS_KEY": server.secret,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
        "NO_PROXY": "127.0.0.1",
    }
    command = [str(binary), "server", "--quiet", "--address", f"127.0.0.1:{server.port}", str(folder / "objects")]
    with subprocess.Popen(command, env=settings) as process, mock.patch.dict(os.environ, environment, clear=True):
        try:
            server._wait(process)
            server.files().create_dir(BUCKET)
            yield server
        finally:
            process.kill()
