import numpy as np
import pytest

from servocell.contract.codes import CommandReason, Gate, MotionMode, MotionPhase, Op
from tests.control.served import TERMINAL
from tests.retiming import COUNT, retime_at_random
from tests.rig import MS, axis, machine, points, powered
from tests.virtual import clock

A = 4.0


async def cruising(rig, **options):
    """At 0.8 and 0.2 rad/s, half a second into a plan of two."""
    await rig.start(points([0, 2], [rig.held, rig.held + np.array([1.6, 0.4])], **options))
    await rig.cycles(500)


async def at_rest(rig):
    await rig.until(lambda: rig.cell.motion.rate == 0)


async def test_any_mix_of_override_pause_and_halt_keeps_the_path_and_the_limits():
    outcomes = {seed: await retime_at_random(seed) for seed in range(30)}
    for seed, outcome in outcomes.items():
        assert outcome.halted_cleanly and outcome.off_path_counts <= 1, (seed, outcome)
        assert outcome.acceleration_share <= 1.01, (seed, outcome)
    assert sum(outcome.on_path for outcome in outcomes.values()) >= 20


@pytest.mark.parametrize("seed", range(10))
async def test_a_rough_plan_on_a_stalling_host_is_retimed_to_its_end_without_a_fault(seed):
    random = np.random.default_rng(seed)
    undeclared = axis(profile="cia402_sim_servo")
    del undeclared["max_acceleration"]
    async with powered(machine(undeclared, undeclared)) as rig:
        gaps = random.choice([0.0004, 0.02, 0.1], 30)
        steps = random.choice([-0.99, 0, 0.3, 1], (30, 2)) * gaps[:, None]
        path = rig.held + np.vstack([[0, 0], steps]).cumsum(axis=0)
        await rig.start(points(np.append(0, gaps).cumsum(), path))
        while rig.cell.motion.mode:
            await rig.do(Op.SET_SPEED, speed=random.choice([0, 0.5, 1, 1]))
            rig.core.stall(random.uniform(0, 0.008))
            await rig.cycles(random.integers(1, 80))
        assert not rig.faults and rig.cell.motion.phase == MotionPhase.COMPLETED
        assert list(rig.held) == list(path[-1])


async def test_a_pause_brakes_and_a_resume_accelerates_at_the_limit():
    async with powered() as rig:
        await cruising(rig)
        since = rig.cell.cycle
        await rig.do(Op.PAUSE)
        await rig.cycles(2000)
        assert rig.velocities(since).any(axis=1).sum() == pytest.approx(0.8 / A * 1000, abs=1)
        assert rig.cell.motion.phase == MotionPhase.EXECUTING and rig.cell.armed
        since = rig.cell.cycle
        await rig.do(Op.RESUME)
        await rig.cycles(300)
        assert (rig.velocities(since)[:, 0] < 0.799).sum() == pytest.approx(200, abs=1)
        await rig.idle()
        assert rig.cell.motion.phase == MotionPhase.COMPLETED


async def test_an_override_holds_for_later_plans_and_across_a_stop_but_not_for_a_new_session():
    async def cycles_of_a_move():
        since = rig.cell.cycle
        await rig.move(np.array([0.01, 0]), 0.2)
        return rig.velocities(since).any(axis=1).sum()

    async with powered() as rig:
        await rig.do(Op.SET_SPEED, speed=0.25)
        assert await cycles_of_a_move() == pytest.approx(800, abs=1)
        await rig.link.stop()
        await rig.do(
            Op.ACQUIRE, grant_generation=2, mask=rig.all, deadline_ns=rig.cell.now_ns + 100 * MS
        )
        assert rig.cell.motion.speed == 0.25
        await rig.link.stop()
        rig.grant = 2
        await rig.acquire()
        await rig.power_on()
        assert await cycles_of_a_move() == pytest.approx(200, abs=1)


async def test_markers_fire_at_their_place_and_none_while_a_plan_is_held_at_its_start():
    async with powered(machine(io=TERMINAL)) as rig:
        gripper, valve = rig.cell.io.outputs[:2]
        await rig.do(Op.IO_ARM)
        await rig.do(Op.PAUSE)
        await rig.do(Op.SET_SPEED, speed=0.3)
        start = rig.held
        path = start + np.outer([0, 0.5, 1], [0.4, 0])
        await rig.start(points([0, 0.5, 1], path, markers={0: (1, 1), 1: (2, 2)}))
        await rig.cycles(100)
        assert list(rig.held) == list(start) and not gripper.marker_cycle
        await rig.do(Op.RESUME)
        await rig.cycles(5)
        assert gripper.commanded
        await rig.idle()
        before, at = rig.targets(valve.marker_cycle - 2)[:2, 0]
        assert before - COUNT <= path[1, 0] <= at + COUNT and not rig.faults


@pytest.mark.parametrize("end", ["halt", "stop", "expiry", "fault"])
async def test_a_paused_plan_is_retired_like_any_other_and_the_pause_with_it(end):
    async with powered() as rig:
        await cruising(rig)
        await rig.do(Op.PAUSE)
        await at_rest(rig)
        since = rig.cell.cycle
        if end == "halt":
            await rig.do(Op.HALT)
        elif end == "stop":
            await rig.link.stop()
        elif end == "expiry":
            rig.renewing = False
        else:
            rig.core.stall(0.05)
        await rig.idle()
        assert bool(rig.faults) == (end == "fault") and rig.cell.armed == (end == "halt")
        assert not rig.cell.motion.paused and not any(plan.handle for plan in rig.cell.plans)
        await rig.send(Op.RESUME)
        await rig.cycles(50)
        assert not rig.velocities(since).any()


async def test_a_jog_cannot_be_paused_and_is_not_slowed():
    async with powered() as rig:
        await rig.do(Op.SET_SPEED, speed=0.1)
        await rig.jog([0.4, 0], 0.4)
        assert (await rig.send(Op.PAUSE)).reason == CommandReason.MODE_CONFLICT
        assert rig.cell.motion.mode == MotionMode.JOG and not rig.cell.motion.paused
        assert rig.axes[0].velocity == pytest.approx(0.4)


@pytest.mark.parametrize("operation", [Op.BEGIN_JOG, Op.BEGIN_STREAM, Op.JOG])
async def test_no_jog_or_stream_begins_during_a_pause(operation):
    async def begin():
        times = {"origin_ns": clock(), "deadline_ns": clock() + 100 * MS}
        return await rig.send(operation, mask=rig.all, **times)

    async with powered() as rig:
        await rig.do(Op.PAUSE)
        assert (await begin()).gate == Gate.PAUSED and rig.cell.motion.mode == MotionMode.IDLE
        await rig.do(Op.RESUME)
        assert (await begin()).gate == Gate.READY and rig.cell.motion.mode == MotionMode.JOG


async def test_the_core_takes_no_speed_beyond_its_range_or_from_a_stranger():
    async with powered() as rig:
        for speed in -0.1, 1.01, np.nan:
            refusal = await rig.send(Op.SET_SPEED, speed=speed)
            assert refusal.reason == CommandReason.INVALID_COMMAND
        for operation in Op.SET_SPEED, Op.PAUSE, Op.RESUME:
            refusal = await rig.send(operation, grant_generation=5)
            assert refusal.reason == CommandReason.WRONG_GENERATION
        assert (rig.cell.motion.speed, rig.cell.motion.paused) == (1, False)
