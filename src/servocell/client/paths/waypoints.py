"""A caller's waypoints, as rows for every axis."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from servocell.client.axes import Axes, PerAxis, Vector
from servocell.client.trajectory import check_travel

MAX_WAYPOINTS = 20_000

Waypoints = Iterable[PerAxis] | Mapping[Any, Any]
"""A position for each waypoint, or a mapping from axis to its column."""


def rows_from(axes: Axes, start: Vector, waypoints: Waypoints) -> tuple[Vector, int]:
    """The start and each waypoint that leads somewhere new, and the mask of the axes named."""
    given: Any = waypoints
    if hasattr(given, "keys"):  # also a pandas frame
        count = max((np.size(column) for _, column in given.items()), default=0)
    else:
        given = list(islice(given, MAX_WAYPOINTS + 1)) if isinstance(given, Iterable) else []
        count = len(given)
    if not 1 <= count <= MAX_WAYPOINTS:
        raise ValueError(f"waypoints must be a list of 1 to {MAX_WAYPOINTS:,} positions.")
    if hasattr(given, "keys") or not any(hasattr(row, "keys") for row in given):
        table, mask = axes.spread(given, "waypoints", count)
        rows = [start, *axes.holding(table, mask, start)]
    else:
        rows, mask = [start], 0
        for number, waypoint in enumerate(given, 1):
            values, named = axes.spread(waypoint, f"waypoint {number}")
            rows.append(axes.holding(values, named, rows[-1]))
            mask |= named
    check_travel(axes, np.array(rows))

    # A step that the drives cannot resolve has no direction for the path to take.
    kept = [start]
    for row in rows[1:]:
        if (np.abs(row - kept[-1]) > axes.resolution).any():
            kept.append(row)
    return np.array([*kept[: max(1, len(kept) - 1)], rows[-1]]), mask
