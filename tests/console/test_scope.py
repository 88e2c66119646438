import numpy as np

from servocell.console import scope
from servocell.contract.layout import dtype_of
from servocell.contract.signals import Signals
from servocell.contract.telemetry import CycleRecord


def cycles(count, start_s=0):
    records = np.zeros(count, dtype_of(CycleRecord))
    records["t_ns"] = start_s * 10**9 + np.arange(count) * 10**6
    records["ax"]["pdo_fresh"] = records["ax"]["torque_valid"] = 1
    return records


def test_a_peak_of_one_cycle_reaches_the_page_at_its_own_time():
    records = cycles(400)
    records["ax"]["position"][123, 1], records["ax"]["torque_raw"][377, 0] = -50, 2500
    sent = scope.traces(Signals.of(records, np.array([100.0, 100.0])), True)
    times, values = (np.frombuffer(p, "<f4").reshape(-1, 4, 2) for p in (sent.times, sent.values))
    assert len(values) == 40
    for signal, axis, peak, when in (2, 1, 0.5, 0.123), (3, 0, 2.5, 0.377):
        row = values[:, signal, axis].argmax()
        assert (values[row, signal, axis], times[row, signal, axis]) == (peak, np.float32(when))


def test_health_forgets_an_old_worst_but_not_that_a_cycle_was_late():
    meter, records, scale = scope.HealthMeter(10**6), cycles(100), np.ones(1)
    records["cycle_jitter_ns"][[5, 6]] = 3 * 10**6, 999_999
    assert meter.add(Signals.of(records, scale)).worst_lateness_ns == 3 * 10**6
    later = meter.add(Signals.of(cycles(100, start_s=11), scale))
    assert (later.worst_lateness_ns, later.late) == (0, 1)
