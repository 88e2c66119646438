from fractions import Fraction

import numpy as np
import pytest

from servocell.contract.codes import CommandReason, Fault, Gate, MotionEvent, MotionPhase, Op
from servocell.contract.injection import Collision
from servocell.ipc.messages import News
from tests.rig import COUNTS_PER_RAD, MS, axis, leased, machine, points, powered


def exact_hermite(plan, column, time_ns):
    """By the basis polynomials, in rational arithmetic."""
    i = min(np.searchsorted(plan.time_ns, time_ns, "right"), len(plan.time_ns) - 1)
    span = int(plan.time_ns[i] - plan.time_ns[i - 1])
    u, h = min(Fraction(int(time_ns - plan.time_ns[i - 1]), span), 1), Fraction(span, 10**9)
    q0, q1, v0, v1 = map(
        Fraction, [*plan.position[i - 1 : i + 1, column], *plan.velocity[i - 1 : i + 1, column]]
    )
    return float(
        (2 * u**3 - 3 * u**2 + 1) * q0
        + (u**3 - 2 * u**2 + u) * h * v0
        + (3 * u**2 - 2 * u**3) * q1
        + (u**3 - u**2) * h * v1
    )


def wave(start, seconds):
    phase = 2 * np.pi * np.asarray(seconds)[:, None] / seconds[-1]
    size = np.array([0.1, -0.05])
    rate = 2 * np.pi / seconds[-1]
    return points(seconds, start + size * (1 - np.cos(phase)), size * rate * np.sin(phase))


@pytest.mark.parametrize(
    ("cycle_ns", "knots"), [(MS // 4, 9), (MS, 40), (MS, 30_000), (10 * MS, 40)]
)
async def test_targets_are_within_half_a_count_of_the_exact_curve(cycle_ns, knots):
    random = np.random.default_rng(knots)
    async with powered(machine(cycle_ns=cycle_ns)) as rig:
        seconds = np.r_[0, np.cumsum(random.uniform(0.5, 1.5, knots))]
        plan = wave(rig.held, np.round(seconds / seconds[-1] * 1.5, 9))
        since = rig.cell.cycle
        started = await rig.start(plan)
        for _ in range(20):
            await rig.cycles(5)
            rig.core.stall(random.uniform(0, 0.004))
        await rig.idle()
        records = rig.core.records(since)
        moving = records["t_ns"] >= started.time_ns
        times = records["t_ns"][moving].astype(np.int64) - started.time_ns
        for column in 0, 1:
            exact = [exact_hermite(plan, column, t) for t in times]
            error = rig.targets(since)[moving, column] - exact
            assert abs(error).max() * COUNTS_PER_RAD <= 0.5001
        assert rig.cell.motion.phase == MotionPhase.COMPLETED
        assert rig.cell.motion.last_event == MotionEvent.TRAJECTORY_COMPLETED


async def test_without_velocities_it_is_linear_and_feeds_the_slope_forward():
    async with powered() as rig:
        start = rig.held
        await rig.start(points([0, 1], [start, start + 0.2]))
        since = rig.cell.cycle
        await rig.cycles(500)
        assert np.diff(rig.targets(since), axis=0) == pytest.approx(0.0002, abs=1 / COUNTS_PER_RAD)
        assert rig.velocities(since) == pytest.approx(0.2, abs=1e-6)
        await rig.idle()
        assert not rig.velocities(rig.cell.cycle - 1).any()


@pytest.mark.parametrize("cycle_ns", [MS // 4, MS])
async def test_full_speed_all_the_way_to_a_limit_trips_no_guard(cycle_ns):
    coarse = axis(wire_revs_per_axis_rev=0.1, limits={"completion_tolerance": 0.002})
    async with powered(machine(axis(), coarse, cycle_ns=cycle_ns)) as rig:
        distance = 2 - rig.held.min()
        await rig.start(points([0, np.ceil(distance * 1e9) / 1e9], [rig.held, [2, 2]]))
        await rig.idle()
        assert not rig.faults and list(rig.held) == [2, 2]
        await rig.move(np.array([-0.1, -0.1]))
        assert not rig.faults


async def test_a_small_gap_is_closed_smoothly_before_plan_time_starts():
    async with powered() as rig:
        first = rig.held + np.array([0.00019, -0.0001])
        await rig.start(points([0, 0.5], [first, first + 0.1]))
        since, alignment_ns = rig.cell.cycle, rig.cell.motion.alignment_ns
        assert alignment_ns == np.ceil(np.sqrt(6 * 0.00019 / 4) * 1000) * MS
        await rig.idle()
        cycles = alignment_ns // MS
        assert rig.targets(since)[cycles - 1] == pytest.approx(first, abs=0.5 / COUNTS_PER_RAD)
        assert rig.targets(since)[cycles + 249] == pytest.approx(first + 0.05, abs=1e-6)
        assert abs(np.diff(rig.velocities(since)[: cycles - 1], axis=0)).max() <= 4 * 0.001


@pytest.mark.parametrize(("gap", "velocity"), [(0.00021, 0), (0.0001, 0.01)])
async def test_a_gap_that_cannot_be_aligned_is_refused_and_latches(gap, velocity):
    async with powered() as rig:
        since, first = rig.cell.cycle, rig.held + np.array([0, gap])
        result = await rig.start(points([0, 1], [first, first], [[0, velocity], [0, 0]]))
        assert (result.reason, result.axis) == (CommandReason.INVALID_TRAJECTORY, 1)
        assert rig.faults == {Fault.START_DISCONTINUITY} and rig.controlwords == [0, 0]
        assert not np.ptp(rig.counts(since), axis=0).any()


async def test_an_axis_that_never_arrives_latches_at_its_timeout():
    async with powered() as rig:
        rig.inject(Collision(1))
        started = await rig.start(points([0, 0.1], [rig.held, rig.held + 0.01]))
        await rig.idle()
        assert rig.faults == {Fault.COMPLETION_TIMEOUT} and rig.cell.fault_mask == 2
        assert rig.cell.latches[Fault.COMPLETION_TIMEOUT].time_ns == started.time_ns + 600 * MS
        assert rig.news(News.PLAN_ENDED)[0].reason == MotionPhase.FAULTED


async def test_three_plans_are_resident_and_a_running_one_cannot_be_discarded():
    async with powered() as rig:
        plan = points([0, 1], [rig.held, rig.held + 0.1])
        await rig.start(plan)
        results = [(await rig.prepare(plan))[0] for _ in range(3)]
        assert [result.reason for result in results] == [0, 0, CommandReason.CAPACITY]
        assert results[-1].operation == Op.TRAJECTORY_BEGIN
        assert (
            await rig.send(Op.TRAJECTORY_DISCARD, handle=1)
        ).reason == CommandReason.MODE_CONFLICT
        await rig.do(Op.TRAJECTORY_DISCARD, handle=2)
        assert (
            await rig.send(Op.TRAJECTORY_START, handle=2)
        ).reason == CommandReason.UNKNOWN_HANDLE
        await rig.link.stop()
        assert [notice.handle for notice in rig.news(News.PLAN_RETIRED)] == [3]
        assert not any(each.handle for each in rig.cell.plans)


def outside(simulation):
    simulation.set_position(0, round(2.1 * COUNTS_PER_RAD))


async def test_an_axis_outside_its_travel_holds_and_moves_only_inward():
    async with leased(machine(axis()), before=outside) as rig:
        await rig.power_on()
        await rig.cycles(50)
        further = await rig.start(points([0, 1], [rig.held + 0.0001, [2.0]]))
        assert further.gate == Gate.OUTSIDE_LIMITS_OUTWARD
        assert further.reason == CommandReason.OUTSIDE_LIMITS_OUTWARD
        await rig.move(np.array([-0.05]))
        await rig.move(np.array([-0.5]))
        assert not rig.faults and rig.held[0] == pytest.approx(1.55, abs=1e-5)


async def test_a_first_point_one_count_away_leaves_a_coarse_axis_its_full_speed():
    coarse = axis(wire_revs_per_axis_rev=1, limits={"max_velocity": 0.1})  # half a count a cycle
    async with powered(machine(coarse, cycle_ns=250_000)) as rig:
        first = rig.held + 1.49 / rig.scales
        await rig.start(points([0, 0.5], [first, first + 0.05]))
        await rig.idle()
        assert not rig.faults and rig.cell.motion.phase == MotionPhase.COMPLETED
