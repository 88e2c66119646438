"""Whether a cell has come to rest, judged from successive looks at its status."""

import numpy as np

from servocell.client.axes import Axes, Vector

QUIET_NS = 30_000_000


class Standstill:
    """At rest is: nothing commanded, and no axis beyond its tolerance of one spot for a while.

    The target stops before the motors do, so cutting power on that alone would let them coast.
    """

    def __init__(self, axes: Axes) -> None:
        self._tolerance = np.maximum(axes.tolerance, 2 * axes.resolution)
        self._spot: Vector | None = None
        self._since_ns = 0

    def reached(self, time_ns: int, commanded: bool, positions: Vector) -> bool:
        if commanded:
            self._spot = None
        elif self._spot is None or (np.abs(positions - self._spot) > self._tolerance).any():
            self._spot, self._since_ns = positions, time_ns
        return self._spot is not None and time_ns - self._since_ns >= QUIET_NS
