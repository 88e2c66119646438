"""A cell's axes: their limits as arrays, and the ways in which a caller may address them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from servocell.contract.wire import AxisDescription, ExtAxisDescription

Vector = NDArray[np.float64]
Axis = str | int
"""An axis by name, or by its index in Describe."""
Selection = Axis | Iterable[Axis] | None
"""Some axes; None means all."""
PerAxis = ArrayLike | Mapping[Any, ArrayLike]
"""Values for the first axes in order, or a mapping from axis to value."""


class Axes:
    """Limits are arrays in Describe order, in rad or m. An undeclared jerk is infinite."""

    def __init__(
        self, described: Sequence[AxisDescription], extended: Sequence[ExtAxisDescription]
    ) -> None:
        self.names = tuple(axis.id for axis in described)
        self.units = tuple(axis.position_unit for axis in described)
        self.min_position = _constant(axis.min_position for axis in described)
        self.max_position = _constant(axis.max_position for axis in described)
        self.max_velocity = _constant(axis.max_velocity for axis in described)
        self.max_acceleration = _constant(
            axis.max_acceleration or axis.jog_acceleration for axis in described
        )
        self.max_jerk = _constant(axis.max_jerk or math.inf for axis in extended)
        self.jog_acceleration = _constant(axis.jog_acceleration for axis in described)
        self.jog_jerk = _constant(axis.jog_jerk or math.inf for axis in extended)
        self.stream_tolerance = _constant(axis.stream_tolerance for axis in extended)
        self.scale = _constant(axis.counts_per_unit * axis.sign for axis in described)
        self.resolution = _constant(1 / axis.counts_per_unit for axis in described)
        self.tolerance = _constant(
            max(axis.completion_tolerance, 1 / axis.counts_per_unit) for axis in described
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Axes({', '.join(self.names)})"

    def index(self, axis: Axis) -> int:
        if isinstance(axis, str):
            if axis in self.names:
                return self.names.index(axis)
        elif np.issubdtype(type(axis), np.integer) and 0 <= axis < len(self):
            return int(axis)
        raise ValueError(f"This cell has no axis {axis!r}. Its axes are {', '.join(self.names)}.")

    def mask(self, selection: Selection = None) -> int:
        if selection is None:
            return (1 << len(self)) - 1
        if isinstance(selection, str) or not isinstance(selection, Iterable):
            selection = [selection]
        if not (indices := {self.index(axis) for axis in selection}):
            raise ValueError("Name at least one axis.")
        return sum(1 << index for index in indices)

    def indices(self, mask: int) -> list[int]:
        return [index for index in range(len(self)) if mask >> index & 1]

    def named(self, mask: int) -> list[str]:
        return [self.names[index] for index in self.indices(mask)]

    def spread(self, values: PerAxis, what: str, rows: int | None = None) -> tuple[Vector, int]:
        """A value for every axis, zero where none is given, and the mask of those given.

        With `rows`, each axis has a column of that many values.
        """
        leading = () if rows is None else (rows,)
        if hasattr(values, "keys"):  # also a pandas frame or series, whose labels must count
            labelled: Any = values
            given = {self.index(axis): finite(part, what) for axis, part in labelled.items()}
            if len(given) != len(labelled.keys()):
                raise ValueError(f"{what} names an axis twice.")
        else:
            array = finite(values, what)
            if array.ndim <= len(leading):
                if len(self) > 1:  # it could mean the first axis, or all of them
                    shape = "one column" if array.ndim else "one number"
                    raise ValueError(
                        f"{what} is {shape}, and this cell has {len(self)} axes. "
                        f"Say which is meant, as in {{{self.names[0]!r}: ...}}."
                    )
                array = array[..., np.newaxis]
            given = dict(enumerate(array.T))
        if not 1 <= len(given) <= len(self):
            raise ValueError(f"{what} is for {len(given)} axes, and this cell has {len(self)}.")
        spread = np.zeros((*leading, len(self)))
        for index, column in given.items():
            if column.shape != leading:
                need = "one number" if rows is None else f"one number for each of {rows} times"
                raise ValueError(f"{what} needs {need} for {self.names[index]}.")
            spread[..., index] = column
        return spread, sum(1 << index for index in given)

    def holding(self, values: Vector, mask: int, held: Vector) -> Vector:
        """`values` on the axes of the mask, and `held` on the rest."""
        return np.where(mask >> np.arange(len(self)) & 1, values, held)


def finite(values: Any, what: str) -> Vector:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} must be an array of numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{what} holds {array[~np.isfinite(array)][0]}, not a finite number.")
    return array


def _constant(values: Iterable[float]) -> Vector:
    array = np.fromiter(values, np.float64)
    array.flags.writeable = False
    return array
