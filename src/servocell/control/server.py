"""HTTP: routing, and limits on connections."""

import asyncio
import logging
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from servocell.contract.reasons import Reason, Refusal
from servocell.control import envelope, streams
from servocell.control.adapter import Adapter
from servocell.control.description import IDLE_TIMEOUT_S
from servocell.control.operations import CONTROL, EXT_CONTROL, OPERATIONS
from servocell.control.principal import LOCAL, PRINCIPAL
from servocell.control.replies import Outcome, accepted, refused

MAX_CONNECTIONS = 400  # that have made a request, and as many again that have not

_ROUTES = {
    address.partition("{")[0]: (operation.name, route.handle)
    for operation in OPERATIONS
    for address, route in operation.routes.items()
}
_FOLDERS = [address for address in _ROUTES if address.endswith("/")]  # a name follows these


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for malformed HTTP, which the client has been told about."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)


_log = logging.getLogger(__name__)
_log.addFilter(_is_our_fault)


class Connection(web.RequestHandler):
    """It holds at most one reply that its peer has not taken, and not for ever."""

    def __init__(self, server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            logger=_log,
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=IDLE_TIMEOUT_S,
            auto_decompress=False,
        )
        self.principal = LOCAL
        self._stalled: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)  # aiohttp forgets it before it is closed
        self._socket.set_write_buffer_limits(0)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        if self._stalled:
            self._stalled.cancel()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._stalled = self._loop.call_later(streams.REPLY_TIMEOUT_S, self.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._stalled:
            self._stalled.cancel()

    def abort(self) -> None:
        self._socket.abort()


class Server(web.Server):
    """When connections run out, the longest silent one goes, so a new Stop always gets in."""

    def __init__(self, adapter: Adapter, max_connections: int | None = None) -> None:
        super().__init__(self._handle)
        self._adapter = adapter
        self._max_connections = max_connections or MAX_CONNECTIONS
        self._reading = asyncio.Lock()
        self._unused: dict[web.RequestHandler, None] = {}
        self._used: dict[web.RequestHandler, None] = {}

    def __call__(self) -> Connection:
        return Connection(self)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._enter(self._unused, handler)

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self.forget(handler)

    async def shutdown(self, timeout: float | None = None) -> None:
        connections = self.connections
        await super().shutdown(timeout)
        for connection in connections:
            cast(Connection, connection).abort()

    def forget(self, handler: web.RequestHandler) -> None:
        self._unused.pop(handler, None)
        self._used.pop(handler, None)

    def _enter(self, pool: dict[web.RequestHandler, None], handler: web.RequestHandler) -> None:
        self.forget(handler)
        pool[handler] = None
        if len(pool) > self._max_connections:
            oldest = next(iter(pool))
            self.forget(oldest)
            cast(Connection, oldest).abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.transport:
            self._enter(self._used, request.protocol)
        PRINCIPAL.set(cast(Connection, request.protocol).principal)
        return await self.route(request)

    async def route(self, request: web.BaseRequest) -> web.StreamResponse:
        address = f"{request.method} {request.path}"
        if address in (CONTROL, EXT_CONTROL):
            reply = await envelope.answer(self._adapter, request, extension=address == EXT_CONTROL)
            return reply.response()
        if not (route := _ROUTES.get(next(filter(address.startswith, _FOLDERS), address))):
            return refused("", Refusal(Reason.UNKNOWN_ENDPOINT)).response()
        name, handle = route
        # One read in each turn of the loop, so that a command never queues behind a crowd of them.
        await self._reading.acquire()
        asyncio.get_running_loop().call_soon(self._reading.release)
        if not request.transport:
            return web.Response()  # It left while it waited.
        try:
            envelope.check_named_sessions(self._adapter, request)
            result = await handle(self._adapter, request)
        except Refusal as refusal:
            return refused(name, refusal).response()
        return accepted(name, result).response() if isinstance(result, Outcome) else result
