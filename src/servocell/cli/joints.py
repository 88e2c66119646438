"""Axes and values as they are typed on a command line."""

import math
import re
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from servocell.cli.failure import Failure
from servocell.cli.units import UNITS
from servocell.client.axes import Axes

Value = Annotated[str, Parameter(allow_leading_hyphen=True)]

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?([^\d/]*)(?:/s)?")


def axis_named(axes: Axes, name: str) -> str:
    """Letter case matters only between axes that differ in nothing else."""
    alike = [known for known in axes.names if known.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else axes.names[axes.index(name)]


def quantity(axes: Axes, axis: str, text: str) -> float:
    """A number in the axis's own unit, unless one is appended: 30deg, 5mm."""
    return in_unit(axes.units[axes.index(axis)], axis, text)


def in_unit(base: str, name: str, text: str) -> float:
    match = _QUANTITY.fullmatch(text.strip().casefold())
    if match and (scale := UNITS[base].get(match[2] or base)) and math.isfinite(float(match[1])):
        return float(match[1]) * scale
    example = "-30deg" if base == "rad" else "-30mm"
    raise Failure(f"{name}: {text!r} is not a value such as 0.5 (in {base}) or {example}")


def refuse_options(values: Sequence[str]) -> None:
    """Values may begin with a hyphen, so a misspelt option arrives among them."""
    for option in (value for value in values if value.startswith("--")):
        raise Failure(f"Unknown option: {option}. See --help.")


def per_axis(axes: Axes, values: Sequence[str]) -> dict[str, float]:
    """Either values for the first axes in order, or AXIS=VALUE for any of them."""
    refuse_options(values)
    named = ["=" in value for value in values]
    if not values or any(named) != all(named):
        raise Failure(
            "Give either values for the first axes in order, as in '0.5 -1', or each with its "
            f"axis, as in '{axes.names[-1]}=0.5'"
        )
    if len(values) > len(axes):
        raise Failure(f"There are {len(values)} values, and the cell has {len(axes)} axes")
    given: dict[str, float] = {}
    for place, value in enumerate(values):
        name, equals, text = value.rpartition("=")
        axis = axis_named(axes, name) if equals else axes.names[place]
        if axis in given:
            raise Failure(f"{axis} is given twice")
        given[axis] = quantity(axes, axis, text)
    return given
