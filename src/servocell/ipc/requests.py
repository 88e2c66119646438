"""MessagePack on the core's socket: its greeting, and requests too slow for the cycle."""

from typing import Annotated, Literal

import msgspec

from servocell.contract.codes import MAX_AXES, MAX_TRAJECTORY_POINTS, Limit
from servocell.contract.injection import Injection

MAX_MESSAGE_BYTES = 1 << 16
Backend = Literal["simulation", "live", "ipc-only"]


class Host(msgspec.Struct):
    """Where the core's threads run."""

    rt_cpu: int
    housekeeping_cpus: str
    affinity_applied: dict[str, bool]
    realtime_priority: bool
    spin_ns: int


class Hello(msgspec.Struct):
    """Comes with five descriptors: machine JSON, state, inbox, telemetry ring and doorbell."""

    build: str
    backend: Backend
    incarnation: str
    connection_id: int
    host: Host


class Prepare(msgspec.Struct, tag=True):
    """Check the plan in the file that comes with this, and commit it.

    A trajectory always reaches the cycle, whose RESULT accepts or refuses it. A program that
    breaks a limit does not, so that the prepared one stays.
    """

    command: bytes
    points: Annotated[int, msgspec.Meta(ge=2, le=MAX_TRAJECTORY_POINTS)]
    # A program's own speed limit for each axis; its presence selects the rules for programs.
    program_velocity: Annotated[list[float], msgspec.Meta(max_length=MAX_AXES)] | None = None
    check_only: bool = False


class Restore(msgspec.Struct, tag=True):
    """Check the anchors of the axes in the command's mask, and have the cycle adopt them."""

    command: bytes
    pair_id: str
    pair_revision: int


class Inject(msgspec.Struct, tag=True):
    injection: Injection


Request = Prepare | Restore | Inject


class Violation(msgspec.Struct):
    """The first limit that a plan breaks. For a segment, `point` is its later end."""

    limit: Limit
    point: int
    axis: int  # −1 where no one axis is at fault
    value: float
    bound: float


class Reply(msgspec.Struct):
    """Requests are answered one at a time, in order."""

    forwarded: bool = False  # the command went on to the cycle, which will give a RESULT
    violation: Violation | None = None
    refusal: str = ""  # a public reason label
    explanation: str = ""
    axis: int = -1
    changed_field: str = ""  # of the coordinate identity, for anchor_identity_mismatch
