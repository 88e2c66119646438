import numpy as np
import pytest

from servocell import Refused
from servocell.client.paths.shape import through
from servocell.client.paths.timing import time_path
from servocell.client.paths.waypoints import MAX_WAYPOINTS, rows_from
from servocell.client.planning import plan_move
from servocell.contract.codes import Result
from tests.client.described import THREE
from tests.client.paths.played import axes_on, peaks, plan_of, play
from tests.rig import axis, machine, powered


def timed(axes, start, waypoints, speed=1.0):
    rows, mask = rows_from(axes, np.array(start, float), waypoints)
    return time_path(axes, through(axes, rows), mask, speed)


def hostile_rows(random, count):
    """Steps of any size, reversals, waits, near repeats, and rows exactly on a limit."""
    sizes = 10 ** random.uniform(*sorted(random.uniform(-7, 0.6, 2)), (count, 1))
    steps = random.choice([-1, 0, 1, *random.uniform(-1, 1, 3)], (count, 3)) * sizes
    steps[0, 0] = 0.001
    start = random.choice([0, 2, -2, -1.99], 3) * [0, 1, 1]
    return start, (start + steps.cumsum(axis=0)).clip(-2, 2)


@pytest.mark.parametrize("seed", range(6))
async def test_the_core_admits_any_path_and_each_keeps_its_limits_and_waypoints(seed):
    random = np.random.default_rng(seed)
    limits = (10 ** random.uniform([-0.3, 0, 1.3], [0.5, 1.5, 3], (3, 3))).tolist()
    cell = machine(
        *[axis({"max_velocity": v}, max_acceleration=a, max_jerk=j) for v, a, j in limits]
    )
    axes = axes_on(cell)
    async with powered(cell) as rig:
        for _ in range(20):
            start, rows = hostile_rows(random, random.integers(2, 20))
            speed = random.choice([1, 1, 0.3])
            trajectory = timed(axes, start, rows, speed)
            result, violation = await rig.prepare(plan_of(trajectory), check_only=True)
            assert not violation and (not result or result.result == Result.PREPARED)

            positions = trajectory.positions
            assert (positions[[0, -1]] == [start, rows[-1]]).all()
            assert not trajectory.velocities[[0, -1]].any()
            bounds = axes.max_velocity, axes.max_acceleration, axes.max_jerk
            assert (np.array(peaks(trajectory)) <= speed * np.array(bounds)).all()
            assert (positions <= np.vstack([start, rows]).max(axis=0) + axes.tolerance).all()
            assert (positions >= np.vstack([start, rows]).min(axis=0) - axes.tolerance).all()
            assert miss(positions, rows) <= axes.max_acceleration.max() * 0.004**2


def miss(positions, waypoints):
    """How near the line through the positions comes to the waypoint that it misses most."""
    steps, offsets = np.diff(positions, axis=0), waypoints[:, None] - positions[:-1]
    along = (offsets * steps).sum(axis=2) / np.maximum((steps**2).sum(axis=1), 1e-30)
    return abs(offsets - along.clip(0, 1)[..., None] * steps).max(axis=2).min(axis=1).max()


async def test_a_path_is_played_through_its_waypoints_faster_than_by_stopping_at_each():
    async with powered() as rig:
        axes, start = axes_on(rig.machine), rig.held
        rows = np.array([[0.3, 0.1], [0.6, 0.3], [0.9, 0.4], [1.0, 0.8]])
        targets = await play(rig, timed(axes, start, rows))
        assert miss(targets, rows) < 2e-5
        legs = zip([start, *rows], rows, strict=False)
        stopping_ms = sum(plan_move(axes, a, b, 3, 1).time_ns[-1] for a, b in legs) / 1e6
        assert len(targets) < 0.8 * stopping_ms


def test_a_circle_of_many_points_is_run_at_nearly_the_velocity_limit():
    angle = np.linspace(0, 2 * np.pi, 2000)
    rows = np.c_[np.sin(angle), -np.cos(angle)]
    fastest_s = 4 * np.sqrt(2) + 0.2  # The faster axis is at 1 rad/s, but for the two ramps.
    assert 1 < timed(THREE, [0, -1, 0], rows).time_ns[-1] / 1e9 / fastest_s < 1.08


def test_an_axis_that_waits_between_two_waypoints_is_quite_still():
    positions = timed(THREE, [0, 0, 2.5], [{"J1": 1}, {"J2": 1}, {"J1": 0}]).positions
    crossing = (positions[:, 1] > 0.01) & (positions[:, 1] < 0.99)
    assert (positions[crossing, 0] == 1).all() and (positions[:, 2] == 2.5).all()


def test_rows_columns_and_named_waypoints_are_the_same_path():
    forms = (
        [[1, 0], [1, 0], [1, 0.5]],
        {"J2": [0, 0.5], "J1": [1, 1]},
        iter([{"J1": 1}, [1, 0.5]]),
    )
    for form in forms:
        rows, mask = rows_from(THREE, np.zeros(3), form)
        assert (rows.tolist(), mask) == ([[0, 0, 0], [1, 0, 0], [1, 0.5, 0]], 3)


@pytest.mark.parametrize(
    ("waypoints", "message"),
    [
        ([], "1 to 20,000"),
        (0.5, "1 to 20,000"),
        (np.zeros((MAX_WAYPOINTS + 1, 3)), "1 to 20,000"),
        ([0.1, 0.2, 0.3], "one column"),
        ([[0, np.nan]], "not a finite"),
        ([{"J1": 1}, {"J7": 1}], "no axis 'J7'"),
        ([[2, 0], [-2, 0]] * 200, "Split it"),
    ],
)
def test_bad_waypoints_are_refused_with_the_cause(waypoints, message):
    with pytest.raises(ValueError, match=message):
        timed(THREE, [0, 0, 0], waypoints)


def test_nothing_is_planned_outside_the_travel():
    for start, rows, message in [
        ([0, 0, 0], [[1, 0], [0, 2.1]], "J2.*point 2"),
        ([0, 2.5, 0], [[1, 2.2], [0, 0]], "J2 is outside"),
    ]:
        with pytest.raises(Refused, match=message) as refusal:
            timed(THREE, start, rows)
        assert (refusal.value.reason, refusal.value.axes) == ("outside_limits", ("J2",))
