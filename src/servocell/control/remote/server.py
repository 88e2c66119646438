"""HTTP for admitted remote clients: the local API, with less patience and a WebSocket."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from servocell.control.adapter import Adapter
from servocell.control.remote.clock import Budget
from servocell.control.remote.lane import BEGINS, RemoteLane
from servocell.control.server import Connection, Server

MAX_CONNECTIONS = 64  # that have made a request, and as many again that have not
LAN_HEAD_TIMEOUT_S = 2
HEAD_TIMEOUT_S = 10

_LAN_LEASE_NS, _LAN_INPUT_AGE_NS = 500_000_000, 250_000_000


class RemoteServer(Server):
    def __init__(self, adapter: Adapter, budget: Budget) -> None:
        super().__init__(adapter, MAX_CONNECTIONS)
        machine = adapter.core.machine
        lan = (
            machine.max_grant_lease_ns <= _LAN_LEASE_NS
            and machine.max_jog_input_age_ns <= _LAN_INPUT_AGE_NS
        )
        self.head_timeout_s = LAN_HEAD_TIMEOUT_S if lan else HEAD_TIMEOUT_S
        self.lane = RemoteLane(adapter, budget)

    def __call__(self) -> Connection:
        return _RemoteConnection(self)

    async def route(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = request.protocol
        assert isinstance(connection, _RemoteConnection)
        connection.serve(request)
        try:
            if request.method == "GET" and request.path in BEGINS:
                # A jog makes no more requests, which must not mark it as the one to drop.
                return await self.lane.upgrade(request, lambda: self.forget(connection))
            return await super().route(request)
        finally:
            connection.serving = False


class _RemoteConnection(Connection):
    """The time for a request's head runs from the handshake, and later from its first byte."""

    def __init__(self, server: RemoteServer) -> None:
        super().__init__(server)
        self.serving = False
        self._head_timeout_s = server.head_timeout_s
        self._head_timer: asyncio.TimerHandle | None = None
        self._body_ended: Callable[[], bool] = lambda: True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.principal = transport.get_extra_info("principal")
        super().connection_made(transport)
        self._expect_head()

    def data_received(self, data: bytes) -> None:
        if data and not self.serving and self._body_ended():
            self._expect_head()
        super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def serve(self, request: web.BaseRequest) -> None:
        self._stop_timer()
        self.serving, self._body_ended = True, request.content.is_eof

    def _expect_head(self) -> None:
        if not self._head_timer:
            self._head_timer = self._loop.call_later(self._head_timeout_s, self.force_close)

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
