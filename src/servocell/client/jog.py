"""Velocity jog."""

import time

import numpy as np
from numpy.typing import ArrayLike

from servocell.client.axes import Axes, PerAxis, Vector
from servocell.client.cartesian.pose import ZERO, Frame
from servocell.client.cartesian.twist import Twist, resolve
from servocell.client.errors import Refused
from servocell.client.jog_run import Input
from servocell.client.steering import Steering
from servocell.contract.wire import JogKind

DEFAULT_LIFETIME_S = 0.1


class Jog(Steering):
    """Use it in a `with` block, from one thread. Nothing is reserved until the first `set`."""

    _kind, _noun, _default_lifetime_s = JogKind.VELOCITY, "jog", DEFAULT_LIFETIME_S
    _share = 1.0  # what was sent of the last input, if that was a twist
    _twisted_s = 0.0  # when the last twist was captured

    @property
    def scale(self) -> float:
        """The share of the velocity that the limits allowed, when the cell was last asked."""
        return self._share * (self._run.scale if self._run else 1.0)

    def set(
        self, velocity: PerAxis, lifetime: float | None = None, *, captured: float | None = None
    ) -> bool:
        """Move at `velocity` (rad/s or m/s; zero for axes left out) for `lifetime` seconds.

        While the jog runs, this sends the input and returns at once. False means that it had grown
        stale and was dropped, as it can while the jog begins, or while the robot is still stopping
        because the previous input expired. If the cell refuses an input the robot slows to a stop,
        and a later call raises that instead of sending. The lifetime counts from now, or from
        `captured`, a reading of `time.perf_counter`.
        """
        vector = parse_velocity(self._session.axes, self._others, velocity, "jog")
        wanted, self._share = Input(vector), 1.0
        return self._send(lambda _: wanted, lifetime, captured)

    def set_twist(
        self,
        linear: ArrayLike = ZERO,
        angular: ArrayLike = ZERO,
        frame: Frame = "base",
        lifetime: float | None = None,
        *,
        captured: float | None = None,
    ) -> bool:
        """As `set`, for the tool: `linear` in m/s and `angular` in rad/s, along the frame's axes.

        It slows ahead of a singularity or a limit, and keeps its direction. Each call asks the
        cell where the axes are.
        """
        session, moment = self._session, time.perf_counter() if captured is None else captured
        lifetime_s = (self._lifetime_ns if lifetime is None else self._checked(lifetime)) / 1e9
        kinematics, twist = session.kinematics, Twist(linear, angular, frame)
        interval_s, self._twisted_s = moment - self._twisted_s, moment
        position = session.glance().target
        try:
            velocity, share = resolve(kinematics, position, twist, lifetime_s, interval_s)
        except Refused:
            if self._run:  # The input before must not run on.
                self.set(np.zeros_like(position))
            raise
        sent = self.set(velocity, lifetime, captured=moment)
        self._share = share
        return sent


def parse_velocity(axes: Axes, others: list[int], velocity: PerAxis, what: str) -> Vector:
    """`others` are the axes that this jog or link may not move."""
    vector, _ = axes.spread(velocity, "velocity")
    for index in others:
        if vector[index]:
            name = axes.names[index]
            raise ValueError(f"{name} is not one of this {what}'s axes, or has no power.")
    return vector
