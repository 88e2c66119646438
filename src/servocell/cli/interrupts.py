"""Every request to end becomes KeyboardInterrupt, so that `with` blocks clean up."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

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
    if _held is None:
        raise KeyboardInterrupt
    _held.append(number)
