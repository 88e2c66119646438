"""Long bodies in both directions, bounded in time and memory and never holding up the loop."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire.base import MAX_UINT64

READ_TIMEOUT_S = 30
WRITE_TIMEOUT_S = 5
REPLY_TIMEOUT_S = 65
PIECE_BYTES = 1 << 16

_CHECK_INTERVAL_S = 0.02


class Quota:
    """How many may do something at once. Nobody queues for it."""

    def __init__(self, free: int) -> None:
        self.free = free

    @contextmanager
    def taken(self, full: Reason) -> Iterator[None]:
        if not self.free:
            raise Refusal(full, "too many clients are reading this already; try again later")
        self.free -= 1
        try:
            yield
        finally:
            self.free += 1


def decimal(texts: list[str], invalid: Reason) -> int:
    """A uint64 that is given exactly once."""
    digits = len(texts) == 1 and re.fullmatch("0*([0-9]{1,20})", texts[0])
    if not digits or int(digits[1]) > MAX_UINT64:
        raise Refusal(invalid)
    return int(digits[1])


def cursor(request: web.BaseRequest, invalid: Reason) -> int:
    return decimal(request.query.getall("after", ["0"]), invalid)


class Body:
    """A request's body, which must arrive within READ_TIMEOUT_S."""

    def __init__(self, request: web.BaseRequest, cap: int) -> None:
        if (length := request.content_length or 0) > cap:
            raise Refusal(Reason.BODY_TOO_LARGE, f"the body has {length} bytes; {cap} is the most")
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._content = request.content
        self._clock = asyncio.get_running_loop().time
        self._give_up = self._clock() + READ_TIMEOUT_S
        self._head = b""

    async def head(self, size: int) -> bytes:
        """All of it, or else more than `size` bytes."""
        while len(self._head) <= size and not self._content.at_eof():
            self._head += await self._some(self._give_up)
        return self._head

    async def chunks(self, check: Callable[[], object] = lambda: None) -> AsyncIterator[bytes]:
        """From the first byte. `check` runs even while the sender stalls, and may raise."""
        check()
        yield self._head
        while not self._content.at_eof():
            chunk = await self._some(self._clock() + _CHECK_INTERVAL_S)
            check()
            if chunk:
                yield chunk

    async def _some(self, until: float) -> bytes:
        if self._clock() >= self._give_up:
            raise Refusal(f"request body: not received within {READ_TIMEOUT_S} s")
        try:
            if self._content.is_eof():
                return self._content.read_nowait()
            async with asyncio.timeout_at(until):
                return await self._content.readany()
        except TimeoutError:
            return b""
        except (web.RequestPayloadError, HttpProcessingError, OSError):
            raise Refusal("request body: malformed or cut short") from None


@asynccontextmanager
async def streaming(
    request: web.BaseRequest, headers: Mapping[str, str], timeout_s: float | None = None
) -> AsyncIterator[web.StreamResponse]:
    """A reader that leaves, stalls or takes longer than `timeout_s` is cut off quietly."""
    response = web.StreamResponse(headers=headers)
    with suppress(ConnectionError):  # The first write then fails too.
        await response.prepare(request)
    try:
        async with asyncio.timeout(timeout_s):
            yield response
            # Until its last piece has gone, the caller's quota must still count this reader.
            async with asyncio.timeout(WRITE_TIMEOUT_S):
                await request.writer.drain()
    except (TimeoutError, ConnectionError) as error:
        # These can be part of a cycle, which would keep what was being sent until a collection.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        if request.transport:
            request.transport.abort()


async def send(response: web.StreamResponse, data: bytes | memoryview) -> None:
    view = memoryview(data)
    for start in range(0, len(view), PIECE_BYTES):
        async with asyncio.timeout(WRITE_TIMEOUT_S):
            await response.write(view[start : start + PIECE_BYTES])
        await asyncio.sleep(0)  # A fast reader never makes the write wait.
