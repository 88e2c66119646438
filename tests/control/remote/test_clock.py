import random
from collections import Counter
from fractions import Fraction

import pytest

from servocell.contract.reasons import Refusal
from servocell.control.remote.clock import BILLION, Budget, SourceClock
from tests.rig import MS

CEILING = 250 * MS
FAR = 2**62
HOST, SOURCE = 50_000 * MS, 7_000 * MS


def calibrated(budget=None):
    """The offset is known to be from HOST − SOURCE to 10 ms more."""
    clock = SourceClock(budget or Budget(100 * MS, 1_000_000, 10_000 * MS), CEILING)
    clock.calibrate(HOST, SOURCE, HOST + 10 * MS)
    return clock


def refusal(call, *arguments):
    with pytest.raises(Refusal) as caught:
        call(*arguments)
    return caught.value.error


def mapping(clock, after_ms, lifetime_ms=100, delay_ms=10, lease_ns=FAR):
    source_ns = SOURCE + after_ms * MS
    now_ns = HOST + (after_ms + delay_ms) * MS
    return clock.map(source_ns, source_ns + lifetime_ms * MS, now_ns, lease_ns)


class World:
    """A sender whose clock's rate wanders within the budget, often at its very edge."""

    def __init__(self, chance, drift_ppb):
        self.chance, self.drift_ppb = chance, drift_ppb
        self.knots = [(chance.randrange(1, 2**61), Fraction(chance.randrange(BILLION, 2**50)))]
        self.bias = chance.choice([[-1], [1], [-1, 1, 0, Fraction(1, 3)]])

    def host_at(self, source_ns):
        while self.knots[-1][0] <= source_ns:
            source, host = self.knots[-1]
            span = self.chance.randrange(10 * MS, 2000 * MS)
            error = self.chance.choice(self.bias) * Fraction(self.drift_ppb, BILLION)
            self.knots.append((source + span, host + span * (1 + error)))
        (s0, h0), (s1, h1) = next(
            pair
            for pair in zip(self.knots[-2::-1], self.knots[::-1], strict=False)
            if pair[0][0] <= source_ns
        )
        return h0 + (h1 - h0) * (source_ns - s0) / (s1 - s0)


def test_no_input_is_ever_given_more_than_its_true_life():
    outcomes = Counter()
    for seed in range(150):
        chance = random.Random(seed)
        drift_ppb = chance.choice([1, 50_000, 2_000_000, 100_000_000])
        budget = Budget(
            chance.choice([20, 100, 500]) * MS, drift_ppb, chance.choice([1, 10]) * BILLION
        )
        world, clock = World(chance, drift_ppb), SourceClock(budget, CEILING)
        down_ns, up_ns = (chance.choice([0, MS, 15 * MS, 120 * MS]) for _ in range(2))
        source_ns, now_ns = world.knots[0][0], 0
        for step in range(60):
            source_ns += chance.choice([0, MS, 20 * MS, 20 * MS, 700 * MS])
            true_ns = world.host_at(source_ns)
            stall_ns = chance.choice([0] * 9 + [300 * MS])
            now_ns = max(now_ns, -(-true_ns // 1) + chance.randint(0, up_ns) + stall_ns)
            lifetime_ns, lease_ns = (
                chance.randint(1, 400 * MS),
                now_ns + chance.randint(0, 500 * MS),
            )
            try:
                if step == 0 or chance.random() < 0.15:
                    clock.calibrate(true_ns // 1 - chance.randint(0, down_ns), source_ns, now_ns)
                    continue
                timing = clock.map(source_ns, source_ns + lifetime_ns, now_ns, lease_ns)
            except Refusal as refused:
                outcomes[refused.error] += 1
                continue
            outcomes["applied"] += 1
            true_deadline_ns = min(world.host_at(source_ns + lifetime_ns), true_ns + CEILING)
            assert timing.origin_ns <= true_ns, seed
            assert now_ns < timing.deadline_ns <= min(true_deadline_ns, lease_ns), seed
    assert outcomes.pop("applied") > 1500
    # An honest sender is never called inconsistent, backward or ahead of time.
    assert set(outcomes) == {
        "jog_clock_unqualified",
        "jog_clock_uncertainty_exceeded",
        "jog_clock_calibration_expired",
        "jog_input_too_old",
        "jog_input_deadline_expired",
    }


def test_an_input_is_mapped_by_the_low_end_less_drift_and_gets_no_latency_back():
    for delay_ms in 0, 50:
        origin_ns, deadline_ns = mapping(calibrated(), 1000, delay_ms=delay_ms)
        assert origin_ns == HOST + 999 * MS
        assert deadline_ns == origin_ns + 100 * MS - 100_000


def test_the_ceiling_and_the_lease_cut_a_deadline_short():
    assert mapping(calibrated(), 0, lifetime_ms=900).deadline_ns == HOST + CEILING
    assert mapping(calibrated(), 0, lease_ns=HOST + 11 * MS).deadline_ns == HOST + 11 * MS


def test_a_repeated_capture_keeps_its_earlier_deadline_even_after_a_refresh():
    clock = calibrated()
    first = mapping(clock, 20)
    clock.calibrate(HOST + 35 * MS, SOURCE + 30 * MS, HOST + 36 * MS)
    assert mapping(clock, 20, lifetime_ms=200, delay_ms=20).deadline_ns == first.deadline_ns


def test_a_refresh_only_ever_narrows_the_interval():
    clock = calibrated()
    clock.calibrate(HOST - 500 * MS, SOURCE + 1000 * MS, HOST + 1900 * MS)
    assert mapping(clock, 1000).origin_ns == HOST + 999 * MS
    clock.calibrate(HOST + 2004 * MS, SOURCE + 2000 * MS, HOST + 2900 * MS)
    assert mapping(clock, 2000).origin_ns == HOST + 2004 * MS


def test_a_one_way_timestamp_never_qualifies():
    clock = SourceClock(Budget(FAR, 1, FAR), CEILING)
    clock.probe(SOURCE)
    assert refusal(mapping, clock, 0) == "jog_clock_unqualified"
    assert refusal(clock.begin, HOST, SOURCE, HOST) == "jog_clock_unqualified"


def test_drift_widens_the_interval_until_it_is_replaced():
    clock = calibrated(Budget(12 * MS, 1_000_000, FAR))
    mapping(clock, 1000)
    assert refusal(mapping, clock, 1001) == "jog_clock_uncertainty_exceeded"
    clock.calibrate(HOST + 1960 * MS, SOURCE + 2000 * MS, HOST + 1961 * MS)
    assert refusal(mapping, clock, 1999) == "jog_clock_mapping_generation_mismatch"
    assert mapping(clock, 2000).origin_ns == HOST + 1960 * MS


def test_a_refused_input_from_the_future_does_not_block_later_ones():
    clock = calibrated()
    assert refusal(mapping, clock, 500, 100, -400) == "jog_input_entirely_future"
    assert mapping(clock, 100).origin_ns < HOST + 100 * MS
