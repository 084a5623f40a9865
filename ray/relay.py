"""Carries the tasks of a graft coordinator to Ray. internal/cluster/relay.go describes the protocol.

As a script it is the driver of a job that the graft command has submitted. The package lakegraft imports it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import secrets
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO, Any, cast

import ray

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 2
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"


class TaskDiedError(Exception):
    """The binary ended without an output, so another try may succeed."""


@dataclass(frozen=True)
class Binary:
    """The graft binary in Ray's object store, from which each node takes its copy."""

    digest: str
    content: ray.ObjectRef[bytes]

    def install(self) -> Path:
        """Return the path of this node's copy, in a folder that only this user can write to."""
        folder = Path(tempfile.gettempdir(), f"graft-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if (status := folder.lstat()).st_uid != os.getuid() or status.st_mode & 0o022:
            raise PermissionError(f"{folder} is open to other users; remove it")
        if not (path := folder / self.digest).exists():
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                file.write(ray.get(self.content))
            Path(file.name).chmod(0o700)
            Path(file.name).replace(path)
        return path


# The binaries in the object store, by node, job and file. Those of an ended job stay listed: an object on another
# cluster may have the same id, and would lose a reference. Binary must not name this, since it travels by value.
_shared: dict[tuple[object, ...], Binary] = {}


def share(path: Path) -> Binary:
    """Store the binary, unless this job has done so: a copy for each merge would fill the object store."""
    context, status = ray.get_runtime_context(), path.stat()
    key = (context.get_node_id(), context.get_job_id(), path, status.st_ino, status.st_size, status.st_ctime_ns)
    if key not in _shared:
        content = path.read_bytes()
        _shared[key] = Binary(hashlib.sha256(content).hexdigest()[:32], ray.put(content))
    return _shared[key]


class _Worker:
    """A process of the binary. It stops when its input closes, so it never outlives the process that started it."""

    def __init__(self, binary: Path, operation: str, environment: Mapping[str, str]) -> None:
        self.operation = operation
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  # stop closes it
        self.process = subprocess.Popen(
            [binary, "internal", "task"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env={**os.environ, **environment},
        )
        self._stdin = cast("IO[bytes]", self.process.stdin)
        self._stdout = cast("IO[bytes]", self.process.stdout)

    def run(self, spec: str) -> str | None:
        """Return the output of one bundle of tasks, or None if the process has ended."""
        with contextlib.suppress(BrokenPipeError):
            self._stdin.write(spec.encode() + b"\n")
            self._stdin.flush()
        output = bytearray()
        while not output.endswith(b"\n"):
            # Ray cannot cancel a blocking read.
            if select.select([self._stdout], [], [], _POLL_SECONDS)[0]:
                if not (more := os.read(self._stdout.fileno(), 1 << 20)):
                    return None
                output += more
        return output.decode().strip()

    def stop(self) -> str:
        """End the process, and say how it ended."""
        try:
            with contextlib.suppress(BrokenPipeError):
                self._stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(_GRACE_SECONDS)  # for it to remove its files
        finally:
            self.process.kill()
            self.process.wait()
            self._stdout.close()
        with self._errors:
            self._errors.seek(0)
            reason = self._errors.read(1000).decode(errors="replace").partition("\n")[0]
        return f"exit code {self.process.returncode} {reason}".strip()


def run_task(binary: Binary, operation: str, spec: str, environment: Mapping[str, str]) -> str:
    """Run one bundle of tasks, in the worker that this process of Ray's keeps for the operation.

    Actors would keep one too, but each takes a new process of Python, and holds its CPU while it has no work.
    """
    # Ray cancels a task through this handler, which a node lacks if a script started it in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # This function travels by value, and its globals with it. A module lasts as long as the process.
    kept = vars(sys.modules.setdefault("_graft_kept", ModuleType("_graft_kept")))
    worker: _Worker | None = kept.pop("worker", None)
    if worker and (worker.operation != operation or worker.process.poll() is not None):
        worker.stop()
        worker = None
    worker = worker or _Worker(binary.install(), operation, environment)
    try:
        output = worker.run(spec)
    except BaseException:
        worker.stop()
        raise
    if output is None:
        raise TaskDiedError(worker.stop())
    kept["worker"] = worker
    return output


def _nodes(cpus: float) -> list[dict[str, int]]:
    """Describe the nodes that can run a task of so many CPUs."""
    resources = (node["Resources"] for node in ray.nodes() if node["Alive"])
    nodes = ({"slots": int(has.get("CPU", 0) // cpus), "memory": int(has.get("memory", 0))} for has in resources)
    return [node for node in nodes if node["slots"]]


class Relay:
    """A coordinator, and the Ray tasks that it has asked for."""

    def __init__(
        self,
        binary: Path,
        arguments: Sequence[str],
        *,
        environment: Mapping[str, str] | None = None,
        remote_args: Mapping[str, Any] | None = None,
        stderr: IO[bytes] | None = None,
    ) -> None:
        options = {"num_cpus": 1, "max_retries": 3, "retry_exceptions": [TaskDiedError], **(remote_args or {})}
        cpus = max(1, int(options["num_cpus"]))
        self._options = {"name": "graft", **options}
        self._task = ray.remote(run_task)
        self._operation = secrets.token_hex(16)
        self._binary = share(binary)
        self._environment = {**(environment or {}), "GOMAXPROCS": str(cpus)}
        self._running: dict[int, ray.ObjectRef[str]] = {}
        self._lock = threading.Lock()
        self.process = subprocess.Popen(
            [binary, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**os.environ, **(environment or {})},
            text=True,
        )
        self._send({"nodes": _nodes(cpus)})

    def serve(self, show: Callable[[str], None]) -> int:
        """Relay until the coordinator exits, and return its exit code. Its other lines go to show."""
        for line in cast("IO[str]", self.process.stdout):
            message = json.loads(line)
            if "run" in message:
                self._start(message["run"], message["spec"], message["memory"], spread="spread" in message)
            elif "cancel" not in message:
                show(line)
            elif task := self._running.get(message["cancel"]):
                ray.cancel(task)
        for task in list(self._running.values()):
            ray.cancel(task)
        with self._lock, contextlib.suppress(BrokenPipeError):
            cast("IO[str]", self.process.stdin).close()
        return self.process.wait()

    def _start(self, number: int, spec: str, memory: int, *, spread: bool) -> None:
        def report(future: Any) -> None:
            del self._running[number]
            try:
                self._send({"done": number, "output": future.result()})
            except BaseException as error:  # a cancellation is no Exception
                cause = getattr(error, "cause", None) or error
                self._send({"done": number, "error": f"{type(cause).__name__}: {cause}".partition("\n")[0]})

        # By default Ray offers each task to this node first, which learns only after a while that it is full.
        options = {"memory": memory, **({"scheduling_strategy": "SPREAD"} if spread else {}), **self._options}
        self._running[number] = task = self._task.options(**options).remote(
            self._binary, self._operation, spec, self._environment
        )
        task.future().add_done_callback(report)

    def _send(self, message: Mapping[str, object]) -> None:
        # The coordinator may have gone, and its pipe be closed.
        with self._lock, contextlib.suppress(BrokenPipeError, ValueError):
            print(json.dumps(message), file=self.process.stdin, flush=True)


def _drive(order: str) -> int:
    import graft_binary  # type: ignore[import-not-found]  # the job brings it

    # Tasks would inherit the job's runtime environment through this variable. They need none, and with one
    # Ray takes twice as long to start a worker.
    if config := os.environ.get(_JOB_CONFIG):
        os.environ[_JOB_CONFIG] = json.dumps({**json.loads(config), "runtime_env": {}})
    ray.init(log_to_driver=False)
    relay = Relay(Path(graft_binary.__file__).with_name("graft"), ["internal", "coordinate", order])
    # Ray stops a job with SIGTERM. The coordinator then ends in good order, and says how.
    signal.signal(signal.SIGTERM, lambda *_: relay.process.terminate())
    return relay.serve(lambda line: print(line, end="", flush=True))


if __name__ == "__main__":
    sys.exit(_drive(sys.argv[1]))
