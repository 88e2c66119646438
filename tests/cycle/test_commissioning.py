import asyncio

import numpy as np
import pytest

from servocell.contract.codes import (
    BrakeState,
    Cause,
    DriveState,
    Fault,
    Gate,
    JogReason,
    MotionMode,
    Op,
)
from servocell.contract.injection import Collision, DriveAlarm, PowerLoss
from servocell.ipc.messages import News
from tests.rig import COUNTS_PER_RAD, MS, axis, leased, machine, points, powered, servo
from tests.virtual import clock

COUNT = 1 / COUNTS_PER_RAD
SPEED, DISTANCE = 0.05, 0.4  # a twentieth of the velocity limit, and a tenth of the travel
BRAKE = {"present": True, "gravity_axis": True}
CELL = machine(servo(), servo(sign=-1, brake=BRAKE))


def standing_at(position):
    return lambda simulation: simulation.set_position(0, round(position * COUNTS_PER_RAD))


async def begin(rig, mask=1, **fields):
    times = {"mask": mask, "origin_ns": clock(), "deadline_ns": clock() + 100 * MS}
    return await rig.send(Op.BEGIN_COMMISSIONING_JOG, **times | fields)


async def hold(rig, velocity, seconds, index=0):
    if rig.cell.motion.mode == MotionMode.IDLE:
        assert (await begin(rig, 1 << index)).reason == JogReason.NONE
    for _ in range(round(seconds / 0.02)):
        rig.jog_input([0] * index + [velocity], mask=1 << index)
        await asyncio.sleep(0.02)


async def assert_off(rig):
    await rig.cycles(3)
    assert not (rig.cell.armed or rig.cell.enable_mask or any(rig.controlwords))


@pytest.mark.parametrize("direction", [1, -1])
async def test_an_unhomed_axis_moves_slowly_and_only_so_far_whatever_its_travel(direction):
    async with leased(CELL, before=standing_at(7.0)) as rig:
        since, start = rig.cell.cycle, rig.held
        await hold(rig, direction, 9)
        assert rig.held - start == pytest.approx([direction * DISTANCE, 0], abs=2 * COUNT)
        assert abs(rig.velocities(since)).max() == pytest.approx(SPEED, abs=COUNT)
        assert rig.cell.jog.scale_ppm == 0 and rig.controlwords == [0x0F, 0]
        assert rig.axes[0].readiness == Gate.HOME_REQUIRED
        await hold(rig, -direction, 1)
        assert abs(rig.held - start)[0] < DISTANCE - 0.04 and not rig.faults


async def test_each_session_measures_from_where_it_began():
    async with leased(CELL) as rig:
        start = rig.held[0]
        for _ in range(2):
            await hold(rig, 1, 9)
            await rig.idle()
        assert rig.held[0] - start == pytest.approx(2 * DISTANCE, abs=1e-3)


async def test_with_home_the_travel_applies_and_ordinary_motion_gets_its_limits_back():
    async with leased(machine(servo({"min": -3.9, "max": 0.1}))) as rig:
        await rig.home()
        await hold(rig, 1, 3)
        assert rig.held[0] == pytest.approx(0.1 - COUNT, abs=COUNT)
        await rig.idle()
        await rig.power_on()
        await rig.jog([-1], 1)
        assert rig.axes[0].velocity == -1 and rig.held[0] < -DISTANCE and not rig.faults


async def test_far_outside_a_travel_that_counts_it_goes_only_inward():
    async with leased(machine(axis()), before=standing_at(3.0)) as rig:
        await hold(rig, 1, 0.06)
        assert rig.cell.jog.update_reason == JogReason.OUTSIDE_LIMITS_OUTWARD
        await hold(rig, -1, 9)
        assert rig.held[0] == pytest.approx(3 - DISTANCE, abs=2 * COUNT) and not rig.faults


async def test_it_stops_short_of_the_end_of_the_drives_counter():
    async with leased(CELL, before=lambda bus: bus.set_position(0, 2**31 - 20_000)) as rig:
        await hold(rig, 1, 1)
        assert 2**31 - 5 < rig.axes[0].target < 2**31 and not rig.faults


async def test_it_serves_an_axis_that_has_lost_its_home():
    async with leased(CELL) as rig:
        await rig.home()
        for active in True, False:
            rig.inject(DriveAlarm(0, 0x7305, active=active))
            await rig.cycles(10)
        assert (await rig.reset()).reason == 0
        await rig.until(lambda: rig.cell.verified_mask == rig.all)
        assert not rig.axes[0].encoder.trusted
        await hold(rig, 1, 0.5)
        assert rig.axes[0].velocity == SPEED and not rig.faults


async def test_nothing_moves_until_the_brake_is_open_and_power_goes_only_at_rest():
    async with leased(CELL) as rig:
        since = rig.cell.cycle
        await hold(rig, 1, 1, index=1)
        await rig.idle()
        await rig.cycles(500)
        moving = rig.velocities(since)[:, 1] != 0
        assert moving.any()
        assert (rig.counts(since, "brake_state")[moving, 1] == BrakeState.RELEASED).all()
        last = np.flatnonzero(rig.core.records(since)["armed"])[-1]
        assert not moving[last - 25 :].any()
        lag = rig.counts(since)[last, 1] - rig.counts(since, "position")[last, 1]
        assert abs(lag) <= rig.axes[1].limits.completion_counts
        assert rig.axes[1].brake.state == BrakeState.APPLIED and not rig.faults


@pytest.mark.parametrize("seconds", [0, 0.04, 0.5])
@pytest.mark.parametrize("ending", ["silence", Op.END_JOG, Op.HALT])
async def test_power_goes_with_the_jog_and_control_stays(ending, seconds):
    async with leased(CELL) as rig:
        generation = rig.cell.generation
        await hold(rig, 1, seconds, index=1)
        if ending != "silence":
            await rig.do(ending, handle=1)
        await rig.idle()
        await assert_off(rig)
        assert rig.cell.generation == generation and not rig.faults
        assert await rig.home() == 0


async def test_power_goes_even_from_an_axis_that_never_reaches_its_last_target():
    async with leased(machine(axis())) as rig:
        await hold(rig, 1, 0.3)
        rig.inject(Collision(0))
        await rig.cycles(1200)
        await assert_off(rig)
        assert not rig.faults


@pytest.mark.parametrize(
    "cause", [Cause.STOP, Cause.LEASE_EXPIRED, Cause.POWER_LOST, Cause.FAULT], ids=repr
)
async def test_whatever_inhibits_other_motion_ends_it_too(cause):
    async with leased(CELL) as rig:
        await hold(rig, 1, 0.3)
        if cause == Cause.STOP:
            await rig.link.stop()
        elif cause == Cause.LEASE_EXPIRED:
            rig.renewing = False
            await rig.do(Op.RENEW, deadline_ns=clock() + 5 * MS)
        else:
            rig.inject(PowerLoss() if cause == Cause.POWER_LOST else Collision(0))
        for _ in range(100):
            rig.jog_input([1], mask=1)
            await rig.cycles(20)
        await assert_off(rig)
        assert rig.cell.cause == cause and not rig.cell.jog.commissioning


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [("request", 0.5, Fault.POSITION_RATE), ("position", DISTANCE + 5 * COUNT, Fault.TARGET_LEAD)],
)
async def test_the_guards_hold_the_bounds_if_the_ramp_does_not(field, value, fault):
    async with leased(CELL, before=standing_at(0)) as rig:
        await hold(rig, 1, 9 if field == "position" else 0.3)
        setattr(rig.axes[0], field, value)
        await rig.cycles(20)
        assert rig.faults == {fault}


async def test_it_opens_no_way_to_other_motion():
    async def refusals():
        results = [
            await rig.send(Op.AXIS_ENABLE, mask=1),
            await rig.send(Op.ARM),
            (await rig.prepare(points([0, 1], [rig.held, rig.held]), 1))[0],
            await rig.begin_jog(mask=1),
            await rig.send(Op.JOG, mask=1, velocity=(0.01,), deadline_ns=clock() + 50 * MS),
        ]
        assert all(result.reason for result in results)
        return [result.gate for result in results]

    async with leased(CELL) as rig:
        await hold(rig, 1, 0.3)
        assert await refusals() == [Gate.BUSY] * 5
        for operation in Op.NATIVE_HOME, Op.FAULT_RESET, Op.AXIS_ENABLE:
            assert (await rig.send(operation, mask=2)).gate == Gate.BUSY
        assert (await begin(rig)).gate == Gate.BUSY
        rig.jog_input([0.01, 0.01])
        await rig.cycles(2)
        assert rig.cell.jog.update_reason == JogReason.INVALID_VECTOR
        await rig.idle()
        assert await refusals() == [Gate.HOME_REQUIRED] * 3 + [Gate.NOT_ARMED] * 2


async def test_a_plan_from_before_cannot_start_on_its_power():
    async with leased() as rig:
        await rig.prepare(points([0, 1], [rig.held, rig.held + 0.1]), 1)
        await hold(rig, 0, 0.1)
        assert (await rig.send(Op.TRAJECTORY_START, handle=1)).gate == Gate.BUSY
        await rig.idle()
        assert (await rig.send(Op.TRAJECTORY_START, handle=1)).gate == Gate.NOT_ARMED


@pytest.mark.parametrize(
    ("fields", "reason", "gate"),
    [
        ({"mask": 0}, JogReason.NOT_READY, Gate.INVALID_MASK),
        ({"mask": 3}, JogReason.NOT_READY, Gate.INVALID_MASK),
        ({"mask": 4}, JogReason.NOT_READY, Gate.INVALID_MASK),
        ({"capability": (5, 5)}, JogReason.WRONG_IDENTITY, Gate.STALE_GENERATION),
        ({"deadline_ns": 2**62}, JogReason.INVALID_TIMING, Gate.READY),
    ],
)
async def test_a_bad_request_powers_nothing(fields, reason, gate):
    async with leased(CELL) as rig:
        result = await begin(rig, **fields)
        assert (result.reason, result.gate) == (reason, gate)
        assert not rig.news(News.ENABLE_CHANGED)


async def test_it_is_refused_for_a_drive_in_alarm():
    async with leased(CELL) as rig:
        rig.inject(DriveAlarm(0))
        await rig.cycles(10)
        assert (await begin(rig)).gate == Gate.FAULTED


async def test_it_is_refused_beside_other_power_which_its_end_would_cut():
    async with powered(CELL) as rig:
        result = await begin(rig)
        assert (result.reason, result.gate) == (JogReason.MODE_CONFLICT, Gate.STILL_POWERED)
        assert rig.cell.enable_mask == rig.all


@pytest.mark.parametrize("seed", range(8))
async def test_no_sequence_of_inputs_commands_and_stalls_breaks_a_bound(seed):
    random = np.random.default_rng(seed)
    reach, fastest, acceleration = random.uniform([0.02, 0.5, 0.5], [0.1, 3, 20]).tolist()
    limits = {"min": -reach, "max": reach, "max_velocity": fastest}
    axes = [servo(limits | {"jog_acceleration": acceleration}, sign=sign) for sign in (1, -1)]
    cell = machine(*axes, cycle_ns=int(random.choice([MS, 4 * MS])))
    intruders = [Op.ARM, Op.AXIS_ENABLE, Op.BEGIN_JOG, Op.JOG, Op.HALT, Op.END_JOG]
    async with leased(cell, before=standing_at(random.uniform(-3, 3))) as rig:
        since, velocity = rig.cell.cycle, 1.0
        for _ in range(230):
            if not rig.cell.motion.mode:
                await begin(rig, int(random.choice([1, 2])))
            if random.random() < 0.1:
                velocity = random.normal() * random.choice([0, 0.01, 1, 1e6])
            mask = rig.cell.jog.mask
            if random.random() < 0.05:
                times = {"origin_ns": clock(), "deadline_ns": clock() + 50 * MS}
                handle = rig.cell.jog.generation
                await rig.send(int(random.choice(intruders)), mask=mask, handle=handle, **times)
            rig.jog_input([velocity * (mask & 1), velocity * (mask >> 1)], mask=mask)
            rig.core.stall(random.choice([0, 0, 0.0004, 0.015]))
            await asyncio.sleep(0.3 if random.random() < 0.02 else 0.025)
        await rig.idle()
        await assert_off(rig)
        assert not rig.faults and not rig.cell.home_mask

        records, targets = rig.core.records(since), rig.targets(since)
        assert records["cycle"][0] == since + 1
        enabled, jogging = records["axis_enable_mask"], records["jog_axis_mask"]
        assert (enabled == jogging).all() and set(enabled) <= {0, 1, 2}
        speeds = abs(rig.velocities(since))
        assert speeds.max() == pytest.approx(fastest / 20, abs=COUNT)
        drives_on = rig.counts(since, "ds402_state") == DriveState.OPERATION_ENABLED
        assert drives_on[speeds > 0].all()
        furthest = 0
        for generation in set(records["jog_generation"][enabled != 0]):
            rows = np.flatnonzero((records["jog_generation"] == generation) & (enabled != 0))
            index = enabled[rows[0]] - 1
            began = rig.counts(since, "position")[rows[0], index] / rig.scales[index]
            furthest = max(furthest, abs(targets[rows, index] - began).max())
            assert not speeds[rows, 1 - index].any()
            late_s = (records["t_ns"] - records["jog_input_deadline_host_ns"].astype(int)) / 1e9
            assert not speeds[rows][late_s[rows] > fastest / 20 / acceleration + 0.02].any()
        assert 0.99 * reach / 5 < furthest <= reach / 5
