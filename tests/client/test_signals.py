import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from servocell import Signals, thin
from servocell.client.telemetry import RECORD
from tests.client.described import axes_of


def test_counts_become_units_by_the_home_offset_and_the_sign():
    records = np.zeros(2, RECORD)
    records["t_ns"], records["axis_enable_mask"] = [5_000_000, 7_000_000], 0b10
    ax = records["ax"][:, 1]
    ax["position"], ax["target"], ax["native_home_position_offset"] = 2**31 - 1, 2**31 - 501, 1001
    ax["velocity_actual_counts_per_s"], ax["torque_raw"] = 250, -1500
    ax["pdo_fresh"] = ax["velocity_actual_valid"] = ax["torque_valid"] = [1, 0]
    signals = Signals.of(records, axes_of({}, {"counts_per_unit": 1000, "sign": -1}).scale)
    assert signals.position[0, 1] == -(2**31 + 1000) / 1000
    assert signals.following_error[0, 1] == pytest.approx(0.5)
    assert (signals.velocity[0, 1], signals.torque[0, 1]) == (-0.25, 1.5)
    assert signals.time_s.tolist() == [0, 0.002]
    assert signals.enabled.tolist() == [[False, True]] * 2
    lost = signals[1:]
    assert np.isnan([lost.position, lost.following_error, lost.velocity, lost.torque]).all()


def test_a_cell_gives_a_move_in_its_own_units(cell, robot):
    after = cell.telemetry_cursor()
    robot.move_to([0.02, -0.01])
    signals = cell.signals(after=after)
    assert signals.sequence[0] == after + 1
    assert signals.target[-1] == pytest.approx([0.02, -0.01], abs=1e-4)
    assert signals.position[-1] == pytest.approx(cell.position, abs=1e-3)
    followed = Signals.joined(itertools.islice(cell.follow_signals(after), 2))
    assert np.array_equal(followed.target[:10], signals.target[:10])
    assert len(cell.signals(0.01)) >= 10
    with pytest.raises(ValueError, match="0 s or more"):
        cell.signals(-1)


@given(st.integers(0, 500), st.integers(2, 60), st.integers(0, 99))
def test_thinning_keeps_real_samples_in_order_and_the_extremes(count, points, seed):
    values = np.random.default_rng(seed).normal(size=(count, 3))
    times, kept = thin(np.arange(count), values, points)
    assert len(kept) <= points and (np.diff(times, axis=0) >= 0).all()
    assert np.array_equal(kept, np.take_along_axis(values, times, axis=0))
    if count:
        assert np.array_equal(np.ptp(kept, axis=0), np.ptp(values, axis=0))


def test_thinning_keeps_a_single_cycle_beside_lost_ones():
    values = np.zeros(100_000)
    values[[777, 778, 50_001]] = np.nan, 3, -2
    values[90_000:] = np.nan
    times, kept = thin(np.arange(100_000), values, 100)
    assert (kept[times == 778], kept[times == 50_001]) == (3, -2)
    assert np.array_equal(np.isnan(kept), times >= 90_000)
