"""The client's end of a WebSocket. One thread may read while others write, and none waits."""

import selectors
import socket
import ssl
import threading
import time
from collections import deque

from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side, State
from websockets.utils import accept_key, generate_key

from servocell.client.cancellation import cut
from servocell.client.errors import TransportError
from servocell.client.transport import Reply, Request, Transport

_MAX_FRAME_BYTES = 4096
_RECEIVE_BYTES = 1 << 16  # more than a TLS record, so none is ever left half read


class Ended(Exception):
    """The connection is over. `code` is that of the other end's close frame, if it sent one."""

    def __init__(self, code: int | None) -> None:
        self.code = code


def connect(transport: Transport, path: str, timeout: float) -> "WebSocket | Reply":
    """A reply is a refusal."""
    key = generate_key()
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": key,
    }
    reply, link = transport.upgrade(Request(path, None, headers), timeout)
    if not link:
        return reply
    if reply.headers.get(b"sec-websocket-accept") != accept_key(key).encode():
        link.close()
        raise TransportError(f"The cell at {transport.endpoint} did not open a sound WebSocket.")
    return WebSocket(link, reply.after_upgrade or b"")


class WebSocket:
    def __init__(self, link: socket.socket, received: bytes) -> None:
        link.setblocking(False)
        self._link = link
        self._selector = selectors.DefaultSelector()
        self._selector.register(link, selectors.EVENT_READ)
        self._protocol = Protocol(Side.CLIENT, max_size=_MAX_FRAME_BYTES)
        self._texts: deque[bytes] = deque()
        self._ended = False
        self._lock = threading.RLock()  # OpenSSL lets only one thread at a time use a connection.
        self._feed(received)

    def send(self, payload: bytes, *, text: bool = False) -> None:
        """A failure ends the connection, which the reader then finds out."""
        with self._lock:
            if self._protocol.state is State.OPEN:
                (self._protocol.send_text if text else self._protocol.send_binary)(payload)
                self._flush()

    def say_goodbye(self) -> None:
        with self._lock:
            if self._protocol.state is State.OPEN:
                self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
                self._flush()

    def receive(self, timeout: float) -> bytes | None:
        """The next text, or None if none comes in time. Raises Ended."""
        deadline = time.monotonic() + timeout
        while not self._texts:
            goodbye = self._protocol.close_rcvd
            if goodbye or self._ended:
                raise Ended(goodbye.code if goodbye else None)
            if not self._selector.select(deadline - time.monotonic()):
                return None
            with self._lock:
                self._read()
        return self._texts.popleft()

    def cut(self) -> None:
        """From any thread. The reader wakes."""
        with self._lock:
            cut(self._link)

    def close(self) -> None:
        """By the reader."""
        with self._lock:
            self._selector.close()
            self._link.close()

    def _read(self) -> None:
        try:
            data = self._link.recv(_RECEIVE_BYTES)
        except ssl.SSLWantReadError:
            return
        except OSError:
            data = b""
        self._ended = not data
        self._feed(data)

    def _feed(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for frame in self._protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                self._texts.append(bytes(frame.data))
        self._ended |= self._protocol.parser_exc is not None
        self._flush()

    def _flush(self) -> None:
        try:
            for data in self._protocol.data_to_send():
                self._link.sendall(data)
        except OSError:  # also a full buffer: what would wait behind that is stale already
            self.cut()
