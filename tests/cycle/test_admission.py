import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from servocell.contract.codes import Cause, CommandReason, Limit, Op
from servocell.core.plans import check_plan
from servocell.ipc.messages import News
from servocell.ipc.plan import new_plan_file, write_plan
from tests.rig import axis, machine, points, powered

ONE_AXIS = machine(axis())
NO_ACCELERATION = machine(axis(max_acceleration=1e9))


def check(seconds, positions, velocities=None, cell=ONE_AXIS, program=None, **changes):
    plan = points(seconds, np.c_[positions], None if velocities is None else np.c_[velocities])
    fd = new_plan_file()
    try:
        write_plan(fd, plan._replace(**changes))
        return check_plan(cell, fd, len(seconds), program)
    finally:
        os.close(fd)


@pytest.mark.parametrize(
    ("plan", "limit", "point", "value", "bound"),
    [
        (([0, 9], [0, 2.001]), Limit.POSITION, 1, 2.001, 2),
        (([0, 9], [0, -2.001]), Limit.POSITION, 1, -2.001, -2),
        (([0, 1], [0, 1.01]), Limit.SEGMENT_VELOCITY, 1, 1.01, 1),
        (([0, 1], [0, 0.5], [0, 1.2]), Limit.VELOCITY, 1, 1.2, 1),
        (([0, 1], [0, 0.7], [0, 0]), Limit.VELOCITY_PEAK, 1, 1.05, 1),
        (([0, 1], [1.9, 1.9], [0.5, -0.5]), Limit.POSITION_PEAK, 1, 2.025, 2),
        (([0, 1], [-1.9, -1.9], [-0.5, 0.5]), Limit.POSITION_PEAK, 1, -2.025, -2),
        (([0, 0.1], [0, 0.025], [0, 0.5]), Limit.ACCELERATION, 1, 5, 4),
        (([0, 0.1, 0.2], [0, 0, 0.05]), Limit.ACCELERATION, 2, 5, 4),
        (([0, 1], [2.1, 2.2]), Limit.OUTWARD, 1, 2.2, 2),
        (([0, 1], [2, 1.9], [0.1, 0]), Limit.OUTWARD, 0, 2, 2),
        (([0, 1], [1.9, 2], [0, 0.1]), Limit.OUTWARD, 1, 2, 2),
        (([0, 9], [2.1, -2.1]), Limit.OUTWARD, 1, -2.1, -2),
        (([0, 1], [1e6, 0]), Limit.COUNT_RANGE, 0, 1e6, 1029.437),
        (([0, 1], [0, np.nan]), Limit.MALFORMED, 1, 0, 0),
        (([0, 1], [0, 0], [0, np.inf]), Limit.MALFORMED, 1, 0, 0),
        (([1, 2], [0, 0]), Limit.MALFORMED, 0, 0, 0),
        (([0, 1, 1], [0, 0, 0]), Limit.MALFORMED, 2, 0, 0),
    ],
)
def test_each_rule_names_its_point_value_and_bound(plan, limit, point, value, bound):
    found = check(*plan)
    assert (found.limit, found.point) == (limit, point)
    assert (found.value, found.bound) == pytest.approx((value, bound))


@pytest.mark.parametrize(
    "plan",
    [
        ([0, 2], [0, 2]),
        ([0, 0.3], [0.1, 0.4]),
        ([0, 3], [0, 2], [0, 0]),
        ([0, 1], [2.1, 2.1], [0, 0]),
        ([0, 1], [2.1, 2.0], [0, 0]),
        ([0, 1], [2.1, 1.9], [0, 0]),
    ],
)
def test_a_plan_on_its_limits_or_moving_inward_is_admitted(plan):
    assert check(*plan) is None


def test_a_curve_that_bows_outward_between_inward_points_is_refused():
    assert check([0, 1], [2.3, 2.29], [-0.5, -0.5]).limit == Limit.OUTWARD


def test_mixed_velocities_hide_acceleration_and_are_refused():
    found = check([0, 1, 2], [0, 0.1, 0.2], [0, 0, 0], has_velocity=np.array([True, True, False]))
    assert found.limit == Limit.MIXED_VELOCITIES


def test_a_program_has_its_own_speed_limit_and_no_slack():
    assert check([0, 1], [0, 0.5], [0.5, 0.5]) is None
    assert check([0, 1], [0, 0.5], [0.5, 0.5], program=[0.5]).limit == Limit.VELOCITY_PEAK


def test_a_bad_point_comes_first_in_a_trajectory_and_the_earliest_finding_in_a_program():
    plan = [0, 1, 9], [0, 0.7, 2.5], [0, 0, 0]
    assert check(*plan).limit == Limit.POSITION
    assert check(*plan, program=[3.0]).limit == Limit.VELOCITY_PEAK


@settings(max_examples=300)
@given(*[st.floats(1.5, 2)] * 2, *[st.floats(-1, 1)] * 2, st.floats(0.01, 2))
def test_a_segment_is_admitted_exactly_when_dense_sampling_finds_it_within_limits(
    q0, q1, v0, v1, h
):
    h, u = round(h, 9), np.linspace(0, 1, 4001)
    curve = np.polynomial.Polynomial(
        np.linalg.solve(
            [[1, 0, 0, 0], [1, 1, 1, 1], [0, 1, 0, 0], [0, 1, 2, 3]], [q0, q1, v0 * h, v1 * h]
        )
    )
    excess = max(curve(u).max() - 2, abs(curve.deriv()(u)).max() / h - 1)
    found = check([0, h], [q0, q1], [v0, v1], NO_ACCELERATION)
    if abs(excess) > 1e-5:
        assert (found is not None) == (excess > 0)


async def test_a_bad_point_inhibits_but_a_bad_curve_only_retires_prepared_plans():
    async with powered() as rig:
        await rig.prepare(points([0, 1], [[0, 0], [0, 0.1]]))
        result, _ = await rig.prepare(points([0, 1], [[0, 0], [0, 0.7]], np.zeros((2, 2))))
        assert (result.operation, result.mask) == (Op.TRAJECTORY_COMMIT, 2)
        assert result.reason == CommandReason.INVALID_TRAJECTORY
        assert rig.cell.armed and rig.news(News.PLAN_RETIRED)[0].handle == 1
        result, _ = await rig.prepare(points([0, 9], [[0, 0], [3, 0]]))
        assert (result.operation, result.mask) == (Op.TRAJECTORY_POINT, 1)
        assert rig.cell.cause == Cause.POINT_REFUSED and not rig.cell.armed and not rig.faults


async def test_a_program_that_breaks_a_limit_changes_nothing():
    async with powered() as rig:
        await rig.prepare(points([0, 1], [[0, 0], [0, 0.1]]))
        plan = points([0, 9], [[0, 0], [3, 0]], np.zeros((2, 2)))
        result, found = await rig.prepare(plan, program_velocity=[3.0, 3.0])
        assert result is None and found.limit == Limit.POSITION
        assert rig.cell.armed and rig.cell.plans[0].handle == 1
