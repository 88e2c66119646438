"""The one thread that talks to the segment, so that no wait for a slave holds up anything else."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from servocell.bus.ethercat.segment import Segment

P = ParamSpec("P")
T = TypeVar("T")


class MailboxThread:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self._thread = ThreadPoolExecutor(1, "mailbox")

    async def call(self, work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        """Calls run in turn. One that has begun runs to its end, even if it is cancelled."""
        return await asyncio.wrap_future(self._thread.submit(work, *arguments, **named))

    async def upload(self, slave_position: int, index: int, subindex: int) -> bytes:
        return await self.call(self.segment.upload, slave_position, index, subindex)

    async def download(self, slave_position: int, index: int, subindex: int, data: bytes) -> None:
        await self.call(self.segment.download, slave_position, index, subindex, data)

    async def download_whole(self, slave_position: int, index: int, data: bytes) -> None:
        await self.call(self.segment.download, slave_position, index, 0, data, complete=True)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
