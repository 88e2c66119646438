"""The flight recorder: the seconds around an incident or a mark, handed to a saver process."""

import asyncio
import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from servocell.config.compiled import Machine
from servocell.contract import wire
from servocell.contract.codes import Op, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.control import streams
from servocell.control.core import Core
from servocell.control.events import EventLog
from servocell.control.incidents import Incidents
from servocell.ipc.anchors import state_folder
from servocell.ipc.link import CoreLink
from servocell.ipc.messages import News, Notice
from servocell.recording import content
from servocell.recording.folder import MARK, Folder

BEFORE_NS = 10_000_000_000
AFTER_NS = 2_000_000_000
JOIN_NS = 3_000_000_000  # Triggers this soon after the first one prolong its recording.
MAX_AT_ONCE = 4
MAX_DOWNLOADS = 4
SAVE_TIMEOUT_S = 60

T = TypeVar("T")

_POLL_S = 0.25
_log = logging.getLogger(__name__)


def folder_for(machine: Machine, backend: str) -> Path:
    """A simulation never shares a live cell's folder, where it would push recordings out."""
    folder = Path(machine.dumps.directory or state_folder() / "recordings")
    own = backend == "ethercat" or (machine.dumps.directory and machine.backend != "live")
    return folder if own else folder / "simulation"


@dataclass
class _Window:
    link: CoreLink
    reason: str
    trigger_ns: int
    end_ns: int


class Recorder:
    """Idle until `start`. `problem` says why the last recording was lost, until one is saved."""

    def __init__(self, core: Core, events: EventLog, incidents: Incidents) -> None:
        budget = core.machine.dumps
        path = folder_for(core.machine, core.backend)
        self.folder = Folder(path, budget.dump_count, budget.dump_bytes)
        self.lost = 0
        self.problem = ""
        self._core, self._events, self._incidents = core, events, incidents
        self._open: _Window | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._threads = ThreadPoolExecutor(MAX_AT_ONCE + 1, "recorder")
        self._reading = ThreadPoolExecutor(1, "recordings")
        self._downloads = streams.Quota(MAX_DOWNLOADS)

    def start(self, describe: Callable[[], wire.Description]) -> None:
        self._describe = describe
        self._core.listeners.append(self._hear)
        self._incidents.on_incident = self._trigger
        self._threads.submit(self.folder.rescue)

    async def recordings(self) -> wire.Recordings:
        under_way = len(self._tasks)
        kept = await self._from_disk(self.folder.listing)
        return wire.Recordings(str(self.folder.path), kept, under_way, self.lost)

    async def download(self, request: web.BaseRequest) -> web.StreamResponse:
        name = request.path.rpartition("/")[2]
        with self._downloads.taken(Reason.BUSY):
            file, size = await self._from_disk(self.folder.open, name)
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
            with file:
                async with streams.streaming(request, headers) as response:
                    while piece := await self._from_disk(file.read, streams.PIECE_BYTES):
                        await streams.send(response, piece)
        return response

    async def close(self) -> None:
        """After the link has closed, which ends each window."""
        await asyncio.gather(*self._tasks)
        for threads in self._threads, self._reading:
            threads.shutdown(wait=False)

    def _hear(self, notice: Notice) -> None:
        marking = notice.kind == News.RESULT and notice.operation == Op.TELEMETRY_MARK
        if marking and notice.result == Result.ACCEPTED:
            self._trigger(MARK, notice.time_ns)

    def _trigger(self, reason: str, time_ns: int) -> None:
        window, link = self._open, self._core.link
        if window and window.link is link and time_ns - window.trigger_ns <= JOIN_NS:
            window.end_ns = max(window.end_ns, time_ns + AFTER_NS)
        elif len(self._tasks) >= MAX_AT_ONCE:
            self._lose(reason, f"{MAX_AT_ONCE} others are still being written")
        else:
            self._open = _Window(link, reason, time_ns, time_ns + AFTER_NS)
            self._tasks.add(task := asyncio.create_task(self._record(self._open)))
            task.add_done_callback(self._tasks.discard)

    async def _record(self, window: _Window) -> None:
        try:
            saver = await self._aside(_Saver)
            try:
                with suppress(BrokenPipeError):  # It has failed, and will say why.
                    await self._feed(saver, window)
            finally:
                self._close(window)
                await self._aside(saver.end_input)
            name = await self._aside(saver.answer)
        except OSError as error:
            self._close(window)
            self._lose(window.reason, error.strerror or str(error))
        else:
            self.problem = ""
            _log.warning("saved a recording as %s", self.folder.path / name)

    def _close(self, window: _Window) -> None:
        if self._open is window:
            self._open = None

    async def _feed(self, saver: "_Saver", window: _Window) -> None:
        link, clock = window.link, self._core.clock
        machine, ring, start_ns = link.machine, link.telemetry, window.trigger_ns - BEFORE_NS
        head = content.Head.of(
            self._describe(),
            time.time_ns() - clock(),
            configuration=msgspec.to_builtins(machine),
            trigger_ns=window.trigger_ns,
        )
        await self._aside(saver.put, (self.folder, head, window.reason))
        after = max(0, ring.newest() - (link.state().now_ns - start_ns) // machine.cycle_ns - 1)
        news, heard = content.News(start_ns), 0

        def copy(events: list[wire.Event], incidents: list[wire.Incident]) -> tuple[int, int]:
            span = ring.read(after, content.BLOCK_CYCLES)
            records = content.narrowed(span.records, len(machine.axes))
            saver.put(news.block(records[records["t_ns"] >= max(0, start_ns)], events, incidents))
            last_ns = int(records["t_ns"][-1]) if len(records) else 0
            return after + span.dropped + len(records), last_ns

        while True:
            ended, newest = link.closed.done(), ring.newest()
            events, heard = self._events.since(heard), self._events.latest
            after, last_ns = await self._aside(copy, events, self._incidents.read())
            if last_ns >= window.end_ns or (ended and after >= newest):
                return
            if after >= newest:
                wait_s = min(_POLL_S, machine.telemetry_retention_ms / 4000)
                await asyncio.wait([link.closed], timeout=wait_s)
                if clock() > window.end_ns + AFTER_NS and ring.newest() == after:
                    return  # The core is frozen.

    def _lose(self, reason: str, why: str) -> None:
        self.lost += 1
        self.problem = f"a recording ({reason}) could not be saved in {self.folder.path}: {why}"
        _log.error("%s", self.problem)

    async def _from_disk(self, work: Callable[..., T], *arguments: Any) -> T:
        """On a thread of its own, so that no number of readers can hold up a recording."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._reading, work, *arguments)
        except OSError as error:
            why = f"{error.filename or self.folder.path}: {error.strerror}"
            raise Refusal(Reason.RESOURCE_UNKNOWN, why) from None

    async def _aside(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


class _Saver:
    """Our end of recording/saver.py. Every call blocks."""

    def __init__(self) -> None:
        self._spool = os.fdopen(os.memfd_create("servocell-recording"), "wb")
        fd = self._spool.fileno()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "servocell.recording.saver", str(fd)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[fd],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # out of reach of the terminal's Ctrl-C, even while it starts
        )

    def put(self, item: object) -> None:
        assert self._process.stdin
        pickle.dump(item, self._spool, pickle.HIGHEST_PROTOCOL)
        self._spool.flush()
        self._process.stdin.write(self._spool.tell().to_bytes(8))

    def end_input(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._spool.close()

    def answer(self) -> str:
        """The file's name. Raises OSError with the problem."""
        assert self._process.stdout
        with self._process.stdout as output:
            try:
                status = self._process.wait(SAVE_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                self._process.kill()
                raise OSError(f"the disk took more than {SAVE_TIMEOUT_S} s") from None
            text = output.read().decode()
        if status:
            raise OSError(text or f"its writer ended with status {status}")
        return text
