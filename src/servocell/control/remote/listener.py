"""The remote port. A peer reaches HTTP only through a finished handshake and an admitted name."""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn, TypeVar

from servocell.control.adapter import Adapter
from servocell.control.remote.credentials import CredentialFiles
from servocell.control.remote.server import RemoteServer
from servocell.control.remote.settings import RemoteError, RemoteSettings
from servocell.control.remote.tls import LINGER_S, RECORD_BYTES, Tls, TlsTransport
from servocell.pki.expiry import CERTIFICATE_NOTICE

T = TypeVar("T")

MAX_HANDSHAKES = 256
MAX_HANDSHAKE_BYTES = 1 << 15
EXPIRY_CHECK_S = 6 * 3600
QUIET_S = 60  # between two logged refusals for one cause

_CROWDED_PAUSE_S = 0.002
_log = logging.getLogger(__name__)


class Listener:
    """Raises RemoteError for a bad set-up. Peers wait in the kernel's queue until `start`."""

    def __init__(self, settings: RemoteSettings, pair_id: str) -> None:
        self._files = CredentialFiles(settings, pair_id)
        self._budget = settings.budget()
        self._socket = settings.bind()
        self._socket.setblocking(False)
        self.address: tuple[str, int] = self._socket.getsockname()[:2]
        self._loop = asyncio.get_running_loop()
        # One thread, so that however many knock, they take one CPU from the loop and the cycle.
        self._worker = ThreadPoolExecutor(1, "handshakes")
        self._chores: list[asyncio.Task[NoReturn]] = []
        self._handshakes: dict[asyncio.Task[None], str] = {}  # to the peer's host, oldest first
        self._quiet_until: dict[str, float] = {}

    def start(self, adapter: Adapter) -> RemoteServer:
        if any(self._budget) and not all(self._budget):
            _log.warning("remote jog is off until all three --remote-jog-* values are above 0")
        self.server = RemoteServer(adapter, self._budget)
        self._chores = [asyncio.create_task(self._accept()), asyncio.create_task(self._warn())]
        return self.server

    async def close(self) -> None:
        """Connections that were admitted are the server's, and stay."""
        tasks = [*self._chores, *self._handshakes]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._socket.close()
        self._worker.shutdown(wait=False, cancel_futures=True)

    async def _accept(self) -> NoReturn:
        while True:
            try:
                peer, (host, *_) = await self._loop.sock_accept(self._socket)
            except OSError as error:
                self._report(f"cannot accept a remote connection: {error.strerror}")
                await asyncio.sleep(_CROWDED_PAUSE_S)
                continue
            if crowded := len(self._handshakes) >= MAX_HANDSHAKES:
                self._make_room()
            self._greet(peer, host)
            # The pause gives every handshake half a second before a flood can push it out.
            await asyncio.sleep(_CROWDED_PAUSE_S if crowded else 0)
            # Take no more than the worker keeps up with. In the kernel's queue, nobody times out.
            await self._off_loop(lambda: None)

    def _make_room(self) -> None:
        """The host with the most handshakes loses its oldest, so a flood pushes out only itself."""
        [(greediest, _)] = Counter(self._handshakes.values()).most_common(1)
        oldest = next(task for task, host in self._handshakes.items() if host == greediest)
        del self._handshakes[oldest]
        oldest.cancel()

    def _greet(self, peer: socket.socket, host: str) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            self._handshakes.pop(task, None)
            peer.close()

        task = asyncio.create_task(self._admit(peer, host))
        self._handshakes[task] = host
        task.add_done_callback(forget)

    async def _admit(self, peer: socket.socket, host: str) -> None:
        with suppress(OSError):  # It left, or took too long.
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            try:
                async with asyncio.timeout(self.server.head_timeout_s):
                    tls = await self._handshake(peer)
            except RemoteError as error:
                self._report(f"refused a remote client: {error}", f" (from {host})")
                peer.shutdown(socket.SHUT_WR)
                await asyncio.sleep(LINGER_S)
                return
            if tls.expires - datetime.now(UTC) < CERTIFICATE_NOTICE:
                self._report(
                    f"The certificate of {tls.principal} expires on {tls.expires:%Y-%m-%d}. "
                    "'rtctl pki issue-client --replace' renews it.",
                    quiet_s=EXPIRY_CHECK_S,
                )
            connection = self.server()
            connection.recheck = partial(self._off_loop, self._files.objection, tls.certificate)
            await self._loop.connect_accepted_socket(
                lambda: TlsTransport(tls, connection), peer.dup()
            )

    async def _handshake(self, peer: socket.socket) -> Tls:
        tls: Tls | None = None
        received = 0
        while not (tls and tls.principal):
            if not (data := await self._loop.sock_recv(peer, RECORD_BYTES)):
                raise ConnectionResetError
            if (received := received + len(data)) > MAX_HANDSHAKE_BYTES:
                raise RemoteError(f"its handshake is longer than {MAX_HANDSHAKE_BYTES} bytes")
            if not tls:  # A silent peer costs no more than its socket.
                tls = await self._off_loop(Tls, self._files)
                assert tls
            try:
                await self._off_loop(tls.shake, data)
            except RemoteError:
                await self._loop.sock_sendall(peer, tls.outgoing.read())  # the alert
                raise
            await self._loop.sock_sendall(peer, tls.outgoing.read())
        return tls

    async def _warn(self) -> NoReturn:
        while True:
            for sentence in await self._off_loop(self._files.expiring):
                _log.warning("%s", sentence)
            await asyncio.sleep(EXPIRY_CHECK_S)

    def _report(self, message: str, detail: str = "", quiet_s: float = 0) -> None:
        """Strangers must not be able to fill the log, or stall the loop by filling its pipe."""
        now = self._loop.time()
        if now >= self._quiet_until.get(message, now):
            self._quiet_until[message] = now + (quiet_s or QUIET_S)
            _log.warning("%s%s", message, detail)

    async def _off_loop(self, work: Callable[..., T], *arguments: object) -> T:
        return await self._loop.run_in_executor(self._worker, work, *arguments)
