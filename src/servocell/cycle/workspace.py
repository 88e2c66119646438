"""The core's private memory: the plans, and the reports from housekeeping to the cycle."""

from enum import IntEnum
from typing import Annotated

from servocell.contract.codes import MAX_AXES, MAX_TRAJECTORY_POINTS, AuditReason, Limit
from servocell.contract.layout import Array, Record, layout
from servocell.cycle.image import Image
from servocell.ipc.messages import Command, Knot
from servocell.ipc.state import PLAN_SLOTS, AlarmVerdict

REPORT_SLOTS = 16


@layout
class Slot(Record):
    """A plan. The values of point p and axis a are at p × axis count + a."""

    knots: Annotated[Array[Knot], MAX_TRAJECTORY_POINTS]
    positions: Annotated[Array[float], MAX_TRAJECTORY_POINTS * MAX_AXES]
    velocities: Annotated[Array[float], MAX_TRAJECTORY_POINTS * MAX_AXES]


@layout
class Verdict(Record):
    """What admission found. For a segment, `point` is its later end."""

    limit: Limit
    point: int
    axis: int
    value: float
    bound: float


class Topic(IntEnum):
    CONNECTION = 1  # value: the id of rt-control's connection, or 0
    VERIFIED = 2  # value: the axes; job: the configuration epoch
    MAPPING_MISMATCH = 3  # axis
    ENCODER_READ = 4  # axis; job: the encoder's epoch; reason, counts, position, started_ns
    HOME_DRIVES = 5  # job, axis, controlword, mode
    HOME_FOUND = 6  # job, axis, offsets, origins
    HOME_ENDED = 7  # job, axis; value: the abort code
    RESTORE = 8  # command, offsets, origins
    PLAN = 9  # command, slot, points, verdict
    ALARM = 10  # axis; job: the alarm's epoch; alarm
    MODE = 11  # axis, mode; job: the configuration epoch


@layout
class Report(Record):
    topic: Topic
    job: int
    axis: int
    value: int
    reason: AuditReason
    alarm: AlarmVerdict
    controlword: int
    mode: int
    counts: int
    position: int
    started_ns: int
    slot: int
    points: int
    verdict: Verdict
    command: Command
    offsets: Annotated[Array[int], MAX_AXES]
    origins: Annotated[Array[int], MAX_AXES]


@layout
class Workspace(Record):
    image: Image
    command: Command  # the private copy of the one in hand
    reports_head: int
    reports: Annotated[Array[Report], REPORT_SLOTS]
    slots: Annotated[Array[Slot], PLAN_SLOTS]
