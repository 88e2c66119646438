"""Every request to end becomes KeyboardInterrupt, so that `with` blocks clean up."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Shells and wrappers pass a signal on, so one request can come twice. A second request cuts a
# Halt short, which an echo must not.
_ECHO_S = 0.5

_last_s = -math.inf
_held: list[int] | None = None


def install() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _interrupt)


def ignore() -> None:
    """For when the process is ending anyway."""
    global _held
    _held = []


@contextmanager
def postponed() -> Iterator[None]:
    """Let a step that must not be left half done finish first."""
    global _held
    held: list[int] = []
    _held = held
    try:
        yield
    finally:
        _held = None
    if held:
        raise KeyboardInterrupt


def _interrupt(number: int, frame: object) -> None:
    global _last_s
    if time.monotonic() - _last_s < _ECHO_S:
        return
    _last_s = time.monotonic()
    if _held is None:
        raise KeyboardInterrupt
    _held.append(number)
