from hypothesis import given
from hypothesis import strategies as st

from servocell.client.link import Probe, report

delays = st.lists(st.tuples(st.integers(1, 10**7), st.integers(1, 10**7)), min_size=3, max_size=20)


def probes(trips, offset_ns, drift_ppb):
    for place, (up_ns, down_ns) in enumerate(trips):
        read_ns = place * 10**9 + up_ns
        host_ns = offset_ns + read_ns + int(read_ns * drift_ppb / 10**9)
        yield Probe(place * 10**9, host_ns, read_ns + down_ns)


@given(delays, st.integers(0, 2**60), st.integers(-(10**7), 10**7))
def test_neither_offset_nor_unequal_delay_passes_for_drift(trips, offset_ns, drift_ppb):
    found = report(list(probes(trips, offset_ns, drift_ppb)))
    assert found.proven_drift_ppb <= abs(drift_ppb) + 2
    widening_ns = 2 * found.drift_ppb * found.calibration_max_age_ns / 1e9
    assert found.max_uncertainty_ns > max(map(sum, trips)) + widening_ns


def test_a_clock_that_runs_fast_raises_the_proposed_drift():
    found = report(list(probes([(1000, 9000)] * 9, 5, 7_000_000)))
    assert 13_900_000 < found.drift_ppb <= 14_000_000
