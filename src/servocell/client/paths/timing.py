"""From a path to a trajectory within every axis's velocity, acceleration and jerk limits."""

import math

import numpy as np

from servocell.client.axes import Axes, Vector
from servocell.client.errors import Refused
from servocell.client.paths.pacing import fastest_pace
from servocell.client.paths.shape import Path
from servocell.client.planning import limits_at
from servocell.client.trajectory import Trajectory
from servocell.contract.codes import MAX_TRAJECTORY_POINTS

# At full speed. The trajectory cuts a bend by acceleration × step² / 6.
_STEP_S = 0.004
_STRETCHES = 400  # in which the pace is judged, at least,
_STRETCHES_PER_PIECE = 32, 4  # and in each piece of a short path and of a long one
_MANY_STRETCHES = 20_000
_BENDING_JERK_SHARE = 0.5


def time_path(
    axes: Axes, path: Path, mask: int, speed: float, max_pace: float = math.inf
) -> Trajectory:
    """From rest to rest, at `speed` times the limits, and at most `max_pace` places a second."""
    moving = np.ptp(path.positions, axis=0) > 0
    low = np.where(moving, axes.min_position, -np.inf)
    high = np.where(moving, axes.max_position, np.inf)
    start = path.positions[0]
    for axis in np.flatnonzero(np.abs(start.clip(low, high) - start) > axes.resolution)[:1]:
        why = (
            f"{axes.names[axis]} is outside its travel. Bring it back with move_to or a jog first."
        )
        raise Refused("outside_limits", why, [axes.names[axis]])
    velocity, acceleration, jerk = limits_at(axes, speed)[:, moving]
    own = Path(path.places, *(part[:, moving] for part in path[1:]))
    smoothing_s = 2 * float((acceleration / jerk).max())  # enough to reverse the acceleration
    grid = _grid(path.places)
    slopes, bends, twists = (_peaks(own, grid, derivative) for derivative in (1, 2, 3))
    by_jerk = np.cbrt(_BENDING_JERK_SHARE * jerk / np.maximum(twists, 1e-12)).min(axis=1)
    time_s, pace = fastest_pace(
        grid, slopes, bends, np.minimum(by_jerk, max_pace), velocity, acceleration, smoothing_s
    )

    step_s = _STEP_S / math.sqrt(speed)
    if time_s[-1] + smoothing_s > (longest_s := (MAX_TRAJECTORY_POINTS - 8) * step_s):
        raise ValueError(
            f"This path would take {time_s[-1]:.0f} s, and at this speed one move can last "
            f"{longest_s:.0f} s. Split it."
        )
    places = _sampled(grid, time_s, pace, step_s, math.ceil(smoothing_s / step_s))
    samples = np.tile(start, (len(places), 1))
    samples[:, moving] = own.at(places)
    samples[-1] = path.positions[-1]
    controls = np.pad(samples.clip(low, high), ((2, 2), (0, 0)), "edge")

    # The samples are the control points of a cubic B-spline. That stays within their range, and
    # its derivatives within their differences: so this last slowing makes every limit certain.
    for order, limit in enumerate((velocity, acceleration, jerk), 1):
        needed = np.abs(np.diff(controls[:, moving], order, axis=0)).max(axis=0) / limit
        step_s = max(step_s, float(needed.max()) ** (1 / order))
    step_ns = math.ceil(step_s * 1e9)
    positions = (controls[1:-1] + np.diff(controls, 2, axis=0) / 6).clip(low, high)
    velocities = (controls[2:] - controls[:-2]) / (2e-9 * step_ns)
    velocities[(positions == low) | (positions == high)] = 0  # Rounding must not point outward.
    return Trajectory(np.arange(len(positions)) * step_ns, positions, velocities, mask)


def _grid(knots: Vector) -> Vector:
    most, fewest = _STRETCHES_PER_PIECE
    spans = np.diff(knots)
    each = min(most, max(fewest, _MANY_STRETCHES // len(spans)))
    counts = np.append(0, np.maximum(each, np.ceil(_STRETCHES * spans / spans.sum())).cumsum())
    return np.interp(np.arange(counts[-1] + 1), counts, knots)


def _peaks(path: Path, grid: Vector, derivative: int) -> Vector:
    """The largest size of a derivative in each stretch, going by its ends."""
    sizes = np.abs(path.at(grid, derivative))
    return np.maximum(sizes[:-1], sizes[1:])


def _sampled(grid: Vector, time_s: Vector, pace: Vector, step_s: float, window: int) -> Vector:
    """The place at each step. Averaging it over a window bounds the jerk, and keeps the path."""
    moments = np.arange(1, math.ceil(time_s[-1] / step_s)) * step_s
    stretch = np.searchsorted(time_s[1:-1], moments, "right")
    since = moments - time_s[stretch]
    gain = (pace[stretch + 1] - pace[stretch]) / (time_s[stretch + 1] - time_s[stretch])
    places = grid[stretch] + since * (pace[stretch] + gain * since / 2)
    padded = np.concatenate([np.full(window, grid[0]), places, np.full(window, grid[-1])])
    return np.convolve(padded, np.full(window, 1 / window), "valid")
