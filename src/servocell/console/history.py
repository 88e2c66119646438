"""The event log in words."""

import msgspec

from servocell.contract.codes import Fault
from servocell.contract.wire import Description, Event, EventType

_ROUTINE = EventType.GRANT_RENEWED, EventType.HANDLE_TRANSITION, EventType.JOG_RAMPING
_GRAVE = EventType.FAULT_LATCHED, EventType.EXECUTION_FAULTED, EventType.GRANT_EXPIRED
_WORDS = {
    EventType.GRANT_ACQUIRED: "Control taken",
    EventType.GRANT_RELEASED: "Control given back",
    EventType.GRANT_EXPIRED: "Control ran out",
    EventType.GRANT_REVOKED: "Stop",
    EventType.EXECUTION_STARTED: "Move started",
    EventType.EXECUTION_COMPLETED: "Move completed",
    EventType.EXECUTION_FAULTED: "Move ended by a fault",
    EventType.EXECUTION_ABORTED: "Move cut short",
    EventType.JOG_BEGIN: "Jog began",
    EventType.JOG_END: "Jog ended",
    EventType.JOG_EXPIRED: "Jog input ran out",
    EventType.JOG_LIMITED: "Jog slowed for a limit",
    EventType.HOME_EPOCH_CHANGED: "Home changed",
    EventType.DAEMON_INCARNATION_CHANGED: "rt-core started",
    EventType.ADAPTER_INCARNATION_CHANGED: "rt-control started",
    EventType.PUBLISHER_OVERFLOW: "Some events were lost",
    EventType.EVENTS_DROPPED: "Earlier events are no longer kept",
}


class Entry(msgspec.Struct):
    unix_s: float
    text: str
    grave: bool


def entries(events: list[Event], described: Description, unix_offset_s: float) -> list[Entry]:
    return [
        Entry(event.time_ns / 1e9 + unix_offset_s, _text(event, described), event.type in _GRAVE)
        for event in events
        if event.type not in _ROUTINE
    ]


def _text(event: Event, described: Description) -> str:
    def named(mask: int) -> str:
        names = [axis.id for axis in described.axes if mask >> axis.index & 1]
        return "all axes" if len(names) == len(described.axes) > 1 else ", ".join(names)

    if event.mark:
        return f"Mark: {event.mark.label}"
    if fault := event.fault:
        what = "Fault" if event.type == EventType.FAULT_LATCHED else "Cleared"
        name = Fault(fault.bit).name.lower().replace("_", " ")
        return f"{what}: {name}" + (f" on {named(fault.axis_mask)}" if fault.axis_mask else "")
    if power := event.enable:
        if event.type == EventType.ARM_CHANGED:
            return "Armed" if power.armed else "Disarmed"
        return f"Enabled {named(power.enabled_mask)}" if power.enabled_mask else "Drives disabled"
    return _WORDS.get(event.type, event.type.value)
