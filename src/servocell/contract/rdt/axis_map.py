"""Which axis of a cell each column drives."""

import math
from collections.abc import Sequence
from typing import Protocol

from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.header import COLUMNS, Header
from servocell.contract.rdt.samples import Samples


class CellAxis(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def unit(self) -> str: ...
    @property
    def sign(self) -> int: ...
    @property
    def counts_per_unit(self) -> float: ...


def mapped_axes(axes: Sequence[CellAxis]) -> list[int]:
    """The columns drive the rotary axes, in order. Linear axes are not commanded."""
    mapped = [index for index, axis in enumerate(axes) if axis.unit == "rad"]
    if not 1 <= len(mapped) <= COLUMNS:
        explanation = f"a program drives 1 to {COLUMNS} rotary axes; the cell has {len(mapped)}"
        raise RdtError("dense_axis_map_requires_nine_ids", explanation=explanation)
    rotary = [axes[index] for index in mapped]
    scaled = all(abs(axis.sign) == 1 and 0 < axis.counts_per_unit < math.inf for axis in rotary)
    if not scaled or len({axis.name for axis in rotary}) < len(rotary):
        explanation = "each rotary axis needs a name of its own, a sign and a positive scale"
        raise RdtError("invalid_dense_axis_map", explanation=explanation)
    return mapped


def check_spare_columns(header: Header, samples: Samples, mapped: int) -> None:
    for column in range(mapped, COLUMNS):
        q, qd = samples.q[:, column], samples.qd[:, column]
        commanded = header.axes.axis_mask >> column & 1
        if commanded or (q != q[0]).any() or qd.any():
            fault = "is commanded" if commanded else "moves"
            detail = f"source axis {column + 1} {fault} but the cell maps {mapped} axes"
            raise RdtError("unmapped_dense_axis", detail)
