"""A plan on its way to the core: a file of knots, then all positions, then all velocities."""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from servocell.contract.layout import dtype_of
from servocell.ipc.messages import Knot


class Points(NamedTuple):
    """N points for every axis of the cell. Axes outside the plan's mask are ignored."""

    time_ns: NDArray[np.int64]
    position: NDArray[np.float64]  # N × axes
    velocity: NDArray[np.float64]  # N × axes; zero in rows that have none
    has_velocity: NDArray[np.bool_]
    io_mask: NDArray[np.uint8]
    io_values: NDArray[np.uint8]


def new_plan_file() -> int:
    return os.memfd_create("servocell-plan", os.MFD_CLOEXEC)


def write_plan(fd: int, points: Points) -> None:
    knots = np.zeros(len(points.time_ns), dtype_of(Knot))
    for name in "time_ns", "has_velocity", "io_mask", "io_values":
        knots[name] = getattr(points, name)
    with open(fd, "wb", closefd=False) as file:
        file.seek(0)
        file.write(knots.view(np.uint8).data)
        for values in points.position, points.velocity:
            file.write(np.ascontiguousarray(values, np.float64).data)
