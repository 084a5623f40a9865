"""A Ray cluster of three hosts that share nothing but an object store.

Each host has its own network, process ids, temporary folder and shared memory. A bridge joins them within the network
of "python -m bench.cluster", so that no route leads out. They all see the programs of this machine.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from .cluster import ip, isolated

# The first is this process's own address on the bridge.
CLIENT, HEAD, *WORKERS = (f"10.99.0.{number}" for number in range(1, 5))
URL = f"http://{HEAD}:8265"

_BRIDGE = "hosts"
_GCS_PORT = 6379
_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"]
# By default Ray takes a minute to give up on a host that does not answer, and seven on the tasks that run there.
_TIMEOUTS = {
    "health_check_period_ms": 1000,
    "health_check_timeout_ms": 3000,
    "health_check_failure_threshold": 3,
    "grpc_client_keepalive_time_ms": 2000,
    "grpc_client_keepalive_timeout_ms": 8000,
}


class Host:
    """One node. The head has the dashboard and the jobs' drivers, and runs no task. The others have one CPU each."""

    def __init__(self, address: str, folder: Path, environment: Mapping[str, str]) -> None:
        self.address = address
        self._folder = folder
        self._environment = environment
        self._link = ""
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        """Switch the host on, with an empty temporary folder. Call await_ray next."""
        home = Path(tempfile.mkdtemp(dir=self._folder))
        (home / ".ray").mkdir(mode=0o700)
        for name in ("ray_bootstrap_config.yaml", ".ray/auth_token"):
            shutil.copy(Path.home() / name, home / name)
        command = [*_UNSHARE, sys.executable, "-m", __name__, self.address, str(home)]
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            cwd=Path(__file__).parent.parent,
            text=True,
        )
        self._expect("network")
        self._link = f"host{secrets.token_hex(4)}"  # the kernel removes the last one a moment after its host
        peer = ["peer", "name", "eth0", "netns", str(self._process.pid)]
        ip("link", "add", self._link, "type", "veth", *peer)
        ip("link", "set", self._link, "master", _BRIDGE, "up")
        print(file=self._process.stdin, flush=True)

    def await_ray(self) -> None:
        self._expect("ready")

    def kill(self) -> None:
        """End all its processes at once, and wait until they are gone."""
        if self._process is None:
            return
        with self._process as process:
            # Its first process ends with its input, and the kernel then kills all others. unshare waits for that.
            process.communicate()
        self._process = None

    def cut_off(self) -> None:
        """Drop all its packets. Its processes run on."""
        ip("link", "set", self._link, "nomaster")

    def reconnect(self) -> None:
        ip("link", "set", self._link, "master", _BRIDGE)

    def command_lines(self) -> list[bytes]:
        """Return those of its processes."""
        assert self._process is not None
        network, lines = Path(f"/proc/{self._process.pid}/ns/net").readlink(), []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "ns/net").readlink() == network:
                    lines.append((process / "cmdline").read_bytes())
            except OSError:  # it has just ended
                continue
        return lines

    def _expect(self, word: str) -> None:
        assert self._process is not None
        if f"{word}\n" not in cast("IO[str]", self._process.stdout):
            raise RuntimeError(f"the host {self.address} ended before it said {word!r}; its error is above")


@dataclass(frozen=True)
class Hosts:
    head: Host
    workers: dict[str, Host]  # by address


@contextmanager
def bridge() -> Iterator[None]:
    """Make the bridge, on which this process has the address CLIENT."""
    if not isolated():
        raise RuntimeError("Ray must not reach the network: run this under python -m bench.cluster")
    ip("link", "add", _BRIDGE, "type", "bridge")
    try:
        ip("address", "add", f"{CLIENT}/24", "dev", _BRIDGE)
        ip("link", "set", _BRIDGE, "up")
        yield
    finally:
        ip("link", "delete", _BRIDGE)


@contextmanager
def serve(variables: Mapping[str, str]) -> Iterator[Hosts]:
    """Run the hosts on the bridge, with further variables. They have Ray's default: the token in ~/.ray/auth_token."""
    token = Path.home() / ".ray" / "auth_token"
    token.parent.mkdir(exist_ok=True)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH_")}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hosts")))
        head, *workers = (Host(address, folder, environment | dict(variables)) for address in (HEAD, *WORKERS))
        for together in ([head], workers):
            for host in together:
                stack.callback(host.kill)
                host.start()
            for host in together:
                host.await_ray()
        yield Hosts(head, {host.address: host for host in workers})


def _be_host(address: str, home: str) -> None:
    """Be the first process of a host, until the input ends."""
    print("network", flush=True)
    sys.stdin.readline()  # the link is there now
    ip("link", "set", "lo", "up")
    ip("address", "add", f"{address}/24", "dev", "eth0")
    ip("link", "set", "eth0", "up")
    # This hides the folders of the other hosts and of the client, which are all under that one.
    subprocess.run(["mount", "--bind", home, os.environ["TMPDIR"]], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)

    # "ray start --address" refuses the setting that keeps Ray from looking for its address through a public server.
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    settings: dict[str, Any] = {"node_ip_address": address, "object_store_memory": 150 << 20, "num_gpus": 0}
    if address == HEAD:
        settings |= {"num_cpus": 0, "gcs_server_port": _GCS_PORT, "_system_config": _TIMEOUTS}
        settings |= {"include_dashboard": True, "dashboard_host": HEAD, "no_monitor": True}
    else:
        settings |= {"num_cpus": 1, "gcs_address": f"{HEAD}:{_GCS_PORT}", "include_log_monitor": False}
    Node(RayParams(**settings), head=address == HEAD, shutdown_at_exit=False, spawn_reaper=False)
    print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)  # Ray gets no chance to say goodbye


if __name__ == "__main__":
    _be_host(*sys.argv[1:])
