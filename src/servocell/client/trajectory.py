"""Timed points as arrays: built from a caller's data, checked, and encoded for upload."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from servocell.client.axes import Axes, PerAxis, Vector, finite
from servocell.client.errors import Refused
from servocell.contract import explain
from servocell.contract.codes import MAX_TRAJECTORY_POINTS, Limit
from servocell.contract.wire import Point

MAX_DURATION_S = 1e9  # well within int64 nanoseconds
_POINTS_PER_CHUNK = 250  # under a millisecond of encoding
_ROUNDING = 1e-12


class Trajectory(NamedTuple):
    """One row per point and one column per axis of the cell."""

    time_ns: NDArray[np.int64]
    positions: Vector
    velocities: Vector | None
    mask: int
    markers: Mapping[int, tuple[int, int]] = {}  # a point's index: its io_mask and io_values

    def encode(self) -> Iterator[bytes]:
        """The JSON array of points, in pieces."""
        for first in range(0, len(self.time_ns), _POINTS_PER_CHUNK):
            rows = slice(first, first + _POINTS_PER_CHUNK)
            columns = [self.time_ns, self.positions, self.velocities]
            points = list(
                map(Point, *(part[rows].tolist() for part in columns if part is not None))
            )
            for index in self.markers.keys() & range(first, first + len(points)):
                point = points[index - first]
                point.io_mask, point.io_values = self.markers[index]
            yield (b"," if first else b"[") + msgspec.json.encode(points)[1:-1]
            time.sleep(0)  # hand the GIL to a renewal or a Stop now, not 5 ms later
        yield b"]"


def from_samples(
    axes: Axes,
    held: Vector,
    times: ArrayLike,
    positions: PerAxis,
    velocities: PerAxis | None,
    markers: Iterable[tuple[float, int, bool]],
) -> Trajectory:
    """Times are in seconds, from any origin. A marker is (time, output index, value)."""
    seconds = finite(times, "times")
    if seconds.ndim != 1 or not 2 <= len(seconds) <= MAX_TRAJECTORY_POINTS:
        raise ValueError(
            f"times must be a list of 2 to {MAX_TRAJECTORY_POINTS} numbers; "
            f"its shape is {seconds.shape}."
        )
    if np.ptp(seconds) > MAX_DURATION_S:
        raise ValueError(f"times spans {np.ptp(seconds):g}; it must be in seconds.")
    time_ns = np.rint((seconds - seconds[0]) * 1e9).astype(np.int64)
    if len(stalled := np.flatnonzero(np.diff(time_ns) <= 0)):
        point = stalled[0] + 1
        raise ValueError(
            f"times must increase, but point {point} is at {seconds[point]:g} s, "
            f"after {seconds[point - 1]:g} s."
        )
    path, mask = axes.spread(positions, "positions", len(seconds))
    rates = None
    if velocities is not None:
        rates, rates_mask = axes.spread(velocities, "velocities", len(seconds))
        if rates_mask != mask:
            raise ValueError("velocities must be for the same axes as positions.")
    path = axes.holding(path, mask, held)
    trajectory = Trajectory(time_ns, path, rates, mask, _place(markers, seconds))
    check_travel(axes, path)
    _check_speed(axes, trajectory)
    return trajectory


def check_travel(axes: Axes, positions: Vector) -> None:
    """The core cuts power over a point outside the travel, so none is ever sent.

    An axis that is outside already may stay there or come inward.
    """
    before, after = positions[:-1], positions[1:]
    below = after < np.minimum(before, axes.min_position)
    above = after > np.maximum(before, axes.max_position)
    for step, axis in np.argwhere(below | above)[:1]:
        bound = (axes.min_position if below[step, axis] else axes.max_position)[axis]
        point = int(step) + 1 if len(after) > 1 else "the target"
        raise _refusal(axes, Limit.POSITION, axis, point, after[step, axis], bound)


def _check_speed(axes: Axes, trajectory: Trajectory) -> None:
    """The same goes for a point that is too fast."""
    if trajectory.velocities is None:
        steps = np.diff(trajectory.positions, axis=0)
        speeds = np.abs(steps) / (np.diff(trajectory.time_ns)[:, np.newaxis] / 1e9)
        rule, first = Limit.SEGMENT_VELOCITY, 1
    else:
        speeds = np.abs(trajectory.velocities)
        rule, first = Limit.VELOCITY, 0
    for row, axis in np.argwhere(speeds > axes.max_velocity * (1 + _ROUNDING))[:1]:
        point = first + int(row)
        raise _refusal(axes, rule, axis, point, speeds[row, axis], axes.max_velocity[axis])


def _refusal(
    axes: Axes, rule: Limit, axis: int, point: int | str, value: float, bound: float
) -> Refused:
    name, unit = axes.names[axis], axes.units[axis]
    return Refused("outside_limits", explain.limit(rule, name, unit, point, value, bound), [name])


def _place(
    markers: Iterable[tuple[float, int, bool]], seconds: Vector
) -> dict[int, tuple[int, int]]:
    placed: dict[int, tuple[int, int]] = {}
    for moment, output, value in markers:
        point = int(np.searchsorted(seconds, moment - 1e-6))
        if point == len(seconds) or not abs(seconds[point] - moment) <= 1e-6:
            raise ValueError(f"An output changes at {moment:g} s, which is not one of the times.")
        mask, values = placed.get(point, (0, 0))
        if mask >> output & 1:
            raise ValueError(f"An output is set twice at {moment:g} s.")
        placed[point] = mask | 1 << output, values | value << output
    return placed
