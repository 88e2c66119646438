"""One TLS connection: its handshake, and then the transport that HTTP runs on.

The event loop's own TLS would do the handshake's arithmetic on the loop, set aside 256 kB for
every stranger, and pass data on before we had seen the certificate.
"""

import asyncio
import ssl
from contextlib import suppress
from datetime import datetime
from typing import Any

from servocell.control.remote.credentials import CredentialFiles, explain
from servocell.control.remote.settings import RemoteError

RECORD_BYTES = 1 << 14
LINGER_S = 1.0  # Closing on unread data resets the connection, which can lose our last words.


class Tls:
    """The state of TLS, with no socket. `principal` is empty until the peer has been admitted."""

    def __init__(self, files: CredentialFiles) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.session = files.current().context.wrap_bio(self.incoming, self.outgoing, True)
        self.principal = ""
        self.certificate = b""
        self.expires = datetime.max
        self._files = files

    def shake(self, data: bytes) -> None:
        """Take the handshake as far as `data` allows. This blocks."""
        self.incoming.write(data)
        try:
            self.session.do_handshake()
        except ssl.SSLWantReadError:
            return
        except ssl.SSLError as error:
            raise RemoteError(explain(error)) from None
        self.certificate = certificate = self.session.getpeercert(binary_form=True) or b""
        # The files are read again, or stalling a handshake would outlast a revocation.
        self.principal, self.expires = self._files.current().admit(certificate, self._files.pair_id)


class TlsTransport(asyncio.Transport, asyncio.Protocol):
    """A protocol to the socket below, and a transport to `protocol` above."""

    def __init__(self, tls: Tls, protocol: asyncio.Protocol) -> None:
        super().__init__()
        self._tls = tls
        self._protocol = protocol
        self._lingering: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self._socket: asyncio.Transport = transport
        self._protocol.connection_made(self)
        self.data_received(b"")  # A request may have come with the end of the handshake.

    def data_received(self, data: bytes) -> None:
        if self.is_closing():
            self._socket.pause_reading()
            return
        self._tls.incoming.write(data)
        try:
            while self._tls.incoming.pending and not self.is_closing():
                if plain := self._tls.session.read(RECORD_BYTES):
                    self._protocol.data_received(plain)
                else:
                    self._socket.close()
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError:
            self.abort()
        self._flush()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._lingering:
            self._lingering.cancel()
        self._protocol.connection_lost(exc)
        del self._tls  # Its buffers must not wait for the collector to find this cycle.

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def write(self, data: "bytes | bytearray | memoryview[Any]") -> None:
        if data and not self.is_closing():
            self._tls.session.write(data)
            self._flush()

    def close(self) -> None:
        if self.is_closing():
            return
        with suppress(OSError):  # We do not wait for the peer's close_notify.
            self._tls.session.unwrap()
        self._flush()
        self._lingering = asyncio.get_running_loop().call_later(LINGER_S, self.abort)
        with suppress(OSError):
            self._socket.write_eof()

    def abort(self) -> None:
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._lingering is not None or self._socket.is_closing()

    def pause_reading(self) -> None:
        self._socket.pause_reading()

    def resume_reading(self) -> None:
        self._socket.resume_reading()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._socket.set_write_buffer_limits(high, low)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "principal":
            return self._tls.principal
        return self._socket.get_extra_info(name, default)

    def _flush(self) -> None:
        if not self.is_closing() and self._tls.outgoing.pending:
            self._socket.write(self._tls.outgoing.read())
