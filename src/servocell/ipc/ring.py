"""The telemetry ring: wire records, cut short after the cell's last axis."""

import mmap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from servocell.config.compiled import Machine
from servocell.contract.codes import MAX_AXES
from servocell.contract.layout import size_of
from servocell.contract.telemetry import MAX_BATCH_RECORDS, AxisSample, CycleRecord
from servocell.ipc.memory import fence

RECORD_BYTES = size_of(CycleRecord)

_MAX_HEAP_BYTES = 1 << 20


class RingShape(NamedTuple):
    capacity: int
    width: int

    @classmethod
    def of(cls, machine: Machine) -> "RingShape":
        capacity = -(-machine.telemetry_retention_ms * 1_000_000 // machine.cycle_ns)
        return cls(capacity, RECORD_BYTES - (MAX_AXES - len(machine.axes)) * size_of(AxisSample))

    @property
    def stride(self) -> int:
        """Never a whole record's size, or Numba would compile a second cycle for 16 axes."""
        return self.width + 8

    @property
    def slots(self) -> int:
        """Record n is in slot n % slots. The spare one is being written."""
        return self.capacity + 1

    @property
    def size(self) -> int:
        return self.slots * self.stride + RECORD_BYTES


class Span(NamedTuple):
    dropped: int
    records: NDArray[np.uint8]  # a row of RECORD_BYTES for each, from `after + dropped + 1` on


class RingReader:
    """Safe to use from any thread."""

    def __init__(self, shape: RingShape, memory: mmap.mmap, newest: Callable[[], int]) -> None:
        self.newest = newest
        self._shape = shape
        self._rows = np.ndarray(
            (shape.slots, shape.width), np.uint8, memory, strides=(shape.stride, 1)
        )

    def read(self, after: int, limit: int = MAX_BATCH_RECORDS) -> Span:
        """The oldest kept records that follow `after`, which must not be past the newest."""
        newest = self.newest()
        fence()
        first = max(after + 1, newest - self._shape.capacity + 1)
        records = _blank_records(min(limit, newest - first + 1))
        start = first % self._shape.slots
        before_wrap = self._rows[start : start + len(records)]
        records[: len(before_wrap), : self._shape.width] = before_wrap
        records[len(before_wrap) :, : self._shape.width] = self._rows[
            : len(records) - len(before_wrap)
        ]
        fence()
        overwritten = max(0, self.newest() - self._shape.capacity + 1 - first)
        return Span(first + overwritten - after - 1, records[overwritten:])


def _blank_records(count: int) -> NDArray[np.uint8]:
    """Many get pages of their own, since malloc would keep them after they had been freed."""
    if (size := count * RECORD_BYTES) <= _MAX_HEAP_BYTES:
        return np.zeros((count, RECORD_BYTES), np.uint8)
    return np.ndarray((count, RECORD_BYTES), np.uint8, mmap.mmap(-1, size, mmap.MAP_PRIVATE))
