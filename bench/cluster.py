"""A two-node Ray cluster on this machine, for the benchmark and the interop tests.

Ray contacts outside addresses by itself, whatever its settings. So it runs only under

    python -m bench.cluster COMMAND...

which gives the command a network with nothing but loopback, and its own process ids, so that nothing outlives it.
That needs Linux with user namespaces, and the programs unshare and ip.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

_MARK = "GRAFT_ISOLATED"
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
_NEEDS = (
    "cannot make the network namespaces that Ray runs in, which need Linux with user namespaces, "
    "bridges and veth links, and the programs unshare, mount and ip"
)


@dataclass(frozen=True)
class Cluster:
    url: str  # of the dashboard, for --ray
    address: str  # for ray.init


def isolated() -> bool:
    return _MARK in os.environ and [name for _, name in socket.if_nameindex()] == ["lo"]


def ip(*arguments: str) -> None:
    """Change this process's network, or say why that cannot be done."""
    try:
        subprocess.run(["ip", *arguments], env={"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(f"{_NEEDS}: {error}") from None


@contextmanager
def serve(cpus: int = 1, store_bytes: int = 300 << 20) -> Iterator[Cluster]:
    """Run two nodes with so many CPUs each. They inherit the environment, and want the token in RAY_AUTH_TOKEN."""
    if not isolated():
        raise RuntimeError("Ray must not reach the network: run this under python -m bench.cluster")
    from ray import cluster_utils

    nodes = cluster_utils.Cluster()
    node: dict[str, Any] = {"num_cpus": cpus, "object_store_memory": store_bytes, "node_ip_address": "127.0.0.1"}
    try:
        head = nodes.add_node(include_dashboard=True, dashboard_host="127.0.0.1", **node)
        # With one folder for both, a node deletes the files of a job that the other still runs.
        nodes.add_node(runtime_env_dir_name="second_runtime_resources", **node)
        yield Cluster(f"http://{head.webui_url}", nodes.address)
    finally:
        nodes.shutdown()


@cache
def relay() -> Any:
    """Return the class Relay of ray/relay.py, whose tasks need no copy of that file on the nodes."""
    from ray import cloudpickle

    module = sys.modules["graft_relay"] = ModuleType("graft_relay")
    script = Path(__file__).parent.parent / "ray" / "relay.py"
    exec(compile(script.read_text(), script, "exec"), vars(module))
    cloudpickle.register_pickle_by_value(module)
    return module.Relay


def _supervise(command: list[str]) -> int:
    """Be the first process of the namespace: run the command, and reap orphans until it ends."""
    ip("link", "set", "lo", "up")
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")  # without it, Ray asks which cloud it is in
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment = {name: value for name, value in inherited.items() if not name.startswith(("RAY_", "AWS_"))} | {
            _MARK: "1",
            "HOME": home,
            "TMPDIR": home,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",  # a job starts with "python"
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
            "RAY_worker_niceness": "0",  # by default any other busy process starves the workers
            "RAY_kill_idle_workers_interval_ms": "0",  # or each stage of a shuffle starts its workers again
            "RAY_local_fs_capacity_threshold": "1",  # or a disk that is 95% used takes no object, with gigabytes free
        }
        # posix_spawnp alone would search this process's PATH, and find another python.
        child = os.posix_spawnp(shutil.which(command[0], path=environment["PATH"]) or command[0], command, environment)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command gets it too
        while (ended := os.wait())[0] != child:
            pass
        return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    if os.getpid() == 1 and sys.argv[1] == "--inside":
        sys.exit(_supervise(sys.argv[2:]))
    try:
        subprocess.run([*_UNSHARE, "true"], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{_NEEDS}: {error}")
    os.execvp(_UNSHARE[0], [*_UNSHARE, sys.executable, "-P", __file__, "--inside", *sys.argv[1:]])
