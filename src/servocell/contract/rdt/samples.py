"""A file's samples as native arrays, all segments in a row."""

import numpy as np
from numpy.typing import NDArray

from servocell.contract.rdt.header import RECORD, Header

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

REST_RAD_S = 1e-6
SAME_PLACE_RAD = 1e-12
SEAM_GAP_RAD = 1e-3


class Samples:
    """`first` and `last` hold each segment's end rows, and `segment` each row's segment."""

    def __init__(self, header: Header, blocks: memoryview) -> None:
        records = np.frombuffer(blocks, RECORD)
        self.t: Floats = records["t"].astype(np.float64)
        self.q: Floats = records["q"].astype(np.float64)
        self.qd: Floats = records["qd"].astype(np.float64)
        self.torch: NDArray[np.bool_] = records["flags"].astype(np.bool_)
        counts = np.array([segment.sample_count for segment in header.segments], np.int64)
        self.last: Indices = counts.cumsum() - 1
        self.first: Indices = self.last - counts + 1
        self.segment: Indices = np.arange(len(counts)).repeat(counts)

    def at_rest(self, rows: Indices | slice) -> NDArray[np.bool_]:
        return np.asarray((abs(self.qd[rows]) <= REST_RAD_S).all(axis=1))

    def locate(self, row: int) -> tuple[int, int]:
        """The segment, and the sample within it."""
        segment = int(self.segment[row])
        return segment, row - int(self.first[segment])

    def time_ns(self) -> Indices:
        """Program times. One that overflows comes out below its predecessor, so it is refused."""
        fraction, whole = np.modf(self.t * 1e9)
        rounded = whole + np.trunc(2 * fraction)  # half away from zero
        local = np.where(abs(rounded) < 2.0**63, rounded, -1).astype(np.int64)
        durations = local[self.last]
        times: Indices = local + (durations.cumsum() - durations)[self.segment]
        return times
