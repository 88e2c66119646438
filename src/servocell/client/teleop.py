"""Teleoperation: each command goes out once on every path, with the robot's own permit."""

from collections.abc import Sequence

import numpy as np

from servocell.client.axes import PerAxis, Selection, Vector
from servocell.client.closing import Closing
from servocell.client.errors import Error, Interrupted, Refused
from servocell.client.jog import parse_velocity
from servocell.client.link import now_ns
from servocell.client.sealed_link import SealedLink
from servocell.client.session import HALTED, Session
from servocell.client.stream import check_inside, check_near, clamped, parse_target
from servocell.contract import explain
from servocell.contract.codes import Cause, JogReason
from servocell.teleop.samples import Kind, Observation, State, Verdict
from servocell.teleop.sender import Counts, PathReport, Stage

# The core's other refusals come of a command's timing, which is no fault of the caller's.
_CALLERS_FAULT = {
    JogReason.MODE_CONFLICT,
    JogReason.NOT_READY,
    JogReason.INVALID_VECTOR,
    JogReason.OUTSIDE_LIMITS_OUTWARD,
}


class Teleop(Closing):
    """Made by `robot.teleop`. Send from one thread; any may read. Sending never waits.

    A command lasts until its permit ends, at most `lifetime` seconds; then the robot slows to a
    stop, and fresh commands start it again. After a Halt, a Stop or a loss of power, sending raises
    Interrupted until `resume`. If the core refuses a command, a later call raises that instead of
    sending.
    """

    def __init__(
        self,
        session: Session,
        axes: Selection,
        paths: Sequence[str | None] | None,
        shared_memory: bool,
        timestamps: bool,
    ) -> None:
        self._session, self._lease = session, session.lease
        self._halts = session.halts
        powered = session.glance().core.axis_enable_mask if axes is None else 0
        self._mask = powered or session.axes.mask(axes)
        self._others = session.axes.indices(~self._mask)
        self._link = SealedLink(session, self._mask, paths, shared_memory, timestamps)
        self._sender = self._link.sender
        self._answered = 0  # Refusals up to this sequence have been raised.
        self._told_stream = 0  # the latest whose beginning has been raised as Interrupted
        self._kind = Kind.VELOCITY  # of the last command
        self._target = np.zeros(len(session.axes))  # the last one sent
        self._before_targets = 0  # the sequence that came before the present run of them
        self._closed = False

    @property
    def lifetime(self) -> float:
        """Seconds that a permit lasts. The cell sets it."""
        return self._link.lifetime_s

    @property
    def position(self) -> Vector:
        """Where each axis was measured to be, in the newest observation."""
        return np.array(self._pose().position)

    @property
    def target(self) -> Vector:
        """Where each axis was told to be, in the newest observation."""
        return np.array(self._pose().target)

    @property
    def silence(self) -> float:
        """Seconds since the newest observation came."""
        return (now_ns() - self._sender.observed_ns) / 1e9

    @property
    def paths(self) -> list[PathReport]:
        """Each path's loss and delay."""
        with self._link.changed:
            return self._sender.reports()

    @property
    def counts(self) -> Counts:
        """How many commands were sent, and are known to be received, admitted and applied."""
        with self._link.changed:
            return self._sender.counts

    def stage(self, sequence: int) -> Stage:
        """How far a recent command is known to have got."""
        with self._link.changed:
            return self._sender.stage(sequence)

    def set_velocity(self, velocity: PerAxis) -> int:
        """Move at `velocity` (rad/s or m/s; zero for axes left out). Returns the sequence."""
        vector = parse_velocity(self._session.axes, self._others, velocity, "link")
        self._before_targets = self._send(Kind.VELOCITY, vector.tolist())
        return self._before_targets

    def set_position(self, position: PerAxis, velocity: PerAxis | None = None) -> int:
        """Head for `position` (rad or m); axes left out keep their target. Returns the sequence.

        With `velocity`, the target moves on at that rate from its arrival. One outside the travel
        is refused as `outside_limits`. The first, and the first after a lapse, must be near the
        held pose, or a later call raises `start_discontinuity`.
        """
        axes, seen = self._session.axes, self._pose()
        held = np.array(seen.target)
        target, given, rates = parse_target(axes, self._mask, held, position, velocity)
        check_inside(axes, target, given)
        following = seen.applied.newest > self._before_targets
        if given != self._mask:
            target = axes.holding(target, given, self._target if following else clamped(axes, held))
        if velocity is None:
            sequence = self._send(Kind.POSITION, target.tolist())
        else:
            sequence = self._send(Kind.POSITION_AND_VELOCITY, target.tolist() + rates.tolist())
        self._target = target
        return sequence

    def confirm(self) -> bool:
        """Wait to hear whether the last command was applied. A refusal is raised."""
        link, sequence = self._link, self._sender.sequence

        def judged() -> bool:
            seen = link.observation
            turned_down = max(seen.refused, seen.rejected) >= sequence
            return turned_down or self.stage(sequence) == Stage.APPLIED

        if not sequence:
            return False
        with self._session.halting_on_interrupt():
            link.wait(judged, 2 * self.lifetime)
        with link.changed:
            self._check()
        return self.stage(sequence) == Stage.APPLIED

    def resume(self) -> None:
        """Let commands move the robot again after an interruption. It takes a round trip."""
        self._require_open()
        halts = self._session.halts
        self._link.catch_up()
        with self._link.changed:
            self._sender.resume()
            self._halts = halts
            self._answered = self._before_targets = self._sender.sequence

    def close(self) -> None:
        """Halt, wait for standstill and close the link. Raises an unreported loss of power."""
        link, was_closed = self._link, self._closed
        self._closed = True
        if was_closed or not link.open:
            return
        seen = link.observation
        unreported = seen.stream not in (self._sender.stream, self._told_stream)
        try:
            if self._sender.sequence:
                self._session.halt()
                self._session.come_to_rest()
        finally:
            link.close()
        if unreported and seen.interruption not in (Cause.NONE, Cause.STOP):
            raise _interruption(seen)

    def _send(self, kind: Kind, values: list[float]) -> int:
        with self._link.changed:
            self._check()
            self._kind = kind
            return self._sender.send(kind, values)

    def _check(self) -> None:
        self._require_open()
        seen, sender = self._link.observation, self._sender
        if seen.stream != sender.stream:
            self._told_stream = seen.stream
            raise _interruption(seen)
        self._session.check_not_halted(self._halts)
        if refusal := self._refusal(seen):
            axes = self._session.axes
            if self._kind == Kind.VELOCITY:  # The one before must not go on in its place.
                sender.send(Kind.VELOCITY, [0.0] * len(axes))
            self._answered = self._before_targets = sender.sequence
            too_far = seen.refusal == JogReason.NOT_READY and State.ARMED in seen.state
            if too_far and self._kind != Kind.VELOCITY:
                check_near(axes, self._target, self._mask, np.array(seen.target))
            raise refusal

    def _refusal(self, seen: Observation) -> Refused | None:
        if seen.rejected > self._answered and seen.rejection == Verdict.TOO_EARLY:
            return Refused("too_early", "This machine's clock is too far ahead of the cell's.")
        if seen.refused <= self._answered or seen.refusal not in _CALLERS_FAULT:
            return None
        reason = JogReason(seen.refusal)
        return Refused(reason.name.lower(), explain.jog(reason))

    def _require_open(self) -> None:
        self._lease.check()
        if self._closed:
            raise ValueError("This link is closed. Open another with robot.teleop().")
        if not self._link.open:
            raise Interrupted("link_closed", "the cell has closed this link, or opened another")

    def _pose(self) -> Observation:
        seen = self._link.observation
        if seen.ending:  # Its last observation has no pose.
            self._link.wait_for_end()
        self._require_open()
        return seen


def _interruption(seen: Observation) -> Error:
    cause = Cause(seen.interruption)
    if cause == Cause.NONE:
        return Interrupted("halt", HALTED)
    return Interrupted(cause.name.lower(), explain.cause(cause))
