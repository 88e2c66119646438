"""Axis velocities for a velocity of the tool."""

import math
import time

import numpy as np
from numpy.typing import ArrayLike

from servocell.client.axes import Vector
from servocell.client.cartesian.kinematics import MIN_LEVERAGE, Kinematics, Rates
from servocell.client.cartesian.pose import Frame, in_base

_SLOW_LEVERAGE = 0.1  # below it, the joints get no faster and the tool slows
_PROBE = 1e-5  # rad or m
_STEADY = 1e-6  # leverage that falls by less for each rad or m does so by rounding
_MARGIN = 2.0


class Twister:
    """The inputs of one jog. `scale` is the share of the last twist that it let through."""

    def __init__(self, kinematics: Kinematics) -> None:
        self.kinematics = kinematics
        self.scale = 1.0
        self._last_s = -math.inf

    def velocity(
        self,
        position: Vector,
        linear: ArrayLike,
        angular: ArrayLike,
        frame: Frame,
        lifetime_s: float,
    ) -> Vector:
        """For an input that may be in force for `lifetime_s`, with the axes at `position`."""
        kinematics, axes = self.kinematics, self.kinematics.axes

        def rates_at(place: Vector) -> Rates:
            pose, jacobian = kinematics.evaluate(place)
            return kinematics.rates(jacobian, in_base(pose[:3, :3], linear, angular, frame))

        if kinematics.position_only and np.any(angular):
            raise ValueError("This tool is position only, so it takes no angular velocity.")
        now_s, here = time.monotonic(), rates_at(position)
        interval_s, self._last_s, self.scale = now_s - self._last_s, now_s, 1.0
        if not here.possible:
            raise kinematics.impossible("In this pose")
        if not here.velocity.any():
            return here.velocity
        speeds = np.abs(here.velocity)
        scale = min(1.0, here.leverage / _SLOW_LEVERAGE, 1 / (speeds / axes.max_velocity).max())

        # Leverage must last through this input and the stop after it, however it is falling.
        probe_s = _PROBE / speeds.max()
        falling = (here.leverage - rates_at(position + here.velocity * probe_s).leverage) / probe_s
        if falling > _STEADY * speeds.max():
            stopping_s = scale * (speeds / axes.jog_acceleration).max()
            horizon_s = _MARGIN * (lifetime_s + stopping_s)
            scale = min(scale, max(0.0, here.leverage - MIN_LEVERAGE) / falling / horizon_s)
        self.scale = float(scale)

        # The joints go straight until the next input, so aim from halfway there.
        if interval_s < lifetime_s:
            ahead = rates_at(position + here.velocity * scale * interval_s / 2)
            if ahead.possible and ahead.leverage > here.leverage / 2:
                return ahead.velocity * scale
        return here.velocity * scale
