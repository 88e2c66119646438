"""The two kinds of sample, byte for byte. Little-endian."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

from servocell.contract.codes import MAX_AXES
from servocell.teleop.profile import MAX_PATHS
from servocell.teleop.window import Window

PERMIT = struct.Struct("<5Q16s")  # robot, session, epoch, observation, serial, challenge
NO_PERMIT = bytes(PERMIT.size)

_COMMAND = struct.Struct(f"<BB6x5Qq{PERMIT.size}s")
_OBSERVATION = struct.Struct(f"<7Bx16Q{PERMIT.size}s")
_ECHO = struct.Struct("<3Q")
_DOUBLES = [struct.Struct(f"<{count}d") for count in range(2 * MAX_AXES + 1)]


class Kind(IntEnum):
    PROBE = 0
    VELOCITY = 1
    POSITION = 2
    POSITION_AND_VELOCITY = 3
    RENEW = 4
    HALT = 5
    STOP = 6
    RELEASE = 7


VALUES_PER_AXIS = {Kind.VELOCITY: 1, Kind.POSITION: 1, Kind.POSITION_AND_VELOCITY: 2}
"""The kinds that move the robot."""


class Verdict(IntEnum):
    """What became of one copy of a command."""

    ADMITTED = 0
    UNAUTHENTIC = 1
    REPLAYED = 2
    MALFORMED = 3
    NO_AUTHORITY = 4
    WRONG_ROBOT = 5
    WRONG_SESSION = 6
    WRONG_EPOCH = 7
    WRONG_STREAM = 8
    DUPLICATE = 9
    OUT_OF_ORDER = 10
    UNKNOWN_PERMIT = 11
    EXPIRED = 12
    TOO_EARLY = 13


class Ending(IntEnum):
    """Why a link is over. From RELEASED on, so is control of the cell."""

    NONE = 0
    CLOSED = 1
    RELEASED = 2
    LEASE_EXPIRED = 3
    CORE_LOST = 4
    UNAUTHORISED = 5
    CLOCK_UNTRUSTED = 6
    PROCESSING_FAULT = 7


class State(IntFlag):
    ARMED = 1
    MOVING = 2
    STOPPING = 4


class Command(NamedTuple):
    """The fields from `robot` to `sequence` are its identity."""

    kind: Kind
    robot: int
    session: int
    epoch: int
    stream: int
    sequence: int
    timestamp_ns: int = 0
    permit: bytes = NO_PERMIT
    values: Sequence[float] = ()

    @staticmethod
    def max_bytes() -> int | None:
        return _COMMAND.size + _DOUBLES[-1].size

    def write(self, block: memoryview) -> int:
        doubles = _DOUBLES[len(self.values)]
        _COMMAND.pack_into(block, 0, self.kind, len(self.values), *self[1:-1])
        doubles.pack_into(block, _COMMAND.size, *self.values)
        return _COMMAND.size + doubles.size

    @classmethod
    def read(cls, data: memoryview) -> "Command":
        kind, count, *fields = _COMMAND.unpack_from(data)
        values = struct.unpack(f"<{count}d", data[_COMMAND.size :])
        if not all(map(math.isfinite, values)):
            raise ValueError("a value is not finite")
        return cls._make((Kind(kind), *fields, values))


class Echo(NamedTuple):
    """One path as the robot hears it: the newest counter, how long ago, and how many in all."""

    counter: int
    held_ns: int
    received: int


class Observation(NamedTuple):
    ending: Ending
    state: State
    interruption: int  # the Cause that ended the last stream; NONE for a Halt
    rejection: Verdict  # of the command `rejected`
    refusal: int  # the core's JogReason for the command `refused`
    number: int
    time_ns: int
    epoch: int
    stream: int
    lease_deadline_ns: int
    renewed: int
    halted: int
    stopped: int
    rejected: int
    refused: int
    received: Window
    admitted: Window
    applied: Window
    permit: bytes
    position: Sequence[float]
    target: Sequence[float]
    echoes: Sequence[Echo]

    @staticmethod
    def max_bytes() -> int | None:
        return _OBSERVATION.size + _DOUBLES[-1].size + (MAX_PATHS + 1) * _ECHO.size

    def write(self, block: memoryview) -> int:
        counts = len(self.position), len(self.echoes)
        stages = self.received, self.admitted, self.applied
        windows = (word for stage in stages for word in (stage.newest, stage.bits))
        _OBSERVATION.pack_into(block, 0, *counts, *self[:15], *windows, self.permit)
        doubles = _DOUBLES[2 * len(self.position)]
        doubles.pack_into(block, _OBSERVATION.size, *self.position, *self.target)
        size = _OBSERVATION.size + doubles.size
        for echo in self.echoes:
            _ECHO.pack_into(block, size, *echo)
            size += _ECHO.size
        return size

    @classmethod
    def read(cls, data: memoryview) -> "Observation":
        axes, paths, ending, state, cause, rejection, *fields = _OBSERVATION.unpack_from(data)
        pose = struct.unpack_from(f"<{2 * axes}d", data, _OBSERVATION.size)
        table = data[_OBSERVATION.size + 16 * axes :]
        if len(table) != paths * _ECHO.size:
            raise ValueError("the table of paths has the wrong size")
        codes = Ending(ending), State(state), cause, Verdict(rejection)
        stages = map(Window, fields[11:17:2], fields[12:17:2])
        echoes = list(map(Echo._make, _ECHO.iter_unpack(table)))
        return cls._make(
            (*codes, *fields[:11], *stages, fields[17], pose[:axes], pose[axes:], echoes)
        )


class Rejected(Exception):
    """A datagram that holds no sample."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict
