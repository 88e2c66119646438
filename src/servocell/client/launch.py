"""From a plan to a started Move: only from rest, from the held target, and never after a Halt."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from servocell.client.axes import Vector
from servocell.client.cartesian.line import Line
from servocell.client.cartesian.pose import Pose
from servocell.client.errors import Error, Refused, TransportError
from servocell.client.move import Move
from servocell.client.outputs import Outputs
from servocell.client.paths.shape import through
from servocell.client.paths.timing import time_path
from servocell.client.paths.waypoints import Waypoints, rows_from
from servocell.client.planning import plan_move
from servocell.client.replies import data_of
from servocell.client.session import Session
from servocell.client.trajectory import Trajectory
from servocell.contract import explain
from servocell.contract.codes import Fault, Gate
from servocell.contract.reasons import Reason
from servocell.contract.wire import Response

LIVE_SPEED = 0.1


class Launch:
    """One motion being set up. `start` is the held target when it began."""

    def __init__(self, session: Session, outputs: Outputs) -> None:
        self._session = session
        self._outputs = outputs
        self._halts = session.halts
        status = session.glance()
        if status.busy:  # a plan from a target that still moves would latch a fault
            raise Refused(Reason.MODE_CONFLICT.value, explain.gate(Gate.BUSY))
        self._since_ns = status.time_ns
        self.start = status.target

    def move(self, target: Vector, mask: int, speed: float | None) -> Move:
        axes = self._session.axes
        target = axes.holding(target, mask, self.start)
        return self._upload(plan_move(axes, self.start, target, mask, self._speed(speed)))

    def through(self, waypoints: Waypoints, speed: float | None) -> Move:
        axes = self._session.axes
        rows, mask = rows_from(axes, self.start, waypoints)
        if len(rows) == 2:
            return self.move(rows[-1], mask, speed)
        return self._upload(time_path(axes, through(axes, rows), mask, self._speed(speed)))

    def linear(self, goal: Pose | ArrayLike, speed: float | None, velocity: float | None) -> Move:
        if velocity is not None and not velocity > 0:
            raise ValueError(f"velocity is the tool's, in m/s above 0, not {velocity!r}.")
        kinematics = self._session.kinematics
        if not isinstance(goal, Pose):
            goal = Pose(goal, kinematics.pose(self.start).rotation)
        line = Line(kinematics, self.start, goal)
        if not (path := line.path()):
            return self.move(self.start, kinematics.mask, speed)
        pace = velocity / line.length if velocity and line.length else np.inf
        timed = time_path(kinematics.axes, path, kinematics.mask, self._speed(speed), pace)
        return self._upload(timed)

    def trajectory(self, trajectory: Trajectory) -> Move:
        self._close_gap(trajectory.positions[0], trajectory.mask)
        return self._upload(trajectory)

    def program(self, rdt: bytes) -> Move:
        from servocell.contract.rdt import RdtError, read_program

        try:
            dense = read_program(rdt)
        except RdtError as error:
            raise Refused(error.reason, f"The program is not sound: {error}") from None
        api, axes = self._session.api, self._session.axes
        with self._session.lease.fenced() as fence:
            program = data_of(api.prepare_program(fence, rdt))
            driven = axes.indices(program.axis_mask)
            first = self.start.copy()
            first[driven] = dense.positions[0, : len(driven)]
            self._close_gap(first, program.axis_mask)
            if program.requires_process_io:
                self._outputs.arm_first_time()
            return self._start(
                lambda: api.start_program(fence, program.identity), dense.time_ns[-1]
            )

    def _speed(self, speed: float | None) -> float:
        default = 1.0 if self._session.simulated else LIVE_SPEED
        return default if speed is None else speed

    def _close_gap(self, first: Vector, mask: int) -> None:
        """A first point that is off the held target would latch a fault.

        One that was taken from the measured position is off by a little, which a move makes good.
        """
        axes = self._session.axes
        gap = np.abs(first - self.start)
        for axis in np.flatnonzero(gap > axes.tolerance)[:1]:
            raise Refused(
                Fault.START_DISCONTINUITY.name.lower(),
                f"{axes.names[axis]}: the first point is at {first[axis]:.9g} {axes.units[axis]}, "
                f"but the axis is held at {self.start[axis]:.9g}. Move to the first point first.",
                [axes.names[axis]],
            )
        if (gap > axes.resolution / 2).any():
            playback = self._session.api.diagnostics().playback
            if playback.paused or not playback.speed:  # the wait for that move would never end
                why = "The first point is slightly off, and no move can reach it during a pause."
                raise Refused("paused", f"{why} Resume, or start from robot.target.")
            self.move(first, mask, None).wait()

    def _upload(self, trajectory: Trajectory) -> Move:
        api = self._session.api
        with self._session.lease.fenced() as fence:
            handle = api.prepare_trajectory(fence, trajectory.mask, trajectory).handle
            try:
                if trajectory.markers:
                    self._outputs.arm_first_time()
                return self._start(
                    lambda: api.start_trajectory(fence, handle), trajectory.time_ns[-1]
                )
            except BaseException:
                with suppress(Error):  # a plan that did not start keeps one of the few slots
                    api.discard_trajectory(fence, handle)
                raise

    def _start(self, send: Callable[[], Response[Any]], duration_ns: int) -> Move:
        session = self._session
        session.check_not_halted(self._halts)
        with session.halting_on_interrupt():
            try:
                sequence = send().sequence
            except TransportError:
                # It may have started, or may yet. Only Stop also cancels a Start on its way.
                with suppress(Error):
                    session.lease.stop()
                raise
            if session.halts != self._halts:  # the Halt may have come before the Start
                session.halt()
        return Move(session, sequence, int(duration_ns) / 1e9, self._since_ns)
