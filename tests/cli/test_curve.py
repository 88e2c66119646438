import numpy as np
import pytest

from servocell.cli.curve import fit_curve
from servocell.cli.spreadsheet import Sheet, SheetError
from tests.client.described import axes_of

TRAVEL, VELOCITY, ACCELERATION = 2.0, 1.5, 5.0
AXES = axes_of(*2 * [{"max_velocity": VELOCITY, "max_acceleration": ACCELERATION}])


def fit(times, *columns):
    positions = dict(zip(AXES.names, np.array(columns, float), strict=False))
    sheet = Sheet(np.array(times, float), positions, list(range(2, len(times) + 2)))
    curve = fit_curve(sheet, AXES)
    position, velocity, acceleration = sampled(curve)
    assert (np.diff(curve.time_s) > 1e-9).all()
    assert np.abs(position).max() <= TRAVEL + 1e-12
    assert np.abs(velocity).max() <= VELOCITY
    assert np.abs(acceleration).max() <= ACCELERATION
    assert not curve.velocities[[0, -1]].any()
    assert curve.positions[[0, -1]].tolist() == np.array(columns).T[[0, -1]].tolist()
    return curve


def sampled(curve):
    """The Hermite basis and its derivatives, at 21 places in each piece."""
    span = np.diff(curve.time_s)[:, None]
    q, v = curve.positions, curve.velocities
    weights = np.array([q[:-1], v[:-1] * span, q[1:], v[1:] * span])
    basis = [[2, -3, 0, 1], [1, -2, 1, 0], [-2, 3, 0, 0], [1, -1, 0, 0]]
    u = np.linspace(0, 1, 21)
    return [
        np.einsum("bu,bpa->upa", [np.polyval(np.polyder(b, order), u) for b in basis], weights)
        / span**order
        for order in range(3)
    ]


def test_sparse_and_uneven_rows_are_met_on_time_without_overshoot():
    times, rows = [0, 1.5, 2.1, 5, 6], [0, 0.8, 1, 1, 0.5]
    curve = fit(times, rows)
    assert curve.time_s.tolist() == times
    assert curve.positions[:, 0].tolist() == rows
    position = sampled(curve)[0]
    assert position.max() < 1 + 2e-4
    assert position[:, 2] == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(("rate_hz", "decimals"), [(100, 12), (100, 4), (1000, 4), (30, 4)])
def test_dense_rows_keep_their_timing_though_they_were_rounded(rate_hz, decimals):
    times = np.linspace(0, 4, 4 * rate_hz + 1)
    curve = fit(times, (0.4 - 0.4 * np.cos(np.pi * times / 2)).round(decimals))
    assert curve.time_s[-1] == 4


def test_rows_that_start_and_end_at_speed_take_little_longer():
    times = np.linspace(0, 4, 401)
    curve = fit(times, 0.6 * np.sin(np.pi * times / 2), 0.3 * np.sin(np.pi * times / 2))
    assert 4 < curve.time_s[-1] < 4.3
    position = sampled(curve)[0]
    assert position[..., 1] == pytest.approx(position[..., 0] / 2, abs=1e-4)


def test_two_rows_at_nearly_full_speed_become_a_trapezoid():
    assert fit([0, 2], [-1.4, 1.4]).time_s[-1] == pytest.approx(2 + 1.4 / ACCELERATION, abs=0.05)


@pytest.mark.parametrize("seed", range(200))
def test_any_rows_that_pass_give_a_curve_within_every_limit(seed):
    random = np.random.default_rng(seed)
    gaps = 10 ** random.uniform(*sorted(random.uniform(-3.5, 0.7, 2)), random.integers(1, 40))
    steps = random.choice([-1, 0, 1, random.uniform(-1, 1)], (2, len(gaps))) * VELOCITY * gaps
    start = random.choice([0, TRAVEL, -1.99], (2, 1))
    fit(np.append(0, gaps.cumsum()), *np.hstack([start, steps]).cumsum(1).clip(-TRAVEL, TRAVEL))


def test_a_row_out_of_reach_is_refused_by_its_line():
    with pytest.raises(SheetError, match=r"line 3: J2 is 45 rad, outside .* 'J2 \(deg\)'"):
        fit([0, 100], [0, 0], [0, 45])


def test_a_row_that_comes_too_soon_is_refused_with_a_speed_that_fits():
    with pytest.raises(SheetError, match=r"line 4: J1 would need 4 rad/s .* --speed 0\.37"):
        fit([0, 1, 1.25], [0, 0, 1])
