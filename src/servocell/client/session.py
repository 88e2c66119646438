"""What a robot's moves, jogs and outputs share: the lease, Halt, and waiting on the cell."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np

from servocell.client.api import SIMULATION, Api
from servocell.client.axes import Axes, Vector
from servocell.client.cancellation import checkpoint, pause
from servocell.client.cartesian.kinematics import Kinematics, load_kinematics
from servocell.client.errors import Error, Interrupted, Refused, TimedOut
from servocell.client.glance import Glance
from servocell.client.lease import Lease
from servocell.client.standstill import Standstill
from servocell.contract.codes import Cause
from servocell.contract.wire import Binding, Description

POLL_S = 0.002
_SETTLING_S = 3.0
HALTED = "the motion was halted"


class Session:
    def __init__(
        self, api: Api, description: Description, controller: str, binding: Binding, lease_ms: int
    ) -> None:
        self.api = api
        self.description = description
        self.axes = Axes(description.axes, api.describe_ext().axes)
        self.simulated = description.backend == SIMULATION
        self.lease = Lease(api, controller, binding, lease_ms)
        self._speed = 1.0
        self.halts = 0  # changes with each Halt, so that motion still being set up can notice
        self._halt_numbers = itertools.count(1)

    @cached_property
    def kinematics(self) -> Kinematics:
        """Of the tool in use."""
        return load_kinematics(self.api, self.axes)

    def reacquire(self) -> None:
        grant = self.lease.grant
        self.lease = Lease(self.api, grant.controller, grant.binding, grant.lease_ms)
        if self._speed != 1:  # The cell forgets it with the old session.
            self.set_speed(self._speed)

    def set_speed(self, speed: float) -> None:
        with self.lease.fenced() as fence:
            self.api.set_speed(fence, speed)
        self._speed = speed

    def wait_for_pause(self) -> None:
        """Until the axes are at rest, or someone ends the pause."""
        standstill = Standstill(self.axes)
        settled_by = math.inf
        while (playback := self.api.diagnostics().playback).paused:
            status = self.glance()
            if standstill.reached(status.time_ns, playback.rate > 0, self._powered(status)):
                return
            if not playback.rate:
                settled_by = min(settled_by, time.monotonic() + _SETTLING_S)
            if time.monotonic() > settled_by:
                raise TimedOut("still_moving", "The robot is paused, but has not come to rest.")
            pause(POLL_S)

    def glance(self) -> Glance:
        self.lease.check()
        return self.api.glance()

    def watch(self, timeout: float) -> Iterator[Glance]:
        """The status, again and again, with one last look when the time is up."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            yield self.glance()
            pause(POLL_S)
        yield self.glance()

    def halt(self) -> None:
        """Whatever moves and cannot be halted, such as a drive in its Home, is stopped."""
        self.halts = next(self._halt_numbers)
        try:
            with self.lease.fenced() as fence:
                self.api.halt(fence)
        except (Refused, Interrupted):
            if self.glance().busy:
                self.lease.stop()

    def check_not_halted(self, halts: int) -> None:
        checkpoint()
        if self.halts != halts:
            raise Interrupted("halt", HALTED)

    @contextmanager
    def halting_on_interrupt(self) -> Iterator[None]:
        """Ctrl-C halts at once, as the caller may catch it and keep control."""
        try:
            yield
        except KeyboardInterrupt:
            with suppress(Error):
                self.halt()
            raise

    def wait_for_standstill(self) -> Glance:
        """Returns at once if no axis has power."""
        described = self.description.axes
        braking = [axis.max_velocity / axis.jog_acceleration for axis in described]
        braking += (self.axes.max_velocity / self.axes.max_acceleration).tolist()
        hardest = np.maximum(self.axes.max_acceleration, [a.jog_acceleration for a in described])
        rise_s = float(np.max(hardest / self.axes.jog_jerk))
        # A Halt on the path may take twice as long, and a jog may have to undo its acceleration.
        timeout = 2 * max(braking) + 4 * rise_s + _SETTLING_S
        standstill = Standstill(self.axes)
        for status in self.watch(timeout):
            if not status.core.axis_enable_mask:
                return status
            if standstill.reached(status.time_ns, status.busy, self._powered(status)):
                return status
        raise TimedOut("still_moving", f"The robot has not come to rest in {timeout:.1f} s.")

    def _powered(self, status: Glance) -> Vector:
        """The positions of the axes that have power."""
        powered = status.core.axis_enable_mask
        return self.axes.holding(status.position, powered, np.zeros(len(self.axes)))

    def interruption(self, since_ns: int) -> Error:
        """Why something that was under way at `since_ns` has ended early."""
        self.lease.renew()
        self.lease.check()
        diagnostics = self.api.diagnostics()
        removal = diagnostics.power_removal
        if removal is None or removal.time_ns < since_ns:
            return Interrupted("halt", HALTED)
        faults = diagnostics.faults if removal.cause == Cause.FAULT.name.lower() else []
        explanation = ". ".join(fault.explanation for fault in faults) or removal.explanation
        culprits = dict.fromkeys([removal.axis, *(fault.axis for fault in faults)])
        return Interrupted(removal.cause, explanation, filter(None, culprits), faults)
