"""One session's replies by `request_id`, so that a retry never acts twice."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from servocell.contract.reasons import Reason, Refusal
from servocell.control.principal import PRINCIPAL
from servocell.control.replies import Reply

KEPT_OUTCOMES = 256

_Entry = tuple[object, asyncio.Future[Reply], str]  # payload, reply and principal


class Replays:
    def __init__(self) -> None:
        self._running: dict[str, _Entry] = {}
        self._finished: dict[str, _Entry] = {}
        self._uploading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def in_turn(self, request_id: object) -> AsyncIterator[None]:
        """For uploads, whose payload is known only once they have been read: one for each id."""
        if not isinstance(request_id, str):
            yield
            return
        lock = self._uploading.setdefault(request_id, asyncio.Lock())
        async with lock:
            yield

    async def once(
        self, request_id: str, payload: object, act: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        if known := self._running.get(request_id) or self._finished.get(request_id):
            if known[2] != PRINCIPAL.get():
                raise Refusal(Reason.SESSION_PRINCIPAL_MISMATCH)
            if known[0] != payload:
                raise Refusal(Reason.REQUEST_ID_CONFLICT)
            return await asyncio.shield(known[1])
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._running[request_id] = payload, reply, PRINCIPAL.get()
        try:
            reply.set_result(await act())
        finally:
            reply.cancel()  # Only a reply that never came is affected.
            entry = self._running.pop(request_id)
        self._finished[request_id] = entry
        if len(self._finished) > KEPT_OUTCOMES:
            del self._finished[next(iter(self._finished))]
        return reply.result()

    def forget(self, request_id: str) -> None:
        self._finished.pop(request_id, None)

    def __contains__(self, request_id: str) -> bool:
        return request_id in self._running or request_id in self._finished
