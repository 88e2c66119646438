"""Mapping a remote sender's clock onto the host's, always erring early. Pure: no I/O, no clock.

The offset, host − source, is known only as an interval, since a link's two directions can be
unequally slow. Inputs are mapped by its low end, so a slow link shortens their life.
"""

from typing import NamedTuple

from servocell.contract.reasons import Reason, Refusal

BILLION = 1_000_000_000

_MAX_INT64 = 2**63 - 1


class Budget(NamedTuple):
    """What the operator has measured. Any zero switches remote jog off."""

    max_uncertainty_ns: int
    drift_ppb: int
    calibration_max_age_ns: int

    def drift_ns(self, elapsed_ns: int) -> int:
        return -(-abs(elapsed_ns) * self.drift_ppb // BILLION)


class Timing(NamedTuple):
    """An input in host time. Neither is later than the truth."""

    origin_ns: int
    deadline_ns: int


class _Calibration(NamedTuple):
    low_ns: int
    high_ns: int
    source_ns: int  # when those bounds held
    host_ns: int


class SourceClock:
    """One sender's clock. A refused calibration or input changes nothing."""

    def __init__(self, budget: Budget, max_input_age_ns: int) -> None:
        self._budget = budget
        self._max_input_age_ns = max_input_age_ns
        self._calibration: _Calibration | None = None
        self._sampled_ns = 0  # the newest calibration sample
        self._replaced_ns = 0  # the sample with which this mapping took over from a lapsed one
        self._captured_ns = 0  # the newest input
        self._deadline_ns = _MAX_INT64  # and its deadline

    def probe(self, source_ns: int) -> None:
        """The first step of a calibration. A one-way timestamp bounds nothing."""
        self._check(source_ns, self._sampled_ns)
        self._sampled_ns = source_ns

    def calibrate(self, host_tx_ns: int, source_ns: int, host_rx_ns: int) -> None:
        """The sender read `source_ns` between the host's two times."""
        self._check(source_ns, self._sampled_ns)
        low_ns, high_ns = host_tx_ns - source_ns, host_rx_ns - source_ns
        replaces = False
        if self._calibration:
            try:
                old_low_ns, old_high_ns = self._offset(source_ns, host_rx_ns)
                low_ns, high_ns = max(low_ns, old_low_ns), min(high_ns, old_high_ns)
            except Refusal:
                replaces = True
        if low_ns > high_ns:
            raise Refusal(Reason.JOG_CLOCK_EXCHANGE_INCONSISTENT)
        if high_ns - low_ns > self._budget.max_uncertainty_ns:
            raise Refusal(Reason.JOG_CLOCK_UNCERTAINTY_EXCEEDED)
        self._calibration = _Calibration(low_ns, high_ns, source_ns, host_rx_ns)
        self._sampled_ns = source_ns
        if replaces:
            self._replaced_ns = source_ns

    def begin(self, host_tx_ns: int, source_ns: int, host_rx_ns: int) -> None:
        """Begin's sample is one more calibration, and no input may be older than it."""
        if not self._calibration:
            raise Refusal(Reason.JOG_CLOCK_UNQUALIFIED)
        self.calibrate(host_tx_ns, source_ns, host_rx_ns)
        self._earliest(source_ns, host_rx_ns)
        self._captured_ns = source_ns

    def map(self, source_ns: int, source_deadline_ns: int, now_ns: int, lease_ns: int) -> Timing:
        """`lease_ns` is the lease's deadline."""
        self._check(source_ns, self._captured_ns)
        if source_deadline_ns > _MAX_INT64:
            raise Refusal(Reason.JOG_CLOCK_ARITHMETIC_RANGE)
        if (lifetime_ns := source_deadline_ns - source_ns) <= 0:
            raise Refusal(Reason.JOG_CLOCK_INVALID_BUDGET_OR_EXCHANGE)
        if source_ns < self._replaced_ns:
            raise Refusal(Reason.JOG_CLOCK_MAPPING_GENERATION_MISMATCH)
        origin_ns = self._earliest(source_ns, now_ns)
        # The lifetime is on the sender's clock too, which may be running fast.
        lifetime_ns -= self._budget.drift_ns(lifetime_ns)
        deadline_ns = min(origin_ns + min(lifetime_ns, self._max_input_age_ns), lease_ns)
        if source_ns == self._captured_ns:
            deadline_ns = min(deadline_ns, self._deadline_ns)
        if deadline_ns <= now_ns:
            raise Refusal(Reason.JOG_INPUT_DEADLINE_EXPIRED)
        self._captured_ns, self._deadline_ns = source_ns, deadline_ns
        return Timing(origin_ns, deadline_ns)

    def _check(self, source_ns: int, previous_ns: int) -> None:
        if not all(self._budget):
            raise Refusal(Reason.JOG_CLOCK_UNQUALIFIED)
        if not source_ns:
            raise Refusal(Reason.JOG_CLOCK_INVALID_BUDGET_OR_EXCHANGE)
        if source_ns > _MAX_INT64:
            raise Refusal(Reason.JOG_CLOCK_ARITHMETIC_RANGE)
        if source_ns < previous_ns:
            raise Refusal(Reason.JOG_CLOCK_MOVED_BACKWARDS)

    def _earliest(self, source_ns: int, now_ns: int) -> int:
        earliest_ns = source_ns + self._offset(source_ns, now_ns)[0]
        if earliest_ns > now_ns:
            raise Refusal(Reason.JOG_INPUT_ENTIRELY_FUTURE)
        if now_ns - earliest_ns > self._max_input_age_ns:
            raise Refusal(Reason.JOG_INPUT_TOO_OLD)
        return earliest_ns

    def _offset(self, source_ns: int, now_ns: int) -> tuple[int, int]:
        if not (known := self._calibration):
            raise Refusal(Reason.JOG_CLOCK_UNQUALIFIED)
        if now_ns - known.host_ns > self._budget.calibration_max_age_ns:
            raise Refusal(Reason.JOG_CLOCK_CALIBRATION_EXPIRED)
        drift_ns = self._budget.drift_ns(source_ns - known.source_ns)
        low_ns, high_ns = known.low_ns - drift_ns, known.high_ns + drift_ns
        if high_ns - low_ns > self._budget.max_uncertainty_ns:
            raise Refusal(Reason.JOG_CLOCK_UNCERTAINTY_EXCEEDED)
        return low_ns, high_ns
