"""The event log: one record for each transition."""

from enum import StrEnum, auto

import msgspec

from servocell.contract.wire.base import Uint32, Uint64, Wire
from servocell.contract.wire.motion import Identity
from servocell.contract.wire.recovery import FaultRecovery


class EventType(StrEnum):
    GRANT_ACQUIRED = auto()
    GRANT_RENEWED = auto()
    GRANT_RELEASED = auto()
    GRANT_EXPIRED = auto()
    GRANT_REVOKED = auto()
    ENABLE_CHANGED = auto()
    ARM_CHANGED = auto()
    HANDLE_TRANSITION = auto()
    EXECUTION_STARTED = auto()
    EXECUTION_COMPLETED = auto()
    EXECUTION_FAULTED = auto()
    EXECUTION_ABORTED = auto()
    JOG_BEGIN = auto()
    JOG_END = auto()
    JOG_EXPIRED = auto()
    JOG_RAMPING = auto()
    JOG_LIMITED = auto()
    FAULT_LATCHED = auto()
    FAULT_CLEARED = auto()
    HOME_EPOCH_CHANGED = auto()
    DAEMON_INCARNATION_CHANGED = auto()
    ADAPTER_INCARNATION_CHANGED = auto()
    PUBLISHER_OVERFLOW = auto()
    EVENTS_DROPPED = auto()
    TELEMETRY_MARK = auto()


class GrantEvent(Wire):
    """Comes with the `grant_*` events."""

    generation: Uint64
    stopping: bool


class HandleTransitionEvent(Wire):
    """A handle changed state. `from` is empty for a new one."""

    handle: Uint64
    from_: str = msgspec.field(name="from")
    to: str
    execution_generation: Uint64
    native_sequence: Uint64
    identity: Identity | None = None
    generation: Uint64 = 0


class ExecutionEvent(Wire):
    """Comes with the `execution_*` events. `generation` counts Starts."""

    handle: Uint64
    generation: Uint64
    native_sequence: Uint64
    fault_bits: Uint32
    recovery: list[FaultRecovery]
    identity: Identity | None = None


class JogEvent(Wire):
    """Comes with the `jog_*` events."""

    generation: Uint64
    reason: Uint32
    axis_mask: Uint32
    velocity_scale_ppm: Uint32


class FaultEvent(Wire):
    """A fault bit was latched or cleared."""

    bit: Uint32
    axis_mask: Uint32
    recovery_class: str


class EnableEvent(Wire):
    """Enable and Arm, after either changed."""

    enabled_mask: Uint32
    armed: bool


class EpochEvent(Wire):
    """The Home epoch moved on."""

    previous: Uint64
    current: Uint64


class IncarnationEvent(Wire):
    """A daemon started. `previous` is empty where none is known."""

    previous: str
    current: str


class PublisherOverflowEvent(Wire):
    """Transitions in the core were lost before rt-control could read them."""

    previous_drops: Uint64
    total_drops: Uint64


class EventsDropped(Wire):
    """The events, both ends included, that left the log before this reader came for them."""

    first_lost_sequence: Uint64
    last_lost_sequence: Uint64


class TelemetryMarkEvent(Wire):
    """An accepted `mark_telemetry`."""

    label: str
    native_sequence: Uint64
    generation: Uint64


class Event(Wire):
    """One transition. Its `type` decides which one of the optional fields is present."""

    sequence: Uint64
    time_ns: Uint64
    type: EventType
    daemon_incarnation: str
    adapter_incarnation: str
    grant: GrantEvent | None = None
    handle: HandleTransitionEvent | None = None
    execution: ExecutionEvent | None = None
    jog: JogEvent | None = None
    fault: FaultEvent | None = None
    enable: EnableEvent | None = None
    epoch: EpochEvent | None = None
    incarnation: IncarnationEvent | None = None
    overflow: PublisherOverflowEvent | None = None
    events_dropped: EventsDropped | None = None
    mark: TelemetryMarkEvent | None = None


class EventBatch(Wire):
    """Up to 64 events. Pass `next_sequence` as `after` to go on."""

    events: list[Event]
    next_sequence: Uint64
    latest_sequence: Uint64
    adapter_incarnation: str
