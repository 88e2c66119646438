"""Teleoperation: each command goes out once on every path, with the robot's own permit."""

from collections.abc import Sequence

import numpy as np

from servocell.client.axes import PerAxis, Selection, Vector
from servocell.client.closing import Closing
from servocell.client.errors import Error, Interrupted, Refused
from servocell.client.link import now_ns
from servocell.client.sealed_link import SealedLink
from servocell.client.session import HALTED, Session
from servocell.contract import explain
from servocell.contract.codes import Cause, JogReason
from servocell.teleop.samples import Kind, Observation, Verdict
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
        self._kind = Kind.PROBE  # of the last command
        self._closed = False
        self.lifetime = self._link.lifetime_s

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
        vector, _ = self._session.axes.spread(velocity, "velocity")
        self._require_ours(vector)
        return self._send(Kind.VELOCITY, vector.tolist())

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
            self._halts, self._answered = halts, self._sender.sequence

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
            if self._kind == Kind.VELOCITY:  # The one before must not go on in its place.
                sender.send(Kind.VELOCITY, [0.0] * len(self._session.axes))
            self._answered = sender.sequence
            raise refusal

    def _refusal(self, seen: Observation) -> Refused | None:
        if seen.rejected > self._answered and seen.rejection == Verdict.TOO_EARLY:
            return Refused("too_early", "This machine's clock is too far ahead of the cell's.")
        if seen.refused <= self._answered or seen.refusal not in _CALLERS_FAULT:
            return None
        reason = JogReason(seen.refusal)
        return Refused(reason.name.lower(), explain.jog(reason))

    def _require_ours(self, rates: Vector) -> None:
        for index in self._others:
            if rates[index]:
                name = self._session.axes.names[index]
                raise ValueError(f"{name} is not one of this link's axes, or has no power.")

    def _require_open(self) -> None:
        self._lease.check()
        if self._closed:
            raise ValueError("This link is closed. Open another with robot.teleop().")
        if not self._link.open:
            raise Interrupted("link_closed", "the cell has closed this link, or opened another")

    def _pose(self) -> Observation:
        seen = self._link.observation
        if seen.ending:  # Its last observation has no pose.
            self._link.wait(lambda: False, self.lifetime)
        self._require_open()
        return seen


def _interruption(seen: Observation) -> Error:
    cause = Cause(seen.interruption)
    if cause == Cause.NONE:
        return Interrupted("halt", HALTED)
    return Interrupted(cause.name.lower(), explain.cause(cause))
