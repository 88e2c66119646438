"""Blocking calls as coroutines, and what cancelling one does."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from servocell.client import cancellation
from servocell.client.cancellation import Cancellation
from servocell.client.closing import closing_after
from servocell.client.errors import Error

P = ParamSpec("P")
T = TypeVar("T")
B = TypeVar("B")
C = TypeVar("C", bound="AsyncClosing")

Method = Callable[Concatenate["Twin[B]", P], Coroutine[Any, Any, T]]

# With no limit, no call ever waits for a thread, least of all Stop. Idle threads are reused.
_THREADS = ThreadPoolExecutor(sys.maxsize, "servocell")


class Twin(Generic[B]):
    def __init__(self, blocking: B) -> None:
        self.blocking = blocking
        """The same object in the blocking SDK."""

    def __repr__(self) -> str:
        return repr(self.blocking)


class AsyncClosing(ABC):
    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with closing_after(error):
            await self.close()


class Opening(Generic[C]):
    """Await it, or use it in `async with`."""

    def __init__(self, open_: Callable[[], Awaitable[C]]) -> None:
        self._open = open_

    def __await__(self) -> Generator[Any, None, C]:
        return self._open().__await__()

    async def __aenter__(self) -> C:
        self._opened = await self
        return self._opened

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self._opened.__aexit__(kind, error, trace)


async def finish(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """A cancellation waits until the work is done, and undone if there is a way."""
    running = _start(work, None)
    try:
        await asyncio.wait([running])
    except asyncio.CancelledError as cancelled:
        await _outlast(running, cancelled)
        if undo and not running.exception():
            await _outlast(_start(functools.partial(undo, running.result()), None), cancelled)
        raise
    return running.result()


async def interrupt(work: Callable[[], T], then: Callable[[], object] | None = None) -> T:
    """A cancellation acts on the work as Ctrl-C would, and waits for it to clean up."""
    signal = Cancellation()
    running = _start(work, signal)
    try:
        await asyncio.wait([running])
    except asyncio.CancelledError as cancelled:
        signal.request()
        await _outlast(running, cancelled)
        if then:
            await _outlast(_start(then, None), cancelled)
        raise
    return running.result()


async def abandon(work: Callable[[], T], signal: Cancellation | None = None) -> T:
    """For work that changes nothing: a cancellation does not wait for it."""
    signal = signal or Cancellation()
    try:
        return await _start(work, signal)
    except asyncio.CancelledError:
        signal.request()
        raise


async def iterate(open_: Callable[[], Generator[T, None, None]]) -> AsyncGenerator[T, None]:
    signal = Cancellation()
    items = await abandon(open_, signal)
    try:
        while (item := await abandon(lambda: next(items, None), signal)) is not None:
            yield item
    finally:
        with suppress(ValueError):  # It is running, and will end by the signal.
            items.close()


def reading(method: Callable[Concatenate[B, P], T]) -> Method[B, P, T]:
    return _as_coroutine(method, abandon)


def commanding(method: Callable[Concatenate[B, P], T]) -> Method[B, P, T]:
    return _as_coroutine(method, finish)


def interruptible(method: Callable[Concatenate[B, P], T]) -> Method[B, P, T]:
    return _as_coroutine(method, interrupt)


def streaming(
    method: Callable[Concatenate[B, P], Generator[T, None, None]],
) -> Callable[Concatenate[Twin[B], P], AsyncGenerator[T, None]]:
    @functools.wraps(method)
    def stream(twin: Twin[B], /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[T, None]:
        return iterate(lambda: method(twin.blocking, *args, **kwargs))

    return stream


def _as_coroutine(
    method: Callable[Concatenate[B, P], T], run: Callable[[Callable[[], T]], Awaitable[T]]
) -> Method[B, P, T]:
    @functools.wraps(method)
    async def call(twin: Twin[B], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await run(lambda: method(twin.blocking, *args, **kwargs))

    return call


def _start(work: Callable[[], T], signal: Cancellation | None) -> asyncio.Future[T]:
    context = contextvars.copy_context()
    context.run(cancellation.current.set, signal)
    return asyncio.get_running_loop().run_in_executor(_THREADS, context.run, work)


async def _outlast(running: asyncio.Future[T], cancelled: BaseException) -> None:
    """No further cancellation cuts this short. A failure becomes a note on the first."""
    while not running.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([running])
    failure = running.exception()
    if isinstance(failure, Error):
        cancelled.add_note(f"While being cancelled: {failure}")
