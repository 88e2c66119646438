"""Ctrl-C for one thread: how a cancelled asyncio task interrupts the call that it awaits."""

import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar


class Cancelled(KeyboardInterrupt):
    """Whatever cleans up after Ctrl-C does so after this too."""


class Cancellation:
    """Raises Cancelled in its call once, and never while that call is cleaning up."""

    def __init__(self) -> None:
        self._requested = threading.Event()
        self._delivered = False
        self._link: socket.socket | None = None
        self._lock = threading.Lock()

    def request(self) -> None:
        """From any thread. It does not block."""
        with self._lock:
            self._requested.set()
            if self._link:
                cut(self._link)

    def pause(self, seconds: float) -> None:
        if self._is_suspended():
            time.sleep(seconds)
        elif self._requested.wait(seconds):
            self._deliver()

    @contextmanager
    def breaking(self, link: socket.socket) -> Iterator[None]:
        if self._is_suspended():
            yield
            return
        with self._lock:
            self._link = link
        try:
            self._deliver()
            yield
        except GeneratorExit:  # A stream is being closed, and no call is left to interrupt.
            self._delivered = True
            raise
        finally:
            with self._lock:
                self._link = None
            self._deliver()

    def _is_suspended(self) -> bool:
        return self._delivered or sys.exception() is not None

    def _deliver(self) -> None:
        if self._requested.is_set() and not self._delivered:
            self._delivered = True
            raise Cancelled from None


current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def cut(link: socket.socket) -> None:
    """Wake whoever waits on it. A TLS socket's own `shutdown` would also drop its encryption."""
    with suppress(OSError):
        socket.socket.shutdown(link, socket.SHUT_RDWR)


def pause(seconds: float) -> None:
    """Sleep, unless the call is cancelled."""
    (cancellation.pause if (cancellation := current.get()) else time.sleep)(seconds)


def checkpoint() -> None:
    if cancellation := current.get():
        cancellation.pause(0)


def breaking(link: socket.socket, breakable: bool = True) -> AbstractContextManager[None]:
    """Cancelling the call ends any wait on `link` within the block."""
    cancellation = current.get()
    return cancellation.breaking(link) if cancellation and breakable else nullcontext()
