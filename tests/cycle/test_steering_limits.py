"""Properties of jogs and streams, over many cycles."""

import numpy as np
import pytest

from tests.rig import COUNTS_PER_RAD, MS
from tests.steering import Bench, limited, optimal_s, sine_lags_s, step_s

COUNT = 1 / COUNTS_PER_RAD
AXES = 2


class Hostile:
    """Odd limits, uneven cycles with stalls, and input in bursts and gaps."""

    def __init__(self, seed, cycles):
        random = self.random = np.random.default_rng(seed)
        self.reach, self.velocity, self.acceleration, rise_s = (
            np.exp(random.uniform(*np.log(bounds), AXES))
            for bounds in ((0.02, 2), (0.1, 3), (0.5, 50), (0.002, 0.5))
        )
        self.jerk = np.where(random.random(AXES) < 0.2, np.inf, self.acceleration / rise_s)
        self.cycle_ns = int(random.choice([MS // 4, MS, MS, 4 * MS]))
        self.periods_ns = self.cycle_ns + random.integers(-50_000, 50_000, cycles)
        self.periods_ns[random.integers(1, cycles, cycles // 1000)] += 15 * MS
        gaps_ms = random.choice(
            [0, 5, 10, 33, 100, 900], cycles, p=[0.3, 0.3, 0.2, 0.15, 0.04, 0.01]
        )
        sent = np.cumsum(np.maximum(1, gaps_ms * MS // self.cycle_ns))
        self.sent = sent[sent < cycles]

    async def bench(self):
        jerks = [jerk if jerk < np.inf else None for jerk in self.jerk.tolist()]
        rows = self.velocity.tolist(), self.acceleration.tolist(), jerks, self.reach.tolist()
        return await Bench.of(*map(limited, *rows), cycle_ns=self.cycle_ns)

    def spells(self, values, length):
        """Each value goes on for some inputs, about `length` of them."""
        fresh = self.random.random(values.shape) < 1 / length
        rows = np.maximum.accumulate(np.where(fresh, np.arange(len(values))[:, np.newaxis], 0))
        return np.take_along_axis(values, rows, 0)

    def noise(self, sizes, length):
        shape = len(self.sent), AXES
        return self.random.normal(0, 1, shape) * self.spells(
            self.random.choice(sizes, shape), length
        )

    def check(self, trace):
        """The traces must also be each other's integrals, or their limits would say little."""
        position, velocity, acceleration = trace[:3]
        seconds, rounding = self.periods_ns[1:, np.newaxis] / 1e9, 1 + 1e-6
        assert (abs(position).max(0) <= self.reach + COUNT / 1000).all()
        assert (abs(velocity).max(0) <= self.velocity * rounding).all()
        assert (abs(acceleration).max(0) <= self.acceleration * rounding).all()
        assert (abs(np.diff(acceleration, axis=0) / seconds).max(0) <= self.jerk * rounding).all()
        for value, rate, bound, next_bound in (
            (position, velocity, self.velocity, self.acceleration),
            (velocity, acceleration, self.acceleration, self.jerk),
        ):
            mean = np.diff(value, axis=0) / seconds
            assert (abs(mean).max(0) <= bound * rounding).all()
            drift = abs(mean - (rate[1:] + rate[:-1]) / 2) / seconds
            assert (drift.max(0) <= next_bound / 4 * 1.001).all()
        assert trace.stops > 5 and not trace.overruns


@pytest.mark.parametrize("seed", range(40))
async def test_no_stream_of_targets_breaks_a_limit(seed):
    """Ten million cycles in all."""
    case = Hostile(seed, 250_000)
    steps = case.spells(case.noise([0.01, 0.5, 3], 30), 20)
    steps[-len(steps) // 4 :] += 2  # long enough for a slow axis to come to its limit
    positions = np.clip(steps + case.noise([0, 0, 1e-5, 0.01, 0.5], 50), -1, 1) * case.reach
    velocities = case.spells(case.noise([0, 0, 0, 1e-9, 0.1, 1, 1e300], 50), 3) * case.velocity
    for values, bad in (positions, np.nan), (positions, 2.001), (velocities, np.inf):
        values[case.random.random(values.shape) < 0.005] = bad
    ages_ns = case.random.integers(0, 30 * MS, len(case.sent))
    trace = (await case.bench()).stream(case.periods_ns, case.sent, positions, velocities, ages_ns)
    case.check(trace)
    assert trace.taken > trace.refused > 0
    assert (abs(trace.position).max(0) > 0.9 * case.reach).any()


@pytest.mark.parametrize("seed", range(20))
async def test_no_jog_breaks_a_limit(seed):
    case = Hostile(seed, 100_000)
    velocities = case.spells(case.noise([0, 1e-310, 0.01, 1, 5], 10), 15) * case.velocity
    trace = (await case.bench()).jog(case.periods_ns, case.sent, velocities)
    case.check(trace)
    assert trace.taken > trace.refused


@pytest.mark.parametrize("seed", range(24))
async def test_a_step_takes_the_optimal_time_and_never_overshoots(seed):
    random = np.random.default_rng(seed)
    bounds = (1e-3, 2), (0.2, 3), (0.5, 50), (5, 5000)
    distance, *limits = (float(np.exp(random.uniform(*np.log(each)))) for each in bounds)
    sign = random.choice([-1, 1])
    seconds, positions = await step_s(sign * distance, *limits)
    assert seconds == pytest.approx(optimal_s(distance, *limits), rel=0.01, abs=0.0011)
    assert (np.diff(sign * positions) >= -COUNT / 1000).all()
    assert distance - COUNT / 50 <= sign * positions[-1] <= distance + COUNT / 1000


@pytest.mark.parametrize("delay_ms", [0, 20])
async def test_a_sine_lags_no_more_than_ruckig_and_hardly_at_all_with_velocities(delay_ms):
    plain, fed_forward, oracle = await sine_lags_s(delay_ms)
    assert oracle == pytest.approx(0.061 + delay_ms / 1000, abs=0.01)
    assert 0.9 * oracle < plain <= 1.1 * oracle and abs(fed_forward) < 0.005


async def test_a_jerk_limited_jog_keeps_its_direction_to_a_limit_and_back_to_a_stop():
    bench = await Bench.of(limited(1, 4, 200), limited(1, 8, 20, 0.3), limited(1, 1, None))
    sent, direction = np.arange(0, 2400, 20), np.array([1, -0.5, 0.2])
    velocities = np.where(sent[:, np.newaxis] < 2000, direction, -direction)
    trace = bench.jog(np.full(4000, MS), sent, velocities)
    assert abs(trace.position - np.outer(trace.position[:, 0], direction)).max() < COUNT / 10
    assert trace.position[1999, 1] == pytest.approx(-0.3 + COUNT, abs=COUNT / 2)
    assert abs(trace.acceleration).max(0)[0] == pytest.approx(4) and trace.stops == 1


async def test_a_stop_during_a_change_of_direction_adds_little_speed_to_the_new_axis():
    bench = await Bench.of(limited(2, 4, 80), limited(2, 4, 80))
    velocities = [[2, 0]] * 7 + [[2, 2], [0, 0]]
    trace = bench.jog(np.full(2000, MS), [*range(0, 800, 100), 750], np.array(velocities))
    assert trace.velocity[:, 1].max() == pytest.approx(0.2, abs=0.01)
    ends = [np.flatnonzero(speeds)[-1] for speeds in trace.velocity.T]
    assert abs(ends[0] - ends[1]) < 200
