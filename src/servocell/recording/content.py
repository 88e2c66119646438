"""What a recording holds: a head, then blocks of cycles with their events.

Users keep these files. Add a field only with a default; anything else needs a new FORMAT, and a
reader that still opens the old ones.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from servocell.contract import wire
from servocell.contract.codes import Fault
from servocell.contract.layout import dtype_of
from servocell.contract.signals import Signals, Vector
from servocell.contract.telemetry import AxisSample, CycleRecord

FORMAT = 1
HEAD_ATTACHMENT = "servocell/head"
BLOCK_ATTACHMENT = "servocell/block"
BLOCK_CYCLES = 1000  # at most


class AxisHead(msgspec.Struct):
    name: str
    unit: str
    scale: float  # counts per unit, with the sign
    min_position: float
    max_position: float
    following_error: float


class Point(msgspec.Struct):
    """An input or output of the terminal, or an output's readback."""

    name: str
    bit: int
    active_low: bool = False

    def is_on(self, word: Any) -> Any:
        return (word >> self.bit & 1) != self.active_low


class Head(msgspec.Struct):
    format: int
    simulated: bool
    cycle_ns: int
    unix_offset_ns: int  # from the cell's monotonic clock
    axes: list[AxisHead]
    inputs: list[Point]
    outputs: list[Point]
    readbacks: list[Point]
    description: dict[str, Any]  # as Describe gave it
    configuration: dict[str, Any] | None = None  # the compiled machine, which only the cell has
    trigger_ns: int = 0  # when an automatic recording was set off

    @classmethod
    def of(cls, cell: wire.Description, unix_offset_ns: int, **more: Any) -> "Head":
        inputs, outputs = (cell.io.inputs, cell.io.outputs) if cell.io else ([], [])
        return cls(
            FORMAT,
            cell.backend != "ethercat",
            cell.cycle_ns,
            unix_offset_ns,
            [
                AxisHead(
                    axis.id,
                    axis.position_unit,
                    axis.counts_per_unit * axis.sign,
                    axis.min_position,
                    axis.max_position,
                    axis.following_error,
                )
                for axis in cell.axes
            ],
            [Point(i.name, i.bit, i.polarity == "active_low") for i in inputs],
            [Point(o.name, o.bit) for o in outputs],
            [Point(o.name, o.readback_bit, o.readback_polarity == "active_low") for o in outputs],
            msgspec.to_builtins(cell),
            **more,
        )

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def scale(self) -> Vector:
        return np.array([axis.scale for axis in self.axes])


class BlockHead(msgspec.Struct):
    """What a reader can know of a block without unpacking its cycles."""

    cycles: int
    first_sequence: int
    first_ns: int
    last_ns: int
    events: list[wire.Event]
    incidents: list[wire.Incident]


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive cycles, perhaps none, and the events that became known with them.

    An incident comes again when more is known of it.
    """

    records: NDArray[np.void]  # of `record_dtype`
    events: list[wire.Event]
    incidents: list[wire.Incident]

    def signals(self, head: Head) -> Signals:
        return Signals.of(self.records, head.scale)


class Sink(Protocol):
    """A file that is whole after each `write`."""

    def write(self, block: Block) -> None: ...
    def finish(self) -> None: ...


class News:
    """Picks, from a cell's logs, what a recording that begins at `since_ns` does not have yet."""

    def __init__(self, since_ns: int) -> None:
        self._since_ns = since_ns
        self._told: list[wire.Incident] = []
        self._first_ns = 0
        self._latched: list[str] = []  # in the first cycle

    def block(
        self, records: NDArray[np.void], events: list[wire.Event], incidents: list[wire.Incident]
    ) -> Block:
        """Of the incidents before the start, only faults that were still latched then count."""
        if len(records) and not self._first_ns:
            self._first_ns, self._latched = int(records["t_ns"][0]), latched_names(records[:1])
        newest = {one.name: one for one in incidents if one.time_ns <= self._first_ns}
        standing = [one for one in newest.values() if one.name in self._latched]
        wanted = [one for one in incidents if one.time_ns >= self._since_ns or one in standing]
        fresh = [one for one in wanted if one not in self._told]
        self._told = [one for one in incidents if one in wanted or one in self._told]
        return Block(records, [one for one in events if one.time_ns >= self._since_ns], fresh)


def latched_names(records: NDArray[np.void]) -> list[str]:
    bits = int(np.bitwise_or.reduce(records["execution_fault_reasons"]))
    return [fault.name.lower() for fault in Fault if bits >> fault & 1]


@cache
def record_dtype(axis_count: int) -> np.dtype[np.void]:
    """The telemetry record, cut short after the cell's last axis."""
    whole = dtype_of(CycleRecord)
    fields = [(name, whole[name]) for name in whole.names or () if name != "ax"]
    return np.dtype([*fields, ("ax", dtype_of(AxisSample), (axis_count,))])


def narrowed(records: NDArray[Any], axis_count: int) -> NDArray[np.void]:
    """A copy of whole telemetry records, or of their rows of bytes, as `record_dtype`."""
    dtype = record_dtype(axis_count)
    rows = records.view(np.uint8).reshape(len(records), dtype_of(CycleRecord).itemsize)
    return rows[:, : dtype.itemsize].copy().view(dtype)[:, 0]


def no_signals(head: Head) -> Signals:
    return Signals.of(np.empty(0, record_dtype(len(head.axes))), head.scale)
