"""One press of a hold-to-run button."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress


class Hold:
    """It lasts while each stamp comes before the last one's lifetime is over, and never resumes."""

    def __init__(self, stamp: float, lifetime_s: float) -> None:
        self.lifetime_s = lifetime_s
        self._stamp = stamp
        self._released = False
        self._news = asyncio.Event()

    @property
    def active(self) -> bool:
        return not self._released and self._left_s > 0

    @property
    def lapsed(self) -> bool:
        """It ended for want of fresh input, not by a release."""
        return not self._released and self._left_s <= 0

    def renew(self, stamp: float) -> None:
        if self.active and stamp > self._stamp:
            self._stamp = stamp
            self._news.set()

    def release(self) -> None:
        self._released = not self.lapsed
        self._news.set()

    async def stamps(self) -> AsyncIterator[float]:
        """The newest stamp each time, and none twice."""
        given = None
        while self.active:
            if given != self._stamp:
                yield (given := self._stamp)
                continue
            self._news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), self._left_s)

    @property
    def _left_s(self) -> float:
        return self._stamp + self.lifetime_s - time.perf_counter()
