"""Axis velocities for a velocity of the tool."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from servocell.client.axes import Vector
from servocell.client.cartesian.kinematics import MIN_LEVERAGE, Kinematics, Rates
from servocell.client.cartesian.pose import Frame, in_base

_SLOW_LEVERAGE = 0.1  # below it, the joints get no faster and the tool slows
_PROBE = 1e-5  # rad or m
_STEADY = 1e-6  # leverage that falls by less for each rad or m does so by rounding
_MARGIN = 2.0
_STILL = 1e-12  # m/s or rad/s; a filtered joystick decays toward 0 until arithmetic fails


class Twist(NamedTuple):
    linear: ArrayLike
    angular: ArrayLike
    frame: Frame


def resolve(
    kinematics: Kinematics, position: Vector, twist: Twist, lifetime_s: float, interval_s: float
) -> tuple[Vector, float]:
    """The axes' velocities, and the share of the twist that they give.

    They may be in force for `lifetime_s`, and the last ones were asked for `interval_s` ago.
    """
    rates_at = partial(_rates, kinematics, twist)
    axes, here = kinematics.axes, check_possible(kinematics, position, twist)
    if not (speeds := np.abs(here.velocity)).any():
        return here.velocity, 1.0
    scale = min(1.0, here.leverage / _SLOW_LEVERAGE, float(1 / (speeds / axes.max_velocity).max()))

    # Leverage must last through this input and the stop after it.
    probe_s = _PROBE / speeds.max()
    falling = (here.leverage - rates_at(position + here.velocity * probe_s).leverage) / probe_s
    if falling > _STEADY * speeds.max():
        braking = axes.jog_acceleration
        stopping_s = (scale * speeds / braking + braking / axes.jog_jerk)[speeds > 0].max()
        horizon_s = _MARGIN * (lifetime_s + stopping_s)
        scale = min(scale, float(max(0.0, here.leverage - MIN_LEVERAGE) / falling / horizon_s))

    # The joints go straight until the next input, so aim from halfway there.
    if 0 < interval_s < lifetime_s:
        ahead = rates_at(position + here.velocity * scale * interval_s / 2)
        if ahead.possible and ahead.leverage > here.leverage / 2:
            return ahead.velocity * scale, scale
    return here.velocity * scale, scale


def check_possible(kinematics: Kinematics, position: Vector, twist: Twist) -> Rates:
    rates = _rates(kinematics, twist, position)
    if kinematics.position_only and np.any(twist.angular):
        raise ValueError("This tool is position only, so it takes no angular velocity.")
    if not rates.possible:
        raise kinematics.impossible("In this pose")
    return rates


def _rates(kinematics: Kinematics, twist: Twist, position: Vector) -> Rates:
    pose, jacobian = kinematics.evaluate(position)
    wanted = in_base(pose[:3, :3], *twist)
    return kinematics.rates(jacobian, wanted * (np.abs(wanted).max() > _STILL))
