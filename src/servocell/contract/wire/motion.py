"""Trajectories, programs and their handles."""

from enum import StrEnum, auto
from typing import Any

import msgspec

from servocell.contract.wire.base import Int64, Strict, Uint32, Uint64, Wire


class Point(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Time from the start, with one position (and optionally one velocity) for every axis."""

    time_ns: Int64
    position: list[float]
    velocity: list[float] | None = None
    io_mask: Uint32 = 0
    io_values: Uint32 = 0


class Identity(Strict, omit_defaults=False):
    """Names a plan. A Start must repeat it exactly. Replies write an all-zero one as `{}`."""

    plan_id: str = ""
    program_id: str = ""
    program_digest: str = ""
    trajectory_digest: str = ""
    source_digest: str = ""
    normalised_digest: str = ""
    manifest_revision: Uint64 = 0
    plan_revision: Uint64 = 0

    def for_reply(self) -> "Identity":
        return self if any(msgspec.structs.astuple(self)) else NO_IDENTITY


class _BlankIdentity(Identity, omit_defaults=True):
    pass


NO_IDENTITY: Identity = _BlankIdentity()


class HandleState(StrEnum):
    PREPARED = auto()
    STARTED = auto()
    CONSUMED = auto()
    DISCARDED = auto()
    SUPERSEDED = auto()
    RETIRED = auto()


class HandleRecord(Wire):
    """One uploaded plan, and what became of it."""

    handle: Uint64
    state: HandleState
    generation: Uint64
    execution_generation: Uint64
    native_sequence: Uint64
    identity: Identity


class ExecutionState(StrEnum):
    NONE = ""
    PREPARED = auto()
    EXECUTING = auto()
    COMPLETED = auto()
    FAULTED = auto()
    CANCELLED = auto()
    DISCARDED = auto()
    RELEASED = auto()


class Execution(Wire):
    """All handles, the count of Starts, and the life of the newest program."""

    handles: list[HandleRecord]
    generation: Uint64
    state: ExecutionState
    identity: Identity
    segment: int
    native_sequence: Uint64
    error: str = ""


class MotionState(Wire):
    """The running or last motion. Mode: 0 idle, 2 trajectory, 3 jog."""

    mode: Uint32
    state: Uint32
    trajectory_id: Uint64
    point_index: Uint32
    queue_depth: Uint32
    last_event: Uint32
    done: bool
    command_sequence: Uint64
    time_ns: Uint64


class ProcessMarker(Wire):
    """Sets the output named by `action` at one sample of a program."""

    time_ns: Int64
    segment: int
    sample: int
    action: str
    value: bool


class Program(Wire):
    """A prepared .rdt file."""

    process_markers: list[ProcessMarker]
    identity: Identity
    requires_process_io: bool
    segments: int
    samples: int
    normalised_samples: int
    axis_mask: Uint32


class ProgramLimitViolation(Wire):
    """Where a program breaks a position, velocity or acceleration limit."""

    kind: str
    segment: int
    sample: int
    axis: str
    value: float
    limit: float
    unit: str


class ProgramLimitData(Wire):
    """The `data` of a program's limit refusal."""

    limit_violation: ProgramLimitViolation


class PlanCursor(Wire):
    """How far the running plan has come."""

    time_ns: Uint64
    active_handle: Uint64
    sample_index: Uint32
    native_clock_ns: Uint64


class BufferHealth(Wire):
    """The use of the core's plan slots."""

    time_ns: Uint64
    slots_free: Uint32
    staging_in_progress: bool
    ring_drops: Uint64
    native_slot_occupancy: dict[str, Any] | None
