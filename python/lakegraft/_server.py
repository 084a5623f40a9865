"""A graft process that keeps a table open and runs many commands. cmd/graft/serve.go describes what passes between."""

import base64
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from . import _command
from ._outcome import InputError

# The exit code of a call whose server ended by itself, without giving one.
_CRASHED = 255


class Server:
    """Starts its process at the first call.

    It starts another after a crash, a fork, or a change of the directory or of what storage returns.
    """

    def __init__(self, arguments: Sequence[str], storage: Callable[[], Mapping[str, str]]) -> None:
        self._arguments = arguments
        self._inherited = dict(os.environ)
        self._storage = storage
        self._lock = threading.Lock()
        self._closed = False
        # The last takes new calls, and the others are finishing theirs.
        self._processes: list[_Process] = []
        # This also runs when Python exits.
        weakref.finalize(self, _terminate, self._processes)
        _servers.add(self)

    def start(
        self, words: Sequence[str], attached: Mapping[str, IO[bytes]], output: IO[bytes], errors: IO[bytes]
    ) -> "_Call":
        arguments = [base64.b64encode(os.fsencode(word)).decode() for word in words]
        request = json.dumps({"Arguments": arguments, "FileFlags": list(attached)}).encode()
        call = _Call(errors)
        with call.their_control, call.their_stdin:
            files = (call.their_stdin, output, errors, *attached.values())
            try:
                call.process = self._send([call.their_control.fileno(), *(file.fileno() for file in files)])
            except BaseException:
                call.close()
                raise
        call.send(request)
        return call

    def _send(self, descriptors: Sequence[int]) -> "_Process":
        storage = self._storage()
        with self._lock:
            if self._closed:
                raise InputError("the table is closed; open it again")
            if self._processes and self._processes[-1].settings == (_directory(), storage):
                with suppress(ConnectionError):  # it has ended, so the call has not begun
                    return self._processes[-1].send(descriptors)
            for process in self._processes:
                process.retire()
            self._processes[:] = [process for process in self._processes if process.child.poll() is None]
            self._processes.append(_Process(self._arguments, self._inherited, storage))
            return self._processes[-1].send(descriptors)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.retire()
        for process in self._processes:
            process.child.wait()

    def forget_parent(self) -> None:
        """In the child of a fork, leave the parent's processes to the parent."""
        self._lock = threading.Lock()
        for process in self._processes:
            process.socket.close()
            process.child.returncode = 0  # it is no child of this process
        self._processes.clear()


class _Process:
    def __init__(self, arguments: Sequence[str], inherited: Mapping[str, str], storage: Mapping[str, str]) -> None:
        self.settings = (_directory(), storage)
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(None)  # whatever the program's default
        weakref.finalize(self, self.errors.close)
        with theirs:
            self.child = subprocess.Popen(
                [_command.BINARY, "internal", "serve", "--python", f"--caller={os.getpid()}", *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self.errors,
                env={**inherited, **storage},
            )

    def send(self, descriptors: Sequence[int]) -> "_Process":
        socket.send_fds(self.socket, [b"."], descriptors)
        return self

    def retire(self) -> None:
        """Let the process end after its calls. Closing would not tell it while a forked process has the socket."""
        with suppress(OSError), self.socket:
            self.socket.shutdown(socket.SHUT_RDWR)


class _Call:
    """One command in the server, which looks like a process of its own."""

    process: _Process
    stdout = None

    def __init__(self, errors: IO[bytes]) -> None:
        self.returncode: int | None = None
        self._errors = errors
        self._control, self.their_control = socket.socketpair()
        self._control.settimeout(None)
        reading, writing = os.pipe()
        self.their_stdin = os.fdopen(reading, "rb", buffering=0)
        self.stdin = os.fdopen(writing, "wb")

    def send(self, request: bytes) -> None:
        with suppress(ConnectionError):  # wait says why
            self._control.sendall(request)

    def terminate(self) -> None:
        with suppress(OSError):  # it has ended
            self._control.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        if self.returncode is None:
            self.returncode = self._await_code()
            self._control.close()
        return self.returncode

    def close(self) -> None:
        self._control.close()
        self.stdin.close()

    def _await_code(self) -> int:
        with suppress(ConnectionError):
            # The byte stays there for another wait, in case an exception ends this one.
            if code := self._control.recv(1, socket.MSG_PEEK):
                return code[0]
        ending = self.process.child.wait()
        self._errors.write(os.pread(self.process.errors.fileno(), 4096, 0))
        # A server that is interrupted answers every call that it has begun.
        return ending if ending < 0 or ending == 128 + signal.SIGINT else _CRASHED


def _directory() -> Path | None:
    """Relative paths in a call must mean what they mean to the caller."""
    with suppress(FileNotFoundError):
        return Path.cwd()
    return None


def _terminate(processes: Sequence[_Process]) -> None:
    for process in processes:
        process.retire()
        process.child.terminate()
        process.child.wait()


_servers: weakref.WeakSet[Server] = weakref.WeakSet()


def _after_fork() -> None:
    for server in _servers:
        server.forget_parent()


os.register_at_fork(after_in_child=_after_fork)
