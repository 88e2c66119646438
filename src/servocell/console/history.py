"""The event log in words."""

from collections.abc import Sequence

import msgspec

from servocell.contract.codes import Fault
from servocell.contract.wire import Event, EventType
from servocell.recording.words import axis_names, phrase

_GRAVE = EventType.FAULT_LATCHED, EventType.EXECUTION_FAULTED, EventType.GRANT_EXPIRED


class Entry(msgspec.Struct):
    unix_s: float
    text: str
    grave: bool


def entries(events: list[Event], names: Sequence[str], unix_offset_s: float) -> list[Entry]:
    return [
        Entry(event.time_ns / 1e9 + unix_offset_s, text, event.type in _GRAVE)
        for event in events
        if event.type != EventType.JOG_RAMPING and (text := _text(event, names))
    ]


def _text(event: Event, names: Sequence[str]) -> str:
    if event.mark:
        return f"mark: {event.mark.label}"
    if (fault := event.fault) and event.type == EventType.FAULT_LATCHED:
        where = f" on {axis_names(names, fault.axis_mask)}" if fault.axis_mask else ""
        return f"fault: {Fault(fault.bit).name.lower()}{where}"
    return phrase(names, event)
