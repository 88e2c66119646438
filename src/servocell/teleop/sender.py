"""The operator's end of a link. It has no thread: its owner calls `worker.turn` and `tick`."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from servocell.contract.wire.teleop import TeleopLink
from servocell.teleop.endpoints import Factory
from servocell.teleop.paths import MEMORY_SCHEME, Path, Slot
from servocell.teleop.profile import Profile, Timing, slots_for
from servocell.teleop.samples import (
    NO_PERMIT,
    Command,
    Echo,
    Ending,
    Kind,
    Observation,
    Rejected,
    State,
)
from servocell.teleop.window import Window
from servocell.teleop.worker import Worker

REMEMBERED_COMMANDS = 4096

_REMEMBERED_DATAGRAMS = 4096
_LOSS_SPAN = 500  # observations
_TRIP_SPAN = 15
_PROBE_REFRESHES = 2


class Stage(IntEnum):
    """How far a command is known to have got."""

    SENT = 0
    RECEIVED = 1  # A copy reached the robot.
    ADMITTED = 2  # It was authorised, in order and fresh.
    APPLIED = 3  # A cycle of the core made it the input.


class Counts(NamedTuple):
    sent: int
    received: int
    admitted: int
    applied: int


class PathReport(NamedTuple):
    """`round_trip` is in seconds, and None until it is known. Losses are recent shares.

    A path is `alive` if it has carried datagrams both ways within the last two lifetimes.
    """

    address: str
    alive: bool
    round_trip: float | None
    command_loss: float
    observation_loss: float


class _Meter:
    """One path's loss and delay, from the counters of its datagrams."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.trips_ns: deque[int] = deque(maxlen=_TRIP_SPAN)
        self.answered_ns = -math.inf
        self.sent_ns = [0] * _REMEMBERED_DATAGRAMS
        self.totals = deque([(0, 0, 0, 0)], maxlen=_LOSS_SPAN)

    def time(self, echo: Echo, counter: int, now_ns: int) -> None:
        if echo.counter and 0 <= counter - echo.counter < _REMEMBERED_DATAGRAMS:
            sent_ns = self.sent_ns[echo.counter % _REMEMBERED_DATAGRAMS]
            self.trips_ns.append(max(0, now_ns - sent_ns - echo.held_ns))
            self.answered_ns = now_ns - echo.held_ns

    def report(self, address: str, alive_since_ns: int) -> PathReport:
        trips = sorted(self.trips_ns)
        trip = trips[len(trips) // 2] / 1e9 if trips else None
        if self.answered_ns < alive_since_ns:
            return PathReport(address, False, trip, 1.0, 1.0)
        up, arrived, down, opened = (
            b - a for a, b in zip(self.totals[0], self.totals[-1], strict=True)
        )
        return PathReport(address, True, trip, _loss(up, arrived), _loss(down, opened))


def _loss(sent: int, arrived: int) -> float:
    return max(0.0, 1 - arrived / sent) if sent else 0.0


class Sender:
    """`paths` are by their place in `link.paths`, and stay the caller's to close."""

    def __init__(
        self,
        link: TeleopLink,
        paths: Mapping[int, Path],
        clock: Callable[[], int],
        wall: Callable[[], int] = time.time_ns,
    ) -> None:
        self.link = link
        self.observation: Observation | None = None
        self.observed_ns = 0  # when it came
        self.epoch, self.stream = link.epoch, link.stream
        self.sequence = 0
        self._orders: dict[Kind, int] = {}  # that are not yet known to be carried out
        self.fault: Exception | None = None
        self._clock = clock
        self._wall = wall
        self._permit = NO_PERMIT
        self._order_number = 0
        self._written_ns = -math.inf
        self._stages = bytearray(REMEMBERED_COMMANDS)
        self._reached = [0] * len(Stage)
        self._meters = {path: _Meter(index) for index, path in paths.items()}

        lifetime_ns, refresh_ns = link.lifetime_ns, link.refresh_ns
        slots = slots_for(lifetime_ns, refresh_ns)
        timing = Timing(lifetime_ns, link.observation_age_ns, refresh_ns, slots)
        offered = sum(not one.address.startswith(MEMORY_SCHEME) for one in link.paths)
        profile = Profile(timing, offered, serializing=1)
        factory, keys = Factory(profile), {path: link.paths[i] for i, path in paths.items()}
        self._writer = factory.writer(
            Command, link.id, {path: bytes.fromhex(one.command_key) for path, one in keys.items()}
        )
        self._reader = factory.reader(
            Observation,
            link.id,
            {path: bytes.fromhex(one.observation_key) for path, one in keys.items()},
        )
        self.worker = Worker(profile, list(keys), None, self._take, self._stopped)

    @property
    def counts(self) -> Counts:
        return Counts(self.sequence, *self._reached[Stage.RECEIVED :])

    def stage(self, sequence: int) -> Stage:
        if not max(0, self.sequence - REMEMBERED_COMMANDS) < sequence <= self.sequence:
            raise ValueError(
                f"Command {sequence} is not one of the last {REMEMBERED_COMMANDS} that were sent."
            )
        return Stage(self._stages[sequence % REMEMBERED_COMMANDS])

    def reports(self) -> list[PathReport]:
        since_ns = self._clock() - 2 * self.link.lifetime_ns
        return [meter.report(path.name, since_ns) for path, meter in self._meters.items()]

    def send(self, kind: Kind, values: Sequence[float]) -> int:
        """One copy on each path, and never again. Returns its sequence."""
        self.sequence += 1
        self._stages[self.sequence % REMEMBERED_COMMANDS] = Stage.SENT
        self._write(kind, self.epoch, self.sequence, values)
        return self.sequence

    def order(self, kind: Kind) -> int:
        """Renew, Halt, Stop or Release, which `tick` repeats until it is done. Gives its number."""
        self._orders[kind] = self._order_number = number = self._order_number + 1
        self._write(kind, self._newest_epoch(), number)
        return number

    def is_done(self, kind: Kind, number: int) -> bool:
        if not (seen := self.observation):
            return False
        if kind != Kind.RENEW and seen.ending >= Ending.RELEASED:
            return State.STOPPING not in seen.state
        done = {Kind.RENEW: seen.renewed, Kind.HALT: seen.halted, Kind.STOP: seen.stopped}
        return done.get(kind, 0) >= number

    def withdraw(self, kind: Kind, number: int) -> None:
        if self._orders.get(kind) == number:
            del self._orders[kind]

    def resume(self) -> None:
        """Go on in the stream that the robot has begun since it was interrupted."""
        if self.observation:
            self.epoch, self.stream = self.observation.epoch, self.observation.stream

    def tick(self) -> None:
        """Call it once in each refresh."""
        for kind, number in tuple(self._orders.items()):
            self._write(kind, self._newest_epoch(), number)
        if self._clock() - self._written_ns >= _PROBE_REFRESHES * self.link.refresh_ns:
            self._write(Kind.PROBE, self.epoch, 0)

    def _newest_epoch(self) -> int:
        return self.observation.epoch if self.observation else self.epoch

    def _write(self, kind: Kind, epoch: int, sequence: int, values: Sequence[float] = ()) -> None:
        link = self.link
        identity = link.robot, link.session, epoch, self.stream, sequence
        timestamp_ns = self._wall() if link.timestamps else 0
        self._written_ns = now_ns = self._clock()
        self._writer.write(Command(kind, *identity, timestamp_ns, self._permit, values))
        for path, sealer in self._writer.sealers.items():
            self._meters[path].sent_ns[sealer.counter % _REMEMBERED_DATAGRAMS] = now_ns

    def _take(self, path: Path, slot: Slot) -> None:
        try:
            seen, _ = self._reader.read(path, slot)
        except Rejected:
            return
        now_ns, meter, last = self._clock(), self._meters[path], self.observation
        meter.time(seen.echoes[meter.index], self._writer.sealers[path].counter, now_ns)
        if last and seen.number <= last.number:
            return
        self.observation, self.observed_ns = seen, now_ns
        if seen.permit != NO_PERMIT:
            self._permit = seen.permit
        self._note_stages(seen, last)
        for kind, number in tuple(self._orders.items()):
            if self.is_done(kind, number):
                self.withdraw(kind, number)
        for each, meter in self._meters.items():
            echo, opener = seen.echoes[meter.index], self._reader.openers[each]
            meter.totals.append((echo.counter, echo.received, opener.seen.newest, opener.opened))

    def _note_stages(self, seen: Observation, last: Observation | None) -> None:
        before = (last.received, last.admitted, last.applied) if last else (Window(),) * 3
        now = seen.received, seen.admitted, seen.applied
        for stage, window, earlier in zip(list(Stage)[1:], now, before, strict=True):
            for sequence in window.beyond(earlier):
                self._reached[stage] += 1
                if sequence > self.sequence - REMEMBERED_COMMANDS:
                    self._stages[sequence % REMEMBERED_COMMANDS] = stage

    def _stopped(self, fault: Exception | None) -> None:
        self.fault = fault
