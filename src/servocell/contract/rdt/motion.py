"""Checks of the motion itself, each over all segments at once."""

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.header import COLUMNS, Header
from servocell.contract.rdt.samples import (
    REST_RAD_S,
    SAME_PLACE_RAD,
    SEAM_GAP_RAD,
    Floats,
    Indices,
    Samples,
)

_TIME_TOLERANCE_S = 1e-9
_STEP_MARGIN = 1.25
_CACHED_ROWS = 2048  # so few that the intermediate arrays stay in the processor's cache
_TIME = -1  # a sample's time is judged before its columns


class _Rule(IntEnum):
    """In the order in which a segment is judged."""

    SAMPLE = auto()
    START_TIME = auto()
    STEP = auto()
    REST = auto()
    SEAM = auto()
    DURATION = auto()


class _Flaw(NamedTuple):
    """Sorts in the order of the format's checks."""

    segment: int
    rule: _Rule
    sample: int
    column: int
    reason: str
    detail: str

    def error(self) -> RdtError:
        return RdtError(self.reason, f"sample {self.sample}: {self.detail}", self.segment)


class MotionCheck:
    """Each rule finds its own first flaw, and the earliest of those is the answer."""

    def __init__(self, header: Header, samples: Samples) -> None:
        self._header = header
        self._samples = samples
        self._speed_limits = np.array(header.limits.max_abs_qd_rad_s)
        self._step_limits = _STEP_MARGIN * self._speed_limits * header.sampling.dt_s

    def check(self, counts_per_unit: Sequence[float]) -> None:
        flaws = [*self._time_flaws(), *self._end_flaws(), *self._torch_flaws()]
        for start in range(0, len(self._samples.t), _CACHED_ROWS):
            flaws += self._column_flaws(start, start + _CACHED_ROWS)
        if flaws:
            flaw = min(flaws)
            if flaw.rule in (_Rule.REST, _Rule.SEAM):
                self._check_moving_seams(counts_per_unit)
            raise flaw.error()

    def check_steps_into(self, rows: Indices) -> None:
        q = self._samples.q
        for flaw in self._step_flaws(rows, q[rows] - q[rows - 1]):
            raise flaw.error()

    def _flaw(self, row: int, rule: _Rule, column: int, reason: str, detail: str) -> _Flaw:
        segment, sample = self._samples.locate(int(row))
        return _Flaw(segment, rule, sample, column, reason, detail)

    def _time_flaws(self) -> Iterator[_Flaw]:
        t, first, last = self._samples.t, self._samples.first, self._samples.last
        for (row,) in _first(~np.isfinite(t)):
            yield self._flaw(row, _Rule.SAMPLE, _TIME, "nonfinite_sample", f"t is {t[row]}")
        for (index,) in _first(t[first] != 0):
            detail = f"t is {t[first[index]]}, not 0"
            yield self._flaw(first[index], _Rule.START_TIME, _TIME, "time_grid_invalid", detail)
        dt_s = self._header.sampling.dt_s
        off_grid = abs(t[1:] - t[:-1] - dt_s) > _TIME_TOLERANCE_S
        off_grid[last[:-1]] = False
        for (row,) in _first(off_grid):
            detail = f"t goes from {t[row]} to {t[row + 1]}, but dt_s is {dt_s}"
            yield self._flaw(row + 1, _Rule.STEP, _TIME, "time_grid_invalid", detail)
        durations = [segment.duration_s for segment in self._header.segments]
        for (index,) in _first(abs(t[last] - durations) > _TIME_TOLERANCE_S):
            detail = f"t is {t[last[index]]}, but duration_s is {durations[index]}"
            yield self._flaw(last[index], _Rule.DURATION, _TIME, "duration_mismatch", detail)

    def _end_flaws(self) -> Iterator[_Flaw]:
        q, qd, first = self._samples.q, self._samples.qd, self._samples.first
        for rows in first, self._samples.last:
            for index, column in _first(abs(qd[rows]) > REST_RAD_S):
                detail = (
                    f"J{column + 1} moves at {qd[rows[index], column]} rad/s, "
                    "but a segment starts and ends at rest"
                )
                yield self._flaw(rows[index], _Rule.REST, column, "boundary_qd_nonzero", detail)
        gaps = abs(q[first[1:]] - q[first[1:] - 1])
        for seam, column in _first(gaps > SEAM_GAP_RAD):
            detail = f"J{column + 1} is {gaps[seam, column]} rad from the previous segment's end"
            reason = "boundary_q_discontinuity"
            yield self._flaw(first[seam + 1], _Rule.SEAM, column, reason, detail)

    def _torch_flaws(self) -> Iterator[_Flaw]:
        weld = np.array([segment.kind == "weld" for segment in self._header.segments])
        for (row,) in _first(self._samples.torch & ~weld[self._samples.segment]):
            yield self._flaw(row, _Rule.SAMPLE, COLUMNS, "torch_outside_weld", "the torch is on")

    def _column_flaws(self, start: int, stop: int) -> Iterator[_Flaw]:
        q, qd = self._samples.q[start:stop], self._samples.qd[start:stop]
        for index, column in _first(~(np.isfinite(q) & (abs(qd) <= self._speed_limits))):
            position, speed = q[index, column], qd[index, column]
            if np.isfinite(position) and np.isfinite(speed):
                reason = "qd_limit_exceeded"
                detail = f"moves at {speed} rad/s, beyond the limit of {self._speed_limits[column]}"
            else:
                reason, detail = "nonfinite_sample", f"has position {position}, velocity {speed}"
            yield self._flaw(start + index, _Rule.SAMPLE, column, reason, f"J{column + 1} {detail}")
        q = self._samples.q[start : stop + 1]
        yield from self._step_flaws(np.arange(start + 1, start + len(q)), q[1:] - q[:-1])

    def _step_flaws(self, rows: Indices, steps: Floats) -> Iterator[_Flaw]:
        too_far = abs(steps) > self._step_limits
        segment = self._samples.segment
        too_far[segment[rows] != segment[rows - 1]] = False
        for index, column in _first(too_far):
            detail = (
                f"J{column + 1} steps by {steps[index, column]} rad, "
                f"and its speed limit allows {self._step_limits[column]:g}"
            )
            yield self._flaw(rows[index], _Rule.STEP, column, "q_step_exceeded", detail)

    def _check_moving_seams(self, counts_per_unit: Sequence[float]) -> None:
        samples = self._samples
        earlier, later = samples.last[:-1], samples.first[1:]
        gaps = samples.q[later] - samples.q[earlier]
        moving = ~(samples.at_rest(earlier) & samples.at_rest(later))
        for (seam,) in _first(moving & (abs(gaps) > SAME_PLACE_RAD).any(axis=1)):
            counts = (gaps[seam, : len(counts_per_unit)] * counts_per_unit).tolist()
            listed = " ".join(repr(count).removesuffix(".0") for count in counts)
            raise RdtError(
                "segment_boundary_discontinuous",
                f"boundary={seam} gap_counts=[{listed}]",
                explanation=f"segments {seam} and {seam + 1} must meet, and at rest",
            )


def _first(flags: NDArray[np.bool_]) -> Iterator[tuple[int, ...]]:
    """The index of the first set flag, if there is one."""
    if flags.any():
        yield tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))
