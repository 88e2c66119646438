"""How fast a path can be run at each place, from rest to rest.

An axis accelerates by bend × pace² + slope × d(pace)/dt, so it is pace² that is bounded: by a
ceiling in each stretch, and by how far it can climb or fall there.
"""

import numpy as np
from numpy.typing import NDArray

from servocell.client.axes import Vector

_BENDING_SHARE = 0.9  # of the acceleration limit, at most, so that the pace can always change
_ROUNDS = 10
_YIELD = 0.3  # of its unused part, by which a ceiling comes down in each round
_TINY = 1e-12


def fastest_pace(
    places: Vector,
    slopes: Vector,
    bends: Vector,
    ceiling: Vector | float,
    velocity: Vector,
    acceleration: Vector,
    smoothing_s: float = 0.0,
) -> tuple[Vector, Vector]:
    """The time and the pace at each of the places.

    `slopes` and `bends` are each axis's largest in the stretches between them. A pace that will
    be averaged over `smoothing_s` keeps to each bound for that long before and after it.
    """
    slopes, bends, spans = np.maximum(slopes, _TINY), np.maximum(bends, _TINY), np.diff(places)
    allowed = np.minimum((velocity / slopes) ** 2, _BENDING_SHARE * acceleration / bends)
    top = np.minimum(allowed.min(axis=1), np.square(ceiling))
    top = _spread(places, top, np.sqrt(top) * smoothing_s)
    for _ in range(_ROUNDS):  # A ceiling that is not reached wastes acceleration on bending.
        spare = ((acceleration - bends * top[:, None]) / slopes).min(axis=1)
        spare = _spread(places, spare, np.sqrt(top) * smoothing_s / 2)
        squared = np.minimum(np.append(0, top), np.append(top, 0))
        climb = np.append(0, np.minimum(2 * spare * spans, top).cumsum())
        squared = np.minimum.accumulate(squared - climb) + climb
        squared = (np.minimum.accumulate((squared + climb)[::-1])[::-1] - climb).clip(0)
        top -= _YIELD * (top - np.maximum(squared[:-1], squared[1:]))
    pace = np.sqrt(squared)
    pace[[0, -1]] = 0
    return np.append(0, (2 * spans / (pace[:-1] + pace[1:])).cumsum()), pace


def _spread(places: Vector, bounds: Vector, reach: Vector) -> Vector:
    """Each stretch's bound, lowered to that of any stretch that has it within reach."""
    first = np.searchsorted(places[1:-1], places[:-1] - reach, "right")
    end = np.searchsorted(places[1:-1], places[1:] + reach, "left") + 1
    # Two blocks of 2ⁿ stretches cover any range; each block then hands its bound to its halves.
    levels: NDArray[np.int32] = np.frexp(end - first)[1] - 1
    lowest = np.full(len(bounds), np.inf)
    for level in range(levels.max(), -1, -1):
        size, these = 1 << level, levels == level
        lowest[size:] = np.minimum(lowest[size:], lowest[:-size])
        np.minimum.at(lowest, first[these], bounds[these])
        np.minimum.at(lowest, end[these] - size, bounds[these])
    return lowest
