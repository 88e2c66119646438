"""Telemetry, cut down to what the scope and the health panel draw."""

from collections import deque

import msgspec
import numpy as np

from servocell.contract.signals import Signals, thin

_STRETCH_NS = 20_000_000  # Each gives its lowest and its highest sample.
_HEALTH_S = 10
_TRACES = "target", "position", "following_error", "torque"


class Traces(msgspec.Struct):
    """As little-endian float32: points × signals × axes. Times count from `start_s`."""

    start_s: float
    end_s: float
    follows: bool  # with no cycle missing since the last
    times: bytes
    values: bytes


class Health(msgspec.Struct):
    """Of the last 10 s, except that `late` counts all cycles that were seen."""

    work_ns: float
    worst_work_ns: int
    worst_lateness_ns: int
    late: int


def traces(signals: Signals, follows: bool) -> Traces:
    start_ns, end_ns = int(signals.time_ns[0]), int(signals.time_ns[-1])
    points = 2 * max(1, round((end_ns - start_ns) / _STRETCH_NS))
    columns = np.hstack([getattr(signals, name) for name in _TRACES])
    times, values = (part.astype("<f4").tobytes() for part in thin(signals.time_s, columns, points))
    return Traces(start_ns / 1e9, end_ns / 1e9, follows, times, values)


class HealthMeter:
    """A cycle is late if it woke a whole period after its time, so that one was missed."""

    def __init__(self, cycle_ns: int) -> None:
        self._cycle_ns = cycle_ns
        self._recent: deque[tuple[int, float, int, int]] = deque()
        self._late = 0

    def add(self, signals: Signals) -> Health:
        now_ns, work, lateness = int(signals.time_ns[-1]), signals.work_ns, signals.lateness_ns
        self._recent.append((now_ns, float(np.median(work)), int(work.max()), int(lateness.max())))
        while self._recent[0][0] < now_ns - _HEALTH_S * 10**9:
            self._recent.popleft()
        self._late += int((lateness >= self._cycle_ns).sum())
        _, typical, worst, latest = zip(*self._recent, strict=True)
        return Health(float(np.median(typical)), max(worst), max(latest), self._late)
