"""HTTP/1.1 to one cell. It knows nothing of operations, and never sends a request twice."""

import socket
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import httptools

from servocell.client.cancellation import breaking
from servocell.client.errors import TransportError

# Far below the server's idle timeout, so that it never closes a connection as we reuse it.
MAX_IDLE_S = 5.0
_RECEIVE_BYTES = 1 << 16


class Endpoint(Protocol):
    """One way to reach a cell."""

    host: str
    local: bool
    would_block: type[OSError]

    def dial(self, timeout: float) -> socket.socket: ...

    def rejection(self, error: Exception, command: bool) -> TransportError | None:
        """What it means that a new connection failed before any answer, if anything special."""


class UnixEndpoint:
    host = "localhost"
    local = True
    would_block: type[OSError] = BlockingIOError

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    def __str__(self) -> str:
        return str(self.path)

    def dial(self, timeout: float) -> socket.socket:
        return connect_unix(self.path, socket.SOCK_STREAM, timeout)

    def rejection(self, error: Exception, command: bool) -> TransportError | None:
        return None


def connect_unix(path: Path, kind: socket.SocketKind, timeout: float) -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise TransportError(f"This system has no sockets such as {path}; use an https:// address.")
    link = socket.socket(socket.AF_UNIX, kind)
    link.settimeout(timeout)
    try:
        link.connect(str(path))
    except OSError as error:
        link.close()
        hint = " Start one with `rtctl up`, or check the address."
        if isinstance(error, PermissionError):
            hint = " Join the group that owns the socket."
        raise TransportError(f"No cell answers at {path}: {cause_of(error)}.{hint}") from None
    return link


class Request(NamedTuple):
    """A GET, or a POST if it has a body."""

    path: str
    body: Sequence[bytes] | None = None
    headers: Mapping[str, str] = {}
    slow: bool = False  # A cancelled call need not wait for the reply to such a command.

    def parts(self, host: str) -> list[bytes]:
        lines = [f"{'GET' if self.body is None else 'POST'} {self.path} HTTP/1.1"]
        lines += [f"Host: {host}", *(f"{name}: {text}" for name, text in self.headers.items())]
        if self.body is not None:
            lines.append(f"Content-Length: {sum(map(len, self.body))}")
        if not all(line.isascii() and line.isprintable() for line in lines):
            raise ValueError("A path or header may hold only printable ASCII.")
        head = "\r\n".join([*lines, "", ""]).encode()
        first, *rest = self.body or [b""]
        return [head + first, *rest] if len(first) < _RECEIVE_BYTES else [head, first, *rest]


class Reply:
    """One reply, filled in as its bytes are fed to it."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.complete = False
        self.reusable = False
        self.after_upgrade: bytes | None = None  # the first bytes of the next protocol
        self._chunks: list[bytes] = []
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.after_upgrade = data[upgrade.args[0] :]

    def take_body(self) -> bytes:
        """What has arrived since the last call."""
        body = b"".join(self._chunks)
        self._chunks.clear()
        return body

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()
        self.reusable = self._parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.complete = True


class Transport:
    """A pool of connections. Each call has one to itself, so no thread waits for another."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: deque[tuple[socket.socket, float]] = deque()
        self._closed = False

    def exchange(self, request: Request, timeout: float) -> Reply:
        """`timeout` bounds each silence, not the whole call."""
        reply, upgraded = self.upgrade(request, timeout)
        if upgraded:
            upgraded.close()
        return reply

    def upgrade(self, request: Request, timeout: float) -> tuple[Reply, socket.socket | None]:
        """If the reply switches protocols, the connection is the caller's from then on."""
        reply = Reply()
        with self._sent(request, reply, timeout) as link:
            while not reply.complete:
                _receive(link, reply)
        return reply, None if reply.after_upgrade is None else link

    def stream(
        self, request: Request, timeout: float, silence: float | None
    ) -> Generator[Reply, None, None]:
        """Yield the reply whenever more has arrived. Its body may pause for `silence` seconds."""
        reply = Reply()
        with self._sent(request, reply, timeout) as link:
            while not reply.status:
                _receive(link, reply)
            link.settimeout(silence)
            yield reply
            while not reply.complete:
                _receive(link, reply)
                yield reply

    def close(self) -> None:
        self._closed = True
        for link, _ in self._take_idle():
            link.close()

    @contextmanager
    def _sent(self, request: Request, reply: Reply, timeout: float) -> Iterator[socket.socket]:
        parts, command = request.parts(self.endpoint.host), request.body is not None
        pooled = self._borrow(timeout)
        link = pooled or self.endpoint.dial(timeout)
        answered = False
        try:
            with breaking(link, len(parts) > 1):
                _send(link, parts)
            with breaking(link, request.slow or not command):
                yield link
            answered = True
        except (OSError, httptools.HttpParserError) as error:
            if not (pooled or reply.status) and (why := self.endpoint.rejection(error, command)):
                raise why from None
            cause = f"no answer in {timeout:g} s" if isinstance(error, TimeoutError) else None
            message = f"Lost the cell at {self.endpoint}: {cause or cause_of(error)}."
            raise TransportError(message, uncertain=command) from None
        finally:
            if not answered or reply.after_upgrade is None:
                self._give_back(link, answered and reply.reusable)

    def _borrow(self, timeout: float) -> socket.socket | None:
        if self._closed:
            raise TransportError(f"The connection to {self.endpoint} has been closed.")
        for link, since in self._take_idle():
            if time.monotonic() - since < MAX_IDLE_S and _is_quiet(link, self.endpoint.would_block):
                link.settimeout(timeout)
                return link
            link.close()
        return None

    def _give_back(self, link: socket.socket, reusable: bool) -> None:
        if reusable and not self._closed:
            self._idle.append((link, time.monotonic()))
        else:
            link.close()

    def _take_idle(self) -> Iterator[tuple[socket.socket, float]]:
        with suppress(IndexError):
            while True:
                yield self._idle.pop()


def _send(link: socket.socket, parts: Iterable[bytes]) -> None:
    try:
        for part in parts:
            link.sendall(part)
    except OSError as error:  # A refusal can come before the end of an upload; the reply says why.
        if isinstance(error, TimeoutError):
            raise


def _receive(link: socket.socket, reply: Reply) -> None:
    if not (data := link.recv(_RECEIVE_BYTES)):
        raise ConnectionError("it closed the connection")
    reply.feed(data)


def _is_quiet(link: socket.socket, would_block: type[OSError]) -> bool:
    """An idle connection has nothing to read, unless the other end has closed it."""
    link.setblocking(False)
    try:
        link.recv(1)
    except OSError as error:
        return isinstance(error, would_block)
    return False


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
