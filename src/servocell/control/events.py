"""The event log: the newest transitions, each numbered once."""

import asyncio
from collections import deque
from itertools import islice
from typing import Any

from servocell.contract.codes import RECOVERY, Fault
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    EnableEvent,
    EpochEvent,
    Event,
    EventBatch,
    EventsDropped,
    EventType,
    FaultEvent,
    JogEvent,
)
from servocell.control.core import Core
from servocell.ipc.messages import News, Notice

RETAINED_EVENTS = 256
MAX_BATCH_EVENTS = 64

_POWER = {News.ENABLE_CHANGED: EventType.ENABLE_CHANGED, News.ARM_CHANGED: EventType.ARM_CHANGED}
_FAULT = {News.FAULT_LATCHED: EventType.FAULT_LATCHED, News.FAULT_CLEARED: EventType.FAULT_CLEARED}
_JOG = {
    News.JOG_BEGAN: EventType.JOG_BEGIN,
    News.JOG_LIMITED: EventType.JOG_LIMITED,
    News.JOG_EXPIRED: EventType.JOG_EXPIRED,
    News.JOG_RAMPING: EventType.JOG_RAMPING,
    News.JOG_ENDED: EventType.JOG_END,
}


class EventLog:
    def __init__(self, core: Core, incarnation: str) -> None:
        self.incarnation = incarnation
        self.latest = 0
        self.changed = asyncio.Event()
        self._core = core
        self._events: deque[Event] = deque(maxlen=RETAINED_EVENTS)
        core.listeners.append(self._hear)

    def add(self, kind: EventType, time_ns: int = 0, **detail: Any) -> None:
        self.latest += 1
        self._events.append(self._event(self.latest, kind, time_ns or self._core.clock(), detail))
        self.changed.set()
        self.changed.clear()

    def read(self, after: int) -> EventBatch:
        if after > self.latest:
            raise Refusal(Reason.EVENT_CURSOR_AHEAD)
        newest_lost = self.latest - len(self._events)
        events = []
        if after < newest_lost:
            loss = {"events_dropped": EventsDropped(after + 1, newest_lost)}
            time_ns = self._events[0].time_ns
            events.append(self._event(newest_lost, EventType.EVENTS_DROPPED, time_ns, loss))
        first = max(0, after - newest_lost)
        events += islice(self._events, first, first + MAX_BATCH_EVENTS - len(events))
        cursor = events[-1].sequence if events else after
        return EventBatch(events, cursor, self.latest, self.incarnation)

    def since(self, after: int) -> list[Event]:
        """Like `read`, but all of them."""
        events: list[Event] = []
        while after < self.latest:
            events += self.read(after).events
            after = events[-1].sequence
        return events

    def _event(self, sequence: int, kind: EventType, time_ns: int, detail: dict[str, Any]) -> Event:
        return Event(sequence, time_ns, kind, self._core.incarnation, self.incarnation, **detail)

    def _hear(self, notice: Notice) -> None:
        kind, time_ns = notice.kind, notice.time_ns
        if kind in _POWER:
            self.add(_POWER[kind], time_ns, enable=EnableEvent(notice.mask, bool(notice.value)))
        elif kind in _JOG:
            jog = JogEvent(notice.handle, notice.reason, notice.mask, notice.value)
            self.add(_JOG[kind], time_ns, jog=jog)
        elif kind in _FAULT:
            recovery = RECOVERY[Fault(notice.reason)].name.lower()
            self.add(_FAULT[kind], time_ns, fault=FaultEvent(notice.reason, notice.mask, recovery))
        elif kind == News.HOME_EPOCH:
            epoch = EpochEvent(notice.value - 1, notice.value)
            self.add(EventType.HOME_EPOCH_CHANGED, time_ns, epoch=epoch)
