"""The local jog lane: datagrams, timed by the cell's own clock."""

import socket
import time
from collections.abc import Callable
from pathlib import Path

from servocell.client.errors import TransportError
from servocell.client.transport import connect_unix
from servocell.contract.jog import JogFrame
from servocell.contract.wire import LocalJogClock


class DatagramLane:
    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._link: socket.socket | None = None

    def send(self, frame: JogFrame) -> None:
        # A link that fails was made to an rt-control that has since been replaced.
        for fresh in self._link is None, True:
            self._link = self._link or connect_unix(self._path, socket.SOCK_DGRAM, self._timeout)
            try:
                self._link.send(frame)
                return
            except OSError as error:
                self.close()
                if fresh or isinstance(error, TimeoutError):
                    raise TransportError(f"Lost the jog lane at {self._path}: {error}.") from None

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()


class HostClock:
    """The cell's monotonic clock, never read ahead of its true time."""

    def __init__(self, sample: Callable[[], LocalJogClock]) -> None:
        before_ns = time.monotonic_ns()
        clock = sample()
        after_ns = time.monotonic_ns()
        self.incarnation = clock.incarnation
        shared = before_ns <= clock.now_host_ns <= after_ns  # not so in another time namespace
        self._offset_ns = 0 if shared else clock.now_host_ns - after_ns

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._offset_ns
