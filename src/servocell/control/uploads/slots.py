"""One slot for JSON trajectories and one for programs, each with its cap on size."""

import asyncio
import os
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from io import BytesIO
from typing import TypeVar, cast

from servocell.config.compiled import Machine
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import MAX_PROGRAM_BYTES, MAX_TRAJECTORY_BYTES
from servocell.control.uploads.forks import forked_map
from servocell.control.uploads.offload import Worker
from servocell.control.uploads.program import ProgramUpload, stage_program
from servocell.control.uploads.trajectory import TrajectoryUpload, stage_trajectory
from servocell.control.uploads.worker import Job
from servocell.ipc.plan import new_plan_file

U = TypeVar("U", TrajectoryUpload, ProgramUpload)

INLINE_BYTES = 16_384  # A body up to this size is staged within about a millisecond.
_CAPS = {TrajectoryUpload: MAX_TRAJECTORY_BYTES, ProgramUpload: MAX_PROGRAM_BYTES}
_QUICK_CLOSE_BYTES = 1 << 20


class Uploads:
    """Turns bodies into plan files. A slot and its file are held until the `async with` ends.

    With `inline` there is no worker and every body is staged on the loop, as virtual time needs.
    """

    def __init__(self, machine: Machine, *, inline: bool = False) -> None:
        self._machine = machine
        self._taken: set[type] = set()
        self.worker = None if inline else Worker(machine)

    @property
    def open_slots(self) -> int:
        """How many more uploads could begin now."""
        return len(_CAPS) - len(self._taken)

    @property
    def staging(self) -> bool:
        return bool(self._taken)

    def trajectory(
        self, chunks: AsyncIterable[bytes]
    ) -> AbstractAsyncContextManager[TrajectoryUpload]:
        """`chunks` is the whole body, from its first byte. Entering may raise Refusal."""
        large = partial(stage_trajectory, mapper=forked_map)
        return self._upload(TrajectoryUpload, stage_trajectory, large, chunks)

    def program(
        self, chunks: AsyncIterable[bytes], pair_revision: int
    ) -> AbstractAsyncContextManager[ProgramUpload]:
        """Entering may raise Refusal."""
        job = partial(stage_program, pair_revision=pair_revision)
        return self._upload(ProgramUpload, job, job, chunks)

    def close(self) -> None:
        if self.worker:
            self.worker.close()

    @asynccontextmanager
    async def _upload(
        self, kind: type[U], small: Job, large: Job, chunks: AsyncIterable[bytes]
    ) -> AsyncIterator[U]:
        if kind in self._taken:
            raise Refusal(Reason.BUSY, "Another upload of this kind is under way.")
        fd = new_plan_file()
        self._taken.add(kind)
        try:
            yield await self._stage(kind, small, large, _capped(chunks, _CAPS[kind]), fd)
        finally:
            self._taken.remove(kind)
            if os.fstat(fd).st_size <= _QUICK_CLOSE_BYTES:
                os.close(fd)
            else:  # Freeing a large file's pages takes milliseconds.
                asyncio.get_running_loop().run_in_executor(None, os.close, fd)

    async def _stage(
        self, kind: type[U], small: Job, large: Job, chunks: AsyncIterator[bytes], fd: int
    ) -> U:
        start = bytearray()
        async for chunk in chunks:
            start += chunk
            if self.worker and len(start) > INLINE_BYTES:
                upload = await self.worker.run(large, _chain(bytes(start), chunks), fd, kind)
                upload.fd = fd
                return upload
        return cast(U, small(BytesIO(start), self._machine, fd))


async def _capped(chunks: AsyncIterable[bytes], cap: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > cap:
            raise Refusal(Reason.BODY_TOO_LARGE, f"The body is longer than {cap} bytes.")
        yield chunk


async def _chain(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for chunk in rest:
        yield chunk
