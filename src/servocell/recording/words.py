"""Events and incidents as short phrases, for people."""

from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from servocell.contract.codes import Fault
from servocell.contract.wire import Event, EventType, Incident
from servocell.recording.content import Head

_PHRASES = {
    EventType.GRANT_ACQUIRED: "control was taken",
    EventType.GRANT_RELEASED: "control was given back",
    EventType.GRANT_EXPIRED: "the lease ended",
    EventType.GRANT_REVOKED: "all commands were cancelled",
    EventType.JOG_BEGIN: "a jog began",
    EventType.JOG_END: "the jog ended",
    EventType.JOG_EXPIRED: "the jog's input ran out",
    EventType.JOG_RAMPING: "the jog began to stop",
    EventType.JOG_LIMITED: "the jog was slowed for a limit",
    EventType.HOME_EPOCH_CHANGED: "Home changed",
    EventType.DAEMON_INCARNATION_CHANGED: "rt-core started",
    EventType.ADAPTER_INCARNATION_CHANGED: "rt-control started",
    EventType.EVENTS_DROPPED: "some events are missing here",
    EventType.PUBLISHER_OVERFLOW: "some events are missing here",
}


class Kind(StrEnum):
    INCIDENT = auto()
    MARK = auto()
    EVENT = auto()


class Note(NamedTuple):
    time_ns: int
    kind: Kind
    text: str


def notes(head: Head, events: Iterable[Event], incidents: Iterable[Incident]) -> list[Note]:
    """In order of time, and without the routine: renewals, and the bookkeeping of handles."""
    found = [Note(one.time_ns, Kind.INCIDENT, f"{one.what} [{one.name}]") for one in incidents]
    for event in events:
        if event.mark:
            found.append(Note(event.time_ns, Kind.MARK, event.mark.label))
        elif text := phrase(head.names, event):
            found.append(Note(event.time_ns, Kind.EVENT, text))
    return sorted(found, key=lambda note: note.time_ns)


def axis_names(names: Sequence[str], mask: int) -> str:
    chosen = [name for index, name in enumerate(names) if mask >> index & 1]
    return "all axes" if len(chosen) == len(names) > 1 else ", ".join(chosen)


def phrase(names: Sequence[str], event: Event) -> str:
    """Empty for the routine, and for marks and faults, which have more to say."""
    if event.enable and event.type == EventType.ARM_CHANGED:
        return "armed" if event.enable.armed else "disarmed"
    if event.enable:
        mask = event.enable.enabled_mask
        return f"enabled {axis_names(names, mask)}" if mask else "disabled all axes"
    if event.execution:
        return f"trajectory {event.execution.handle} {event.type.removeprefix('execution_')}"
    if event.fault and event.type == EventType.FAULT_CLEARED:
        return f"{Fault(event.fault.bit).name.lower()} was reset"
    return _PHRASES.get(event.type, "")
