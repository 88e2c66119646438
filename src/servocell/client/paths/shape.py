"""Where a path goes, with no word on when."""

from typing import NamedTuple

import numpy as np

from servocell.client.axes import Axes, Vector

_SPLINE_SWEEPS = 40  # each at least halves the error
# From a piece's distance, and the slopes and bends at its ends, to the coefficients of u to u⁵.
_QUINTIC = np.array(
    [
        [0, 1, 0, 0, 0],
        [0, 0, 0, 0.5, 0],
        [10, -6, -4, -1.5, 0.5],
        [-15, 8, 7, 1.5, -1],
        [6, -3, -3, -0.5, 0.5],
    ]
)


class Path(NamedTuple):
    """Quintic pieces between knots, so that acceleration along it has no steps.

    Each knot has a rising place, and a row of positions with their two derivatives by place.
    """

    places: Vector
    positions: Vector
    slopes: Vector
    bends: Vector

    def at(self, places: Vector, derivative: int = 0) -> Vector:
        spans = np.diff(self.places)[:, None]
        ends = [
            np.diff(self.positions, axis=0),
            self.slopes[:-1] * spans,
            self.slopes[1:] * spans,
            self.bends[:-1] * spans**2,
            self.bends[1:] * spans**2,
        ]
        powers = np.concatenate([[self.positions[:-1]], np.tensordot(_QUINTIC, ends, 1)])
        piece = np.searchsorted(self.places[1:-1], places, "right")
        u = (places - self.places[piece])[:, None] / spans[piece]
        value = np.zeros((len(places), self.positions.shape[1]))
        for coefficients in np.polynomial.polynomial.polyder(powers, derivative)[::-1]:
            value *= u
            value += coefficients[piece]
        return value / spans[piece] ** derivative


def through(axes: Axes, waypoints: Vector) -> Path:
    """A cubic spline, drawn in wherever an axis would swing past a waypoint or its travel.

    No two waypoints in a row may be the same.
    """
    steps = np.diff(waypoints, axis=0)
    spans = np.linalg.norm(steps / axes.max_velocity, axis=1)[:, None]
    slopes, bends = _spline(spans, steps / spans)

    # A piece stays between its Bézier control points, so bounding those bounds the path.
    start, end = waypoints[:-1], waypoints[1:]
    low, high = np.minimum(start, end), np.maximum(start, end)
    # An axis that waits is quite still, but a dense path may turn between two equal values.
    turns = (np.abs(bends[:-1]) + np.abs(bends[1:])) * spans**2 / 16 <= axes.tolerance
    slack = np.where((low < high) | turns, axes.tolerance, 0)
    low = np.minimum(low, np.maximum(low - slack, axes.min_position))
    high = np.maximum(high, np.minimum(high + slack, axes.max_position))
    sides = (slice(None, -1), 0.4 * spans), (slice(1, None), -0.4 * spans)
    for side, reach in sides:
        bounds = (low - waypoints[side]) / reach, (high - waypoints[side]) / reach
        slopes[side] = slopes[side].clip(np.minimum(*bounds), np.maximum(*bounds))
    for side, reach in sides:
        unbent, weight = waypoints[side] + reach * slopes[side], spans**2 / 20
        bends[side] = bends[side].clip((low - unbent) / weight, (high - unbent) / weight)
    return Path(np.append(0, spans.cumsum()), waypoints, slopes, bends)


def _spline(spans: Vector, chords: Vector) -> tuple[Vector, Vector]:
    """Slopes and bends at the knots, by Jacobi's iteration on the usual tridiagonal system."""
    before, after, turns = spans[:-1], spans[1:], 6 * np.diff(chords, axis=0)
    bends = np.zeros((len(spans) + 1, chords.shape[1]))
    for _ in range(_SPLINE_SWEEPS):
        bends[1:-1] = (turns - before * bends[:-2] - after * bends[2:]) / (2 * (before + after))
        bends[[0, -1]] = bends[[1, -2]]  # The end pieces are parabolas.
    leaving = chords - spans * (2 * bends[:-1] + bends[1:]) / 6
    return np.vstack([leaving, chords[-1] + spans[-1] * bends[-1] / 2]), bends
