"""Tells the user why a start is slow."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

log = logging.getLogger(__name__)


class _Teller(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.done = threading.Event()
        self._thread = threading.Thread(target=self._keep_telling, daemon=True)

    def on_start(self, _: object) -> None:
        if self._thread.ident is None:
            log.info("compiling the cycle, which is needed once and takes about half a minute")
            self._thread.start()

    def on_end(self, _: object) -> None:
        pass

    def _keep_telling(self) -> None:
        started = time.monotonic()
        while not self.done.wait(10):
            log.info("still compiling (%.0f s)", time.monotonic() - started)


@contextmanager
def reporting_compilation() -> Iterator[None]:
    """Silent where the cache answers, however slow the host."""
    teller = _Teller()
    try:
        with event.install_listener("numba:compile", teller):
            yield
    finally:
        teller.done.set()
