"""Looking at the cell, once for all pages and only while there is one."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from servocell import aio
from servocell.client.aio.calls import abandon
from servocell.client.axes import Axes
from servocell.client.errors import Error
from servocell.console import history, scope
from servocell.console.identity import Identity
from servocell.console.overview import Overview, overview
from servocell.console.program import Program
from servocell.contract.signals import Signals
from servocell.contract.wire import Diagnostics, ProcessStatus

T = TypeVar("T")

FRAME_S = 1 / 30
_SLOW_S = 0.1
_RETRY_S = 0.5
_STALE_S = 2.0
_MAX_BACKLOG_CYCLES = 4096


class Feed(Generic[T]):
    """The newest items, for readers that each keep their own place."""

    def __init__(self, length: int) -> None:
        self._items: deque[T] = deque(maxlen=length)
        self.end = 0

    def extend(self, items: list[T]) -> None:
        self._items.extend(items)
        self.end += len(items)

    def since(self, place: int) -> list[T]:
        return list(itertools.islice(reversed(self._items), self.end - place))[::-1]


class Watch:
    def __init__(self, cell: aio.Cell, wants_scope: Callable[[], bool]) -> None:
        self.identity: Identity | None = None
        self.overview: Overview | None = None
        self.health: scope.Health | None = None
        self.program: Program | None = None
        self.events: Feed[history.Entry] = Feed(200)
        self.traces: Feed[scope.Traces] = Feed(50)
        self.wanted = asyncio.Event()
        self._cell = cell
        self._wants_scope = wants_scope
        self._incarnations = "", ""
        self._event_cursor = 0
        self._unix_offset_s = 0.0
        self._cycle = 0
        self._seen_s = time.monotonic()
        self._problem = ""

    @property
    def problem(self) -> str:
        """Why the overview must not be believed, if so."""
        stale = self.overview and time.monotonic() - self._seen_s > _STALE_S
        return self._problem or ("The cell has stopped answering." if stale else "")

    async def run(self) -> None:
        while True:
            await self.wanted.wait()
            try:
                await self._follow()
            except* Error as errors:
                self._problem = str(errors.exceptions[0])
                await asyncio.sleep(_RETRY_S)
            self.overview = self.health = None

    async def _follow(self) -> None:
        """Until no page is left, or a daemon has been replaced."""
        status, diagnostics = await abandon(self._look)
        if not self.identity or self._incarnations != _incarnations(status):
            self.identity = await abandon(lambda: Identity.of(self._cell.blocking))
            if status.adapter_incarnation != self._incarnations[1]:  # The log is rt-control's.
                self._event_cursor = 0
            self._incarnations = _incarnations(status)
        self._show(identity := self.identity, status, diagnostics)
        async with asyncio.TaskGroup() as group:
            others = [
                group.create_task(self._follow_events(identity)),
                group.create_task(self._follow_telemetry(identity)),
            ]
            while self.wanted.is_set():
                await asyncio.sleep(FRAME_S)
                status, diagnostics = await abandon(self._look)
                if self._incarnations != _incarnations(status):
                    break
                self._show(identity, status, diagnostics)
            for task in others:
                task.cancel()

    def _look(self) -> tuple[ProcessStatus, Diagnostics]:
        return self._cell.blocking.status(), self._cell.blocking.diagnostics()

    def _show(self, identity: Identity, status: ProcessStatus, diagnostics: Diagnostics) -> None:
        start = self.program.start(identity.described) if self.program else {}
        self.overview = overview(identity, status, diagnostics, start)
        self._unix_offset_s = time.time() - status.time_ns / 1e9
        if status.core.io.cycle != self._cycle:  # rt-control also answers for a core that hangs
            self._cycle, self._seen_s, self._problem = status.core.io.cycle, time.monotonic(), ""

    async def _follow_events(self, identity: Identity) -> None:
        names = [axis.id for axis in identity.described.axes]
        while True:
            if events := await self._cell.events(self._event_cursor):
                self._event_cursor = events[-1].sequence
                self.events.extend(history.entries(events, names, self._unix_offset_s))
            await asyncio.sleep(_SLOW_S)

    async def _follow_telemetry(self, identity: Identity) -> None:
        scale = Axes(identity.described.axes, identity.more.axes).scale
        meter = scope.HealthMeter(identity.described.cycle_ns)
        cursor = 0
        while True:
            await asyncio.sleep(_SLOW_S)
            if not self._wants_scope():
                self.health = None
                continue
            follows = 0 < cursor > self._cycle - _MAX_BACKLOG_CYCLES
            batch = await self._cell.telemetry(cursor if follows else max(0, self._cycle - 1))
            if len(batch.records):
                cursor, signals = batch.last_sequence, Signals.of(batch.records, scale)
                self.traces.extend([scope.traces(signals, follows and not batch.dropped)])
                self.health = meter.add(signals)


def _incarnations(status: ProcessStatus) -> tuple[str, str]:
    return status.daemon_incarnation, status.adapter_incarnation
