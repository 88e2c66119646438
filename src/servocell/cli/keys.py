"""Hold-to-run from a terminal, which reports a held key only by repeating it."""

import os
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum

HELP = "Hold → or + to move, ← or - to move back. Press q to end."
_WAIT_S = 0.05


class Key(Enum):
    FORWARD = b"\x1b[C", b"\x1bOC", b"+"
    BACK = b"\x1b[D", b"\x1bOD", b"-"
    QUIT = b"q", b"Q", b"\x1b", b"\x04"


@contextmanager
def keyboard() -> Iterator[None]:
    """Keys come one by one, and those typed before or left over afterwards are dropped."""
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin, termios.TCSAFLUSH)
        yield
    finally:
        with suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def latest_key() -> Key | None:
    """Of keys that have queued up only the last counts, so a backlog never prolongs motion."""
    return key_in(typed_keys())


def typed_keys() -> bytes:
    """Whatever comes within a moment. A terminal that has hung up gives q."""
    if not select.select([sys.stdin], [], [], _WAIT_S)[0]:
        return b""
    typed = os.read(sys.stdin.fileno(), 4096)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    return typed or b"q"


def key_in(typed: bytes) -> Key | None:
    if b"q" in typed:
        return Key.QUIT
    return next((key for key in Key if typed.endswith(key.value)), None)
