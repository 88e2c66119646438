import asyncio

import numpy as np
import pytest

from servocell.contract.codes import JogReason, MotionMode, Op
from tests.rig import COUNTS_PER_RAD, MS, axis, leased, machine, powered
from tests.steering import limited
from tests.virtual import clock

COUNT = 1 / COUNTS_PER_RAD
V, A, J = 1.0, 3.0, 150.0


def streaming_cell():
    return powered(machine(limited(V, A, J), limited(V, A, J) | {"sign": -1}))


async def begin(rig, **fields):
    times = {"mask": rig.all, "origin_ns": clock(), "deadline_ns": clock() + 250 * MS}
    return await rig.send(Op.BEGIN_STREAM, **times | fields)


async def aim(rig, position, velocity=(), seconds=0.01, **fields):
    """The verdict, once the target has been sent for that long."""
    for _ in range(round(seconds / 0.01)):
        deadline = {"deadline_ns": clock() + 250 * MS}
        rig.jog_input(velocity, position=tuple(position), **deadline | fields)
        await asyncio.sleep(0.01)
    return rig.cell.jog.update_reason


async def under_way(rig, target=(1.5, -1.5)):
    await begin(rig)
    await aim(rig, rig.held)
    assert await aim(rig, target, seconds=0.2) == JogReason.NONE


def assert_within_limits(rig, since):
    """By what the drives were sent. Differences over 10 ms keep count rounding small."""
    targets = rig.targets(since)[::10]
    for order, limit in enumerate((V, A, J), 1):
        assert abs(np.diff(targets, order, axis=0)).max() <= limit * 0.01**order + 2**order * COUNT
    assert rig.cell.armed and not rig.faults


@pytest.mark.parametrize("with_velocities", [False, True])
async def test_jitter_and_loss_break_no_limit_and_silence_ramps_to_a_hold(with_velocities):
    random = np.random.default_rng(14)
    captures = np.arange(300) / 30
    arrivals = np.maximum.accumulate(captures + random.uniform(0, 0.02, 300))
    arriving = (random.random(300) > 0.05) | (captures == 0)
    async with streaming_cell() as rig:
        await begin(rig)
        since, start_ns, size = rig.cell.cycle, clock(), np.array([0.2, -0.1])
        for captured, arrival in zip(captures[arriving], arrivals[arriving], strict=True):
            await asyncio.sleep(arrival - (clock() - start_ns) / 1e9)
            origin_ns, phase = start_ns + round(captured * 1e9), np.pi * captured
            rig.jog_input(
                size * np.pi * np.cos(phase) * with_velocities,
                position=tuple(size * np.sin(phase)),
                origin_ns=origin_ns,
                deadline_ns=origin_ns + 250 * MS,
            )
        records = rig.core.records(since)
        assert records["jog_session_open"].all() and (records["active_mode"] == 3).all()
        wanted = np.outer(np.sin(np.pi * (records["t_ns"] - start_ns) / 1e9), size)
        assert abs(rig.targets(since) - wanted)[2000:].max() < (0.05 if with_velocities else 0.15)
        await rig.idle()
        assert rig.cell.jog.state_reason == JogReason.EXPIRED
        await rig.cycles(100)
        assert not np.ptp(rig.targets(rig.cell.cycle - 100), axis=0).any()
        assert_within_limits(rig, since)


async def test_a_first_target_must_be_near_the_held_pose_and_so_must_the_first_after_a_lapse():
    async with streaming_cell() as rig:
        for _ in range(2):
            held = rig.held
            assert (await begin(rig)).reason == JogReason.NONE
            assert await aim(rig, np.add(held, [0, 0.021]), seconds=0.1) == JogReason.NOT_READY
            assert list(rig.held) == list(held)
            assert await aim(rig, np.add(held, [0, 0.019])) == JogReason.NONE
            assert await aim(rig, [1.9, 1.9]) == JogReason.NONE
            await rig.until(lambda: rig.cell.jog.ramping)
            assert await aim(rig, [1.9, 1.9]) == JogReason.CLOSED
            await rig.idle()


@pytest.mark.parametrize(
    ("position", "velocity", "change", "reason"),
    [
        ([2.001, 0], [], {}, JogReason.OUTSIDE_LIMITS_OUTWARD),
        ([0, -1e300], [], {}, JogReason.OUTSIDE_LIMITS_OUTWARD),
        ([np.nan, 0], [], {}, JogReason.INVALID_VECTOR),
        ([0, 0], [0, np.inf], {}, JogReason.INVALID_VECTOR),
        ([0, 0], [], {"mask": 1}, JogReason.INVALID_VECTOR),
        ([0, 0], [], {"handle": 2}, JogReason.INVALID_GENERATION),
    ],
)
async def test_a_refused_target_neither_acts_nor_extends_the_last(
    position, velocity, change, reason
):
    async with streaming_cell() as rig:
        await under_way(rig, [0.02, -0.02])
        deadline_ns = rig.cell.jog.deadline_ns
        assert await aim(rig, position, velocity, 0.1, **change) == reason
        assert rig.cell.jog.deadline_ns == deadline_ns
        await rig.idle()
        assert rig.held == pytest.approx([0.02, -0.02], abs=COUNT / 10)


@pytest.mark.parametrize("operation", [Op.HALT, Op.END_JOG])
async def test_halt_and_end_stop_it_within_the_limits(operation):
    async with streaming_cell() as rig:
        since = rig.cell.cycle
        await under_way(rig)
        await rig.do(operation, handle=1)
        await rig.idle()
        assert 0.1 < rig.held[0] < 0.2
        assert_within_limits(rig, since)


async def test_a_target_that_moves_on_past_a_limit_is_followed_only_to_there():
    async with streaming_cell() as rig:
        since = rig.cell.cycle
        await under_way(rig)
        await aim(rig, [2, -2], [50, -50], 3)
        assert rig.held == pytest.approx([2, -2], abs=COUNT) and abs(rig.held).max() <= 2
        assert_within_limits(rig, since)


async def test_it_moves_only_its_own_axes_and_needs_no_jerk_limit():
    async with powered(machine(axis(), axis())) as rig:
        held = rig.held
        await begin(rig, mask=2)
        await aim(rig, [1, held[1]], [1, 0], mask=2)
        await aim(rig, [1, 0.25], [1, 0], 0.51, mask=2)
        assert rig.held == pytest.approx([held[0], 0.25], abs=COUNT / 10) and not rig.faults


async def test_it_meets_the_start_gate_and_a_jog_after_it_is_a_jog_again():
    async with leased() as rig:
        assert (await begin(rig)).reason == JogReason.NOT_READY
        await rig.power_on()
        await under_way(rig)
        assert (await rig.begin_jog()).reason == JogReason.MODE_CONFLICT
        await rig.idle()
        await rig.jog([-0.1, 0], 0.1)
        assert [each.velocity for each in rig.axes] == [-0.1, 0]
        assert (await begin(rig)).reason == JogReason.MODE_CONFLICT


async def test_stop_takes_power_at_once_and_leaves_no_acceleration_behind():
    async with streaming_cell() as rig:
        await under_way(rig)
        await rig.link.stop()
        assert rig.cell.motion.mode == MotionMode.IDLE and not rig.cell.enable_mask
        assert not any(each.acceleration or each.velocity for each in rig.axes)


@pytest.mark.parametrize("seed", range(6))
async def test_streams_and_jogs_by_turns_with_stalls_trip_no_guard(seed):
    random = np.random.default_rng(seed)
    reach = random.uniform(0.02, 0.3, 3)
    axes = [
        limited(V, 20.0, float(random.uniform(20, 2000)), r, max_target_lead=0.1)
        for r in reach.tolist()
    ]
    async with powered(machine(*axes, cycle_ns=int(random.choice([MS, 4 * MS])))) as rig:
        since = rig.cell.cycle
        for number in range(400):
            if number % 10 == 0:
                target = np.clip(random.normal(0, 1, 3), -1, 1) * reach
                velocity = random.normal(0, 1, 3) * random.choice([0, 0.1, 5], 3)
            if not rig.cell.motion.mode:
                await (begin(rig) if rig.cell.jog.generation % 2 else rig.begin_jog())
            rig.jog_input(velocity, position=tuple(target if rig.cell.jog.has_input else rig.held))
            rig.core.stall(random.choice([0, 0, 0.0004, 0.015]))
            await asyncio.sleep(0.15 if number % 80 == 79 else 0.02)
        assert not rig.faults and rig.cell.armed and rig.cell.jog.generation > 3
        assert 0.99 < (abs(rig.targets(since)) / (reach + COUNT / 2)).max() <= 1
