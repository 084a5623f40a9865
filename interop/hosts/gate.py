"""The hosts' way to MinIO, which can hold back a request. That stops a task at a known point of its work."""

import queue
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

PATIENCE = 120


@dataclass
class Held:
    """A request that has left its host, and has not reached the store."""

    host: str
    released: threading.Event = field(default_factory=threading.Event)
    answered: threading.Event = field(default_factory=threading.Event)

    def deliver(self) -> None:
        self.released.set()
        assert self.answered.wait(PATIENCE)


class Gate:
    def __init__(self, listener: socket.socket, store_port: int) -> None:
        self.endpoint = "http://{}:{}".format(*listener.getsockname())
        self._listener = listener
        self._store_port = store_port
        self._lock = threading.Lock()
        self._traps: list[tuple[re.Pattern[bytes], str | None, queue.Queue[Held]]] = []

    def trap(self, request_line: str, spare: str | None = None) -> "queue.Queue[Held]":
        """Hold the next request that starts with the pattern, unless it is from the host to spare."""
        caught: queue.Queue[Held] = queue.Queue()
        with self._lock:
            self._traps.append((re.compile(request_line.encode()), spare, caught))
        return caught

    def serve(self) -> None:
        with suppress(OSError):  # the listener is closed
            while True:
                client, (host, _) = self._listener.accept()
                threading.Thread(target=self._connect, args=(client, host), daemon=True).start()

    def _catch(self, data: bytes, host: str) -> Held | None:
        with self._lock:
            for trap in self._traps:
                pattern, spare, caught = trap
                if host != spare and pattern.match(data):
                    self._traps.remove(trap)
                    caught.put(held := Held(host))
                    return held
        return None

    def _connect(self, client: socket.socket, host: str) -> None:
        held: list[Held] = []
        with client, socket.create_connection(("127.0.0.1", self._store_port)) as store:
            answers = threading.Thread(target=_answer, args=(store, client, held), daemon=True)
            answers.start()
            with suppress(OSError):
                # A client sends a request only once the last is answered, so each starts a piece of data.
                while data := client.recv(1 << 20):
                    if caught := self._catch(data, host):
                        held.append(caught)
                        data += _until_released(client, caught)
                    store.sendall(data)
            for request in held:  # the store would drop a request whose connection ends
                request.answered.wait(PATIENCE)
            with suppress(OSError):
                store.shutdown(socket.SHUT_RDWR)
            answers.join()


def _until_released(client: socket.socket, held: Held) -> bytes:
    """Take the rest of the request meanwhile, which the host may not be there to send later."""
    rest = b""
    while not held.released.wait(0.01):
        with suppress(OSError):
            rest += client.recv(1 << 20, socket.MSG_DONTWAIT)
    return rest


def _answer(store: socket.socket, client: socket.socket, held: list[Held]) -> None:
    with suppress(OSError):
        while data := store.recv(1 << 20):
            for request in held:
                request.answered.set()
            client.sendall(data)
        client.shutdown(socket.SHUT_RDWR)


@contextmanager
def serve(address: str, store_port: int) -> Iterator[Gate]:
    with socket.create_server((address, 0)) as listener:
        gate = Gate(listener, store_port)
        threading.Thread(target=gate.serve, daemon=True).start()
        yield gate
        listener.shutdown(socket.SHUT_RDWR)
