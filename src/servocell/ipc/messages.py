"""The fixed-size messages between rt-control and the cycle, and the rings that carry them."""

from enum import IntEnum
from typing import Annotated

from servocell.contract.codes import MAX_AXES, Gate, Op, Result
from servocell.contract.layout import I32, U8, U64, Array, Record, layout

COMMAND_SLOTS = 64
NOTICE_SLOTS = 512
HEARTBEAT_TIMEOUT_NS = 250_000_000


@layout
class Command(Record):
    """A request to the cycle. Every one carries the grant: its generation and capability.

    | Operation                     | Further fields                                        |
    |-------------------------------|-------------------------------------------------------|
    | ACQUIRE                       | mask (all axes), deadline_ns                          |
    | RENEW                         | deadline_ns                                           |
    | AXIS_ENABLE, NATIVE_HOME      | mask                                                  |
    | FAULT_RESET                   | mask                                                  |
    | TRAJECTORY_COMMIT             | mask, handle                                          |
    | TRAJECTORY_START, _DISCARD    | handle                                                |
    | BEGIN_JOG                     | mask, origin_ns, deadline_ns                          |
    | BEGIN_COMMISSIONING_JOG       | the same, and its RESULT is like that of BEGIN_JOG    |
    | BEGIN_STREAM                  | likewise                                              |
    | END_JOG                       | handle (the jog generation)                           |
    | JOG                           | mask, velocity, deadline_ns                           |
    | SET_OUTPUTS                   | mask and values, by place in the list of outputs      |
    | SET_SPEED                     | speed                                                 |
    | jog input (no operation)      | as BEGIN_JOG, with handle, source_sequence, velocity  |
    | stream input                  | the same, with position                               |

    In SET_OUTPUTS, a bit in `values` but not in `mask` keeps that output on if it still is.
    The link fills in the first four. Times are int64: the sender saturates larger ones.
    """

    sequence: int
    issued_ns: int
    connection_id: int
    generation: int
    operation: Op
    grant_generation: int
    capability: Annotated[Array[int], 2]  # the first 16 bytes of SHA-256(session)
    mask: int
    values: int
    speed: float
    handle: int
    origin_ns: int
    deadline_ns: int
    source_sequence: U64
    velocity: Annotated[Array[float], MAX_AXES]
    position: Annotated[Array[float], MAX_AXES]


@layout
class CommandRing(Record):
    head: int
    entries: Annotated[Array[Command], COMMAND_SLOTS]


@layout
class Inbox(Record):
    """The only memory that rt-control writes."""

    heartbeat_ns: int
    stop_id: int  # Stop passes every queued command: any change here is one
    commands: CommandRing
    jog: CommandRing  # the cycle takes only the newest


@layout
class Knot(Record):
    """One point of a plan, apart from its positions and velocities."""

    time_ns: int
    next_marker: I32  # the first point from here on with a marker; the core works it out
    has_velocity: U8
    io_mask: U8
    io_values: U8


class News(IntEnum):
    """What a notice reports, and in which of its fields."""

    RESULT = 1  # of the command with this sequence; see Notice
    STOPPED = 2  # value: the stop id
    GRANT_ENDED = 3  # handle: the grant generation; reason: Cause
    FENCED = 4  # reason: Cause; axis. The generation has moved on
    ENABLE_CHANGED = 5  # mask: enabled axes; value: armed
    ARM_CHANGED = 6  # the same
    PLAN_RETIRED = 7  # handle: a prepared plan that can no longer start
    PLAN_ENDED = 8  # handle; sequence: of its Start; reason: MotionPhase; value: fault bits
    JOG_BEGAN = 9  # handle: the jog generation; reason: JogReason; mask; value: scale in ppm
    JOG_LIMITED = 10  # the same, as are the next three
    JOG_EXPIRED = 11
    JOG_RAMPING = 12
    JOG_ENDED = 13
    FAULT_LATCHED = 14  # reason: Fault; mask
    FAULT_CLEARED = 15  # the same
    HOME_EPOCH = 16  # value: the new epoch, one above the last
    HOME_ENDED = 17  # sequence: of the request; reason: 0 or the abort code; axis


@layout
class Notice(Record):
    """One transition, written by the cycle where it happens.

    In a RESULT, `reason` is a GrantReason for ACQUIRE and RENEW, a JogReason for BEGIN_JOG and
    END_JOG, and otherwise a CommandReason. `gate` and `axis` (−1 for none) say what failed.
    """

    kind: News
    time_ns: int
    generation: int
    sequence: int
    operation: Op
    result: Result
    reason: int
    gate: Gate
    axis: int
    mask: int
    handle: int
    value: int


@layout
class NoticeRing(Record):
    written: int
    head: int  # catches up once the cycle's frame is sent, so a Stop is acknowledged only then
    entries: Annotated[Array[Notice], NOTICE_SLOTS]
