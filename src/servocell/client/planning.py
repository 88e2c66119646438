"""Point-to-point moves: straight in joint space, from rest to rest, with limited jerk."""

import math

import numpy as np

from servocell.client.axes import Axes, Vector
from servocell.client.trajectory import Trajectory, check_travel

MIN_SPEED = 1e-4
JERK_TIME_S = 0.05  # from no acceleration to the most, for an axis with no jerk limit
HEADROOM = 0.999  # the core refuses a plan that rounding takes past a limit
_MIN_KNOT_GAP_NS = 10_000  # over less, rounding in the positions would show as velocity
_MIN_DISTANCE = 1e-9


def limits_at(axes: Axes, speed: float) -> Vector:
    """What a planned move may use: rows of velocity, acceleration and jerk."""
    if not MIN_SPEED <= speed <= 1:
        raise ValueError(f"speed is a fraction of the limits, {MIN_SPEED:g} to 1, not {speed!r}.")
    jerk = np.where(np.isfinite(axes.max_jerk), axes.max_jerk, axes.max_acceleration / JERK_TIME_S)
    return np.multiply(HEADROOM * speed, [axes.max_velocity, axes.max_acceleration, jerk])


def plan_move(axes: Axes, start: Vector, target: Vector, mask: int, speed: float) -> Trajectory:
    """At most eight points, at `speed` times the limits of the axis that needs longest.

    Jerk is constant within each of Ruckig's phases, so the core's cubics between the phase
    boundaries are the planned curve itself.
    """
    limits = limits_at(axes, speed)
    ends = np.stack([start, target])
    check_travel(axes, ends)
    distance = float(np.abs(target - start).max())
    if distance < _MIN_DISTANCE:
        return Trajectory(np.array([0, 1_000_000]), ends, np.zeros_like(ends), mask)
    direction = (target - start) / distance
    along_the_line = (1 / (np.abs(direction) / limits).max(axis=1)).tolist()
    time_ns, travelled, velocity = _profile(distance, *along_the_line)
    positions = np.clip(start + np.outer(travelled, direction), ends.min(0), ends.max(0))
    positions[-1] = target
    # An axis that rounding has brought to its target must not point on, past a limit there.
    velocities = np.where(positions == target, 0.0, np.outer(velocity, direction))
    return Trajectory(np.array(time_ns), positions, velocities, mask)


def _profile(
    distance: float, max_velocity: float, max_acceleration: float, max_jerk: float
) -> tuple[list[int], list[float], list[float]]:
    """Time, distance and velocity along the line, at each boundary between phases."""
    import ruckig

    # Ruckig's tolerances are absolute, so it plans in units in which the distance is 1.
    wanted = ruckig.InputParameter(1)
    wanted.target_position = [1.0]
    wanted.max_velocity = [max_velocity / distance]
    wanted.max_acceleration = [max_acceleration / distance]
    wanted.max_jerk = [max_jerk / distance]
    curve = ruckig.Trajectory(1)
    ruckig.Ruckig(1).calculate(wanted, curve)

    end_ns = math.ceil(curve.duration * 1e9)
    time_ns, travelled, velocity = [0], [0.0], [0.0]
    for boundary in np.cumsum(curve.profiles[0][0].t):
        at_ns = round(boundary * 1e9)
        if time_ns[-1] + _MIN_KNOT_GAP_NS <= at_ns <= end_ns - _MIN_KNOT_GAP_NS:
            (position,), (rate,), _ = curve.at_time(at_ns / 1e9)
            time_ns.append(at_ns)
            travelled.append(position * distance)
            velocity.append(rate * distance)
    return [*time_ns, end_ns], [*travelled, distance], [*velocity, 0.0]
