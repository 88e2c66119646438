"""A smooth curve through timed rows, from rest to rest and within every limit.

It keeps the rows' timing where it can. Where it cannot, such as for rows that start at speed or
turn a sharp corner, it keeps their path and takes longer there.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from servocell.client.axes import Axes, Vector
from servocell.client.paths.pacing import fastest_pace
from servocell.client.planning import HEADROOM
from servocell.contract.codes import MAX_TRAJECTORY_POINTS

# Over less, the rounding of a file's numbers would pass for acceleration.
_KNOT_GAP_S = 0.02
_PACING_SHARE = 0.95  # of the acceleration limit, as the cubics between knots need a little more


class Curve(NamedTuple):
    """Knots of cubic Hermite pieces, with a column for each axis that was given."""

    time_s: Vector
    positions: Vector
    velocities: Vector


class _Limits(NamedTuple):
    low: Vector
    high: Vector
    velocity: Vector
    acceleration: Vector
    overshoot: Vector


def fit_rows(axes: Axes, time_s: Vector, columns: Mapping[str, Vector]) -> Curve:
    """Times rise from 0. The rows must be within the travel."""
    used = [axes.index(name) for name in columns]
    limits = _Limits(
        (axes.min_position + axes.resolution)[used],
        (axes.max_position - axes.resolution)[used],
        axes.max_velocity[used] * HEADROOM,
        axes.max_acceleration[used] * HEADROOM,
        axes.tolerance[used],
    )
    positions = np.column_stack(list(columns.values()))
    for rows in slice(None), _thinned(time_s):
        moving = _through(time_s[rows], positions[rows], limits)
        resting = moving._replace(velocities=moving.velocities.copy())
        resting.velocities[[0, -1]] = 0
        if _needed_stretch(resting, limits) <= 1:
            return resting
    eased = _without_overshoot(_paced(_subdivided(moving), limits), limits)
    stretch = max(1.0, _needed_stretch(eased, limits))
    return Curve(eased.time_s * stretch, eased.positions, eased.velocities / stretch)


def _thinned(time_s: Vector) -> list[int]:
    following = np.searchsorted(time_s, time_s + _KNOT_GAP_S * HEADROOM).tolist()
    rows = [0]
    while (row := following[rows[-1]]) < len(time_s) and following[row] < len(time_s):
        rows.append(row)
    return [*rows, len(time_s) - 1]


def _through(time_s: Vector, positions: Vector, limits: _Limits) -> Curve:
    velocities = np.gradient(positions, time_s, axis=0, edge_order=2 if len(time_s) > 2 else 1)
    return _without_overshoot(Curve(time_s, positions, velocities), limits)


def _without_overshoot(curve: Curve, limits: _Limits) -> Curve:
    """A piece stays between its Bézier control points, so bounding those bounds the curve."""
    start, end = curve.positions[:-1], curve.positions[1:]
    low, high = np.minimum(start, end), np.maximum(start, end)
    slack = np.where(low < high, limits.overshoot, 0)  # An axis that waits is quite still.
    low = np.minimum(low, np.maximum(low - slack, limits.low))
    high = np.maximum(high, np.minimum(high + slack, limits.high))
    third_s = np.diff(curve.time_s)[:, None] / 3
    velocities = curve.velocities.copy()
    velocities[:-1] = velocities[:-1].clip((low - start) / third_s, (high - start) / third_s)
    velocities[1:] = velocities[1:].clip((end - high) / third_s, (end - low) / third_s)
    return curve._replace(velocities=velocities)


def _pieces(curve: Curve) -> tuple[Vector, Vector, Vector, Vector]:
    """Each piece's duration, and its velocity, acceleration and jerk at its start."""
    span_s = np.diff(curve.time_s)[:, None]
    slope = np.diff(curve.positions, axis=0) / span_s
    start, end = curve.velocities[:-1], curve.velocities[1:]
    acceleration = (6 * slope - 4 * start - 2 * end) / span_s
    return span_s, start, acceleration, 6 * (start + end - 2 * slope) / span_s**2


def _peaks(curve: Curve) -> tuple[Vector, Vector]:
    """The largest speed and acceleration within each piece."""
    span_s, velocity, acceleration, jerk = _pieces(curve)
    turn_s = np.divide(-acceleration, jerk, np.zeros_like(jerk), where=jerk != 0).clip(0, span_s)
    at_turn = velocity + turn_s * (acceleration + turn_s * jerk / 2)
    return (
        np.abs([velocity, at_turn, curve.velocities[1:]]).max(axis=0),
        np.abs([acceleration, acceleration + jerk * span_s]).max(axis=0),
    )


def _needed_stretch(curve: Curve, limits: _Limits) -> float:
    speed, acceleration = _peaks(curve)
    return float(
        max((speed / limits.velocity).max(), np.sqrt((acceleration / limits.acceleration).max()))
    )


def _subdivided(curve: Curve) -> Curve:
    """The same curve with knots close enough together to vary its pace between the rows."""
    duration_s = curve.time_s[-1]
    room = max(MAX_TRAJECTORY_POINTS - len(curve.time_s), 1)
    step_s = max(min(_KNOT_GAP_S, duration_s / 4), duration_s / room)
    span_s, velocity, acceleration, jerk = _pieces(curve)
    parts = np.maximum(span_s[:, 0] / step_s, 1).astype(int)
    piece = np.repeat(np.arange(len(parts)), parts)
    part = np.arange(len(piece)) - (parts.cumsum() - parts)[piece]
    t = span_s[piece] * (part / parts[piece])[:, None]
    v, a, j = velocity[piece], acceleration[piece], jerk[piece]
    return Curve(
        np.append(curve.time_s[piece] + t[:, 0], duration_s),
        np.vstack(
            [curve.positions[piece] + t * (v + t * (a / 2 + t * j / 6)), curve.positions[-1]]
        ),
        np.vstack([v + t * (a + t * j / 2), curve.velocities[-1]]),
    )


def _paced(curve: Curve, limits: _Limits) -> Curve:
    """Run along the curve at a pace from 0 to 1: the highest that the limits allow."""
    time_s, pace = fastest_pace(
        curve.time_s, *_peaks(curve), 1.0, limits.velocity, _PACING_SHARE * limits.acceleration
    )
    return Curve(time_s, curve.positions, curve.velocities * pace[:, None])
