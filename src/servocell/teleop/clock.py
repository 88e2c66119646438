"""Whether the clock that deadlines are kept by can be trusted. Other clocks are its witnesses."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

Clock = Callable[[], int]

MAX_JUMP_NS = 2_000_000
MAX_DRIFT = 0.01  # far above any crystal, and above NTP's 500 ppm of steering

_SPAN_NS = 1_000_000_000  # Drift is judged over this long, so no allowance builds up.


class Clocks(NamedTuple):
    elapsed: Clock  # keeps the deadlines; stands still during a suspend
    boot: Clock  # the same, but counts a suspend
    raw: Clock  # the same, but nothing steers it
    wall: Clock


def host_clocks() -> Clocks:
    boot, raw = (
        partial(time.clock_gettime_ns, one)
        for one in (time.CLOCK_BOOTTIME, time.CLOCK_MONOTONIC_RAW)
    )
    return Clocks(time.monotonic_ns, boot, raw, time.time_ns)


class ClockWatch:
    """With `max_wall_step_ns`, the time of day is in use too, and must not be set."""

    def __init__(self, clocks: Clocks, max_wall_step_ns: int | None = None) -> None:
        self._clocks = clocks
        self._max_wall_step_ns = max_wall_step_ns
        self._first = self._recent = self._read()
        self._latest_ns = self._first[-1]

    def doubt(self) -> str:
        """Empty while the clock is trusted."""
        reading = before_ns, *_, after_ns = self._read()
        if not self._latest_ns <= before_ns <= after_ns:
            return "the clock ran backwards"
        self._latest_ns = after_ns
        span_ns = after_ns - self._recent[0]
        if _gap_ns(self._first, reading, 1) > MAX_JUMP_NS:
            return "the host was suspended"
        if _gap_ns(self._recent, reading, 2) > MAX_JUMP_NS + MAX_DRIFT * span_ns:
            return f"the clock is being steered by more than {MAX_DRIFT:.0%}"
        allowed_ns = self._max_wall_step_ns
        if allowed_ns is not None and _gap_ns(self._first, reading, 3) > allowed_ns:
            return "the time of day was set"
        if span_ns > _SPAN_NS:
            self._recent = reading
        return ""

    def _read(self) -> tuple[int, ...]:
        elapsed, boot, raw, wall = self._clocks
        return elapsed(), boot(), raw(), wall(), elapsed()


def _gap_ns(old: tuple[int, ...], new: tuple[int, ...], witness: int) -> int:
    """The least that the two clocks differ by, however long we were preempted between reads."""
    passed_ns = new[witness] - old[witness]
    return max(passed_ns - (new[-1] - old[0]), new[0] - old[-1] - passed_ns)
