"""Runs the binary, hands it signals, and turns its exit code into a value or an exception."""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, cast

from ._outcome import ConflictError, Error, IncompleteError, InputError, UnknownOutcomeError, result_of
from ._progress import Progress

if TYPE_CHECKING:
    from ._sources import Rows

BINARY = Path(__file__).with_name("graft")

_ERRORS = {1: Error, 2: InputError, 3: ConflictError, 4: UnknownOutcomeError, 130: Error}
_INCOMPLETE = 5
# These signals kill the binary only before it listens for them, which is before it does anything.
_INTERRUPTED = (130, -signal.SIGINT, -signal.SIGTERM)

_log = logging.getLogger("lakegraft")


def main() -> None:
    """The graft command of an environment that has this package."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it
    os.execv(BINARY, ["graft", *sys.argv[1:]])


class Child(Protocol):
    """A command that is running: a process, or a call in a server."""

    @property
    def stdin(self) -> IO[Any] | None: ...
    @property
    def stdout(self) -> IO[Any] | None: ...
    @property
    def returncode(self) -> int | None: ...
    def terminate(self) -> None: ...
    def wait(self) -> int: ...


class Launcher(Protocol):
    def start(
        self, words: Sequence[str], attached: Mapping[str, IO[bytes]], output: IO[bytes], errors: IO[bytes]
    ) -> Child:
        """Start a command. Each flag in attached gets a path of its file as its value."""

    def close(self) -> None: ...


@dataclass(frozen=True, repr=False)
class Processes:
    """Gives each command a process of its own, with variables laid over the inherited ones."""

    environment: Mapping[str, str]

    def start(
        self, words: Sequence[str], attached: Mapping[str, IO[bytes]], output: IO[bytes], errors: IO[bytes]
    ) -> Child:
        flags = [f"{flag}=/dev/fd/{file.fileno()}" for flag, file in attached.items()]
        return subprocess.Popen(
            [BINARY, "--python", f"--caller={os.getpid()}", *flags, *words],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            env={**os.environ, **self.environment},
            pass_fds=[file.fileno() for file in attached.values()],
        )

    def close(self) -> None:
        pass


def run(
    command: str,
    arguments: Sequence[str],
    launcher: Launcher,
    *,
    rows: "Rows | None" = None,
    attached: Mapping[str, bytes | IO[bytes]] | None = None,
    progress: bool = False,
    timeout: float | None = None,
) -> Any:
    """Run a command with rows on its standard input. Return its JSON.

    attached has the files that some flags name, or their contents, which may not fit on a command line.
    """
    with ExitStack() as stack:
        output, errors = stack.enter_context(scratch()), stack.enter_context(scratch())
        files = {
            flag: stack.enter_context(scratch(file)) if isinstance(file, bytes) else file
            for flag, file in (attached or {}).items()
        }
        display = show_progress(stack, files) if progress else None
        child = launcher.start([*command.split(), "--json", *arguments], files, output, errors)
        if timeout is not None:
            stack.enter_context(_stopping_after(timeout, child))
        with owning(child):
            # No commit can precede the end of the rows, so until then a signal may act as it always does.
            end = rows.send(cast("IO[bytes]", child.stdin), display) if rows else None

            def finish() -> str:
                if end:
                    end()
                return await_output(child, output)

            return conclude(child, finish, errors)


def show_progress(stack: ExitStack, files: dict[str, IO[bytes]]) -> Progress:
    """Add the status file to those of a command, and draw what it says until the stack is closed."""
    files["--status"] = stack.enter_context(scratch())
    return stack.enter_context(Progress(files["--status"]))


def await_output(child: Child, output: IO[bytes]) -> str:
    close_input(child)
    child.wait()
    return _text(output)


@contextmanager
def _stopping_after(seconds: float, child: Child) -> Iterator[None]:
    expired = threading.Event()

    def stop() -> None:
        expired.set()
        child.terminate()

    timer = threading.Timer(seconds, stop)
    timer.start()
    try:
        yield
    except Error:
        if expired.is_set() and child.returncode in _INTERRUPTED:
            raise Error(f"the timeout of {seconds:g} seconds has passed") from None
        raise
    finally:
        timer.cancel()
        timer.join()


def capture(command: str, arguments: Sequence[str], launcher: Launcher, output: IO[bytes]) -> None:
    """Run a command that only reads, and prints rows to output."""
    with scratch() as errors:
        child = launcher.start([*command.split(), *arguments], {}, output, errors)
        try:
            close_input(child)
            code = child.wait()
        finally:
            child.terminate()
            child.wait()
        if code != 0:
            raise failure_of(code, errors)


def failure_of(code: int, errors: IO[bytes]) -> Error:
    """Return the exception for a command that only reads, and has no JSON."""
    reason = _text(errors).removeprefix("graft: ").strip()
    return _ERRORS.get(code, Error)(reason or f"graft ended with code {code}")


def scratch(content: bytes = b"") -> IO[bytes]:
    """Return a file that has no name, and so is never left behind. On Linux it is in memory."""
    file = os.fdopen(os.memfd_create("graft"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


@contextmanager
def owning(child: Child) -> Iterator[None]:
    """Stop the child, and wait for it to clean up, if an exception leaves it running."""
    try:
        yield
    except BaseException as error:
        if child.returncode is None:
            child.terminate()
            close_input(child)
            if child.stdout:
                child.stdout.read()
            if child.wait() in (0, _INCOMPLETE):
                error.add_note("graft could no longer be stopped, and has finished")
            elif child.returncode == 4 or child.returncode not in (*_ERRORS, *_INTERRUPTED):
                error.add_note("graft may have committed")
        raise
    finally:
        if child.stdout:
            child.stdout.close()


def conclude(child: Child, finish: Callable[[], str], errors: IO[bytes]) -> Any:
    """Call finish, which waits for the child and returns its output, and meanwhile give it SIGINT and SIGTERM.

    The program's own handlers run once the outcome is known. KeyboardInterrupt would suggest that nothing was
    committed, so a Ctrl-C that comes too late is only logged.
    """
    with _forwarding(child) as signals:
        output = finish()
    stopped = child.returncode in _INTERRUPTED
    if signals and not stopped:
        _log.warning("a signal came too late to stop graft, which ended with: %s", output.strip() or child.returncode)
    for number in signals:
        if stopped or signal.getsignal(number) is not signal.default_int_handler:
            signal.raise_signal(number)
    if stopped:
        raise Error("interrupted")
    with suppress(json.JSONDecodeError):
        answer = json.loads(output)
        if child.returncode == 0:
            return answer
        if child.returncode == _INCOMPLETE:
            error = IncompleteError(answer["error"])
            if "result" in answer:  # a purge has none
                error.result = result_of(answer["result"])
            raise error
        if child.returncode in _ERRORS:
            failure = _ERRORS[child.returncode](answer["error"])
            for problem in answer.get("problems", ()):
                failure.add_note(problem)
            raise failure
    reason = _text(errors).partition("\n")[0]
    raise UnknownOutcomeError(f"graft ended with code {child.returncode} and no answer. {reason}".strip())


@contextmanager
def _forwarding(child: Child) -> Iterator[set[int]]:
    caught: set[int] = set()

    def forward(number: int, _frame: object) -> None:
        caught.add(number)
        child.terminate()

    handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                # None is a handler that Python did not install and could not put back.
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    handlers[number] = signal.signal(number, forward)
        yield caught
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def close_input(child: Child) -> None:
    with suppress(BrokenPipeError):
        cast("IO[Any]", child.stdin).close()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
