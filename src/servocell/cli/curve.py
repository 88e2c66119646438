"""The curve that a sheet's rows are played as."""

from decimal import ROUND_DOWN, Context

import numpy as np

from servocell.cli.spreadsheet import Sheet, SheetError
from servocell.client.axes import Axes
from servocell.client.paths.fitting import Curve, fit_rows


def fit_curve(sheet: Sheet, axes: Axes, speed: float = 1.0) -> Curve:
    """At `speed` times the sheet's pace. Raises SheetError for a row too far out, or too soon."""
    _check_rows(sheet, axes, speed)
    return fit_rows(axes, sheet.time_s / speed, sheet.positions)


def _check_rows(sheet: Sheet, axes: Axes, speed: float) -> None:
    for name, positions in sheet.positions.items():
        axis = axes.index(name)
        unit, low, high = axes.units[axis], axes.min_position[axis], axes.max_position[axis]
        for row in np.flatnonzero((positions < low) | (positions > high))[:1]:
            other = "deg" if unit == "rad" else "mm"
            raise SheetError(
                f"line {sheet.lines[row]}: {name} is {positions[row]:.9g} {unit}, outside its "
                f"travel of {low:.9g} to {high:.9g}. Correct it or, if the numbers are in "
                f"{other}, make sure that the heading says '{name} ({other})'"
            )
    speeds = {
        name: np.abs(np.diff(positions) / np.diff(sheet.time_s)) * speed
        for name, positions in sheet.positions.items()
    }
    limit = {name: axes.max_velocity[axes.index(name)] for name in speeds}
    name = max(speeds, key=lambda name: speeds[name].max() / limit[name])
    row = speeds[name].argmax()
    if (excess := speeds[name][row] / limit[name]) > 1 + 1e-9:
        slower = Context(prec=2, rounding=ROUND_DOWN).create_decimal(speed / excess)
        raise SheetError(
            f"line {sheet.lines[row + 1]}: {name} would need {speeds[name][row]:.6g} "
            f"{axes.units[axes.index(name)]}/s to get there from line {sheet.lines[row]}, and its "
            f"limit is {limit[name]:.6g}. Correct the row, or play with --speed {slower:f}"
        )
