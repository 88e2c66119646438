import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from servocell import Refused
from servocell.client.planning import plan_move
from tests.client.described import THREE, axes_of


def scale(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


@st.composite
def moves(draw):
    """Any limits; poses anywhere, at the limits, and as close together as floats allow."""
    described, start, target = [], [], []
    for _ in range(draw(st.integers(1, 4))):
        low = draw(st.sampled_from([0.0, -0.001, -3.1, -600.0, 40.0]))
        high = low + draw(scale(-2, 3))
        pose = st.floats(low, high) | st.sampled_from([low, high])
        start.append(draw(pose))
        nearby = scale(-16, -1).map(lambda step, at=start[-1], high=high: min(at + step, high))
        target.append(draw(pose | nearby | st.just(start[-1])))
        limits = {"max_velocity": draw(scale(-2, 2)), "max_acceleration": draw(scale(-2, 4))}
        described.append({"min_position": low, "max_position": high, **limits})
    return axes_of(*described), np.array(start), np.array(target), draw(scale(-3, 0))


def curve_of(plan):
    """Positions and velocities along every Hermite segment: samples × segments × axes."""
    u = np.linspace(0, 1, 65)[:, None, None]
    h = np.diff(plan.time_ns)[:, None] / 1e9
    d, v0, v1 = np.diff(plan.positions, axis=0), plan.velocities[:-1], plan.velocities[1:]
    a, b = 3 * d - h * (2 * v0 + v1), -2 * d + h * (v0 + v1)
    return plan.positions[:-1] + u * (h * v0 + u * (a + u * b)), v0 + u * (2 * a + 3 * u * b) / h


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(moves())
def test_every_plan_runs_from_rest_to_rest_within_the_limits(move):
    axes, start, target, speed = move
    plan = plan_move(axes, start, target, axes.mask(), speed)
    assert 2 <= len(plan.time_ns) <= 8
    assert plan.time_ns[0] == 0 and (np.diff(plan.time_ns) > 0).all()
    assert (plan.positions[[0, -1]] == [start, target]).all()
    assert not plan.velocities[[0, -1]].any()
    positions, velocities = curve_of(plan)
    rounding = 4 * np.spacing(np.maximum(abs(start), abs(target)))
    assert (positions >= np.minimum(start, target) - rounding).all()
    assert (positions <= np.maximum(start, target) + rounding).all()
    assert (abs(velocities) <= speed * axes.max_velocity).all()
    accelerations = np.diff(plan.velocities, axis=0) / (np.diff(plan.time_ns)[:, None] / 1e9)
    assert (abs(accelerations) <= speed * axes.max_acceleration).all()


@pytest.mark.parametrize("distance", [1e-3, 0.1, 2])
@pytest.mark.parametrize("speed", [1, 0.1])
def test_a_move_uses_the_declared_jerk_of_the_axis_that_has_least_to_spare(distance, speed):
    axes = axes_of({"max_jerk": 500}, {"max_jerk": 7}, {})
    plan = plan_move(axes, np.zeros(3), distance * np.array([1, -0.5, 0.1]), 7, speed)
    h, v = np.diff(plan.time_ns)[:, None] / 1e9, plan.velocities
    jerks = 6 * (h * (v[:-1] + v[1:]) - 2 * np.diff(plan.positions, axis=0)) / h**3
    assert 0.99 * 7 * speed < abs(jerks[:, 1]).max() <= 7 * speed


@pytest.mark.parametrize(("speed", "seconds"), [(1, 2.25), (0.1, 20.25)])
def test_a_long_move_cruises_at_the_fraction_of_the_limit(speed, seconds):
    plan = plan_move(THREE, np.zeros(3), np.array([2.0, -1, 0]), 7, speed)
    assert plan.time_ns[-1] / 1e9 == pytest.approx(seconds, rel=2e-3)
    assert abs(plan.velocities).max(0) == pytest.approx([speed, speed / 2, 0], rel=2e-3)
    assert plan.positions[:, 1] == pytest.approx(plan.positions[:, 0] / -2)


@pytest.mark.parametrize("speed", [0, -1, 1.01, 50, float("nan")])
def test_a_speed_that_is_no_fraction_is_refused(speed):
    with pytest.raises(ValueError, match="fraction of the limits"):
        plan_move(THREE, np.zeros(3), np.ones(3), 7, speed)


def test_a_target_outside_the_travel_is_refused_by_axis():
    with pytest.raises(Refused, match=r"J2: .*-2\.5 rad") as refusal:
        plan_move(THREE, np.zeros(3), np.array([0, -2.5, 0]), 7, 1)
    assert (refusal.value.reason, refusal.value.axes) == ("outside_limits", ("J2",))


def test_an_axis_outside_its_travel_may_hold_or_come_inward_only():
    start = np.array([2.5, 0, 0])
    for target in [2.5, 1, 0], [2.2, 0, 0], [-2, 0, 0]:
        assert plan_move(THREE, start, np.array(target), 7, 1).positions[-1].tolist() == target
    with pytest.raises(Refused, match="J1") as refusal:
        plan_move(THREE, start, np.array([2.6, 0, 0]), 7, 1)
    assert refusal.value.reason == "outside_limits"
