import numpy as np
import pytest

from servocell.contract.codes import CommandReason, HaltKind, MotionPhase, Op
from tests.rig import COUNTS_PER_RAD, MS, axis, leased, machine, points, powered

COUNT = 1 / COUNTS_PER_RAD
A = 4.0


async def halt(rig):
    """The velocities from just before the Halt, and how many cycles it took."""
    since = rig.cell.cycle - 1
    await rig.do(Op.HALT)
    await rig.idle()
    assert not rig.faults and rig.cell.armed and rig.cell.motion.phase == MotionPhase.ABORTED
    velocities = rig.velocities(since)
    return since, velocities, velocities.any(axis=1).sum()


def circle(start, radius, speed, ramp_s=1.0):
    """Speeds up along a circle through the start, whose centre is returned too."""
    t = np.arange(0, 2.5, 0.002)
    rate = np.minimum(t / ramp_s, 1) * speed
    angle = np.where(t < ramp_s, t * t / 2 / ramp_s, t - ramp_s / 2) * speed / radius
    centre = start - [radius, 0]
    positions = centre + radius * np.c_[np.cos(angle), np.sin(angle)]
    return points(t, positions, rate[:, None] * np.c_[-np.sin(angle), np.cos(angle)]), centre


@pytest.mark.parametrize("after_ms", [300, 1100, 1350, 1600])
async def test_halt_stays_on_a_curved_path_within_the_acceleration_limit(after_ms):
    async with powered() as rig:
        plan, centre = circle(rig.held, 0.3, 0.9)
        await rig.start(plan)
        await rig.cycles(after_ms)
        since, velocities, cycles = await halt(rig)
        assert rig.cell.motion.halt == HaltKind.ON_PATH
        assert abs(np.hypot(*(rig.targets(since) - centre).T) - 0.3).max() <= COUNT
        assert abs(np.diff(velocities, axis=0)).max() <= A * 0.001 * 1.002
        assert cycles <= 2 * abs(velocities[0]).max() / A * 1000 + 2


async def test_on_a_straight_line_it_takes_only_as_long_as_the_slowest_axis():
    async with powered() as rig:
        start = rig.held
        await rig.start(points([0, 2], [start, start + np.array([1.6, 0.4])]))
        await rig.cycles(500)
        since, _, cycles = await halt(rig)
        moved = rig.targets(since) - start
        assert abs(moved[:, 0] / 4 - moved[:, 1]).max() <= COUNT
        assert cycles == pytest.approx(0.8 / A * 1000, abs=1)
        await rig.move(np.array([-0.1, 0.1]))
        assert rig.cell.motion.phase == MotionPhase.COMPLETED


async def test_a_path_that_would_take_over_twice_as_long_is_left_at_once():
    # Where no acceleration is declared, a path may be livelier than its axis can be braked.
    undeclared = axis(profile="cia402_sim_servo", limits={"jog_acceleration": 0.2})
    del undeclared["max_acceleration"]
    async with powered(machine(axis(), undeclared)) as rig:
        t = np.arange(0, 2, 0.01)
        late = np.clip(t - 0.5, 0, 0.3)
        velocities = np.c_[np.full_like(t, 0.8), 3 * late]
        positions = rig.held + np.c_[0.8 * t, 1.5 * late**2 + 0.9 * np.maximum(t - 0.8, 0)]
        await rig.start(points(t, positions, velocities))
        await rig.cycles(480)
        _, velocities, cycles = await halt(rig)
        assert rig.cell.motion.halt == HaltKind.PER_AXIS
        assert not velocities[:, 1].any() and cycles == pytest.approx(0.8 / A * 1000, abs=1)


@pytest.mark.parametrize("seed", range(25))
async def test_any_smooth_path_is_halted_within_its_bounds(seed):
    random = np.random.default_rng(seed)
    limits = random.uniform(0.5, 8, 3)
    cycle_s = random.choice([0.00025, 0.001, 0.004])
    cell = machine(
        *[axis(max_acceleration=a) for a in limits.tolist()], cycle_ns=round(cycle_s * 1e9)
    )
    async with powered(cell) as rig:
        t, rate = np.arange(0, 3, 0.002)[:, None], random.uniform(2, 30, 3)
        size = np.minimum(limits / rate**2, 1 / rate) * 0.99
        await rig.start(
            points(
                t[:, 0], rig.held + size * (1 - np.cos(rate * t)), size * rate * np.sin(rate * t)
            )
        )
        await rig.cycles(random.uniform(0.1, 1) / cycle_s)
        _, velocities, cycles = await halt(rig)
        assert (
            abs(np.diff(velocities, axis=0)).max(axis=0) <= limits * cycle_s * 1.01 + COUNT
        ).all()
        assert cycles <= 2 * (abs(velocities[0]) / limits).max() / cycle_s + 3


async def test_a_halt_just_before_the_end_never_passes_the_last_point():
    async with powered() as rig:
        await rig.start(points([0, 2.01], [rig.held, [2, 2]]))
        await rig.cycles(1980)
        since, _, _ = await halt(rig)
        assert rig.targets(since).max() <= 2 + COUNT / 2


async def test_a_late_cycle_in_the_ramp_is_no_fault():
    async with powered() as rig:
        await rig.begin_move(np.array([0.6, 0.3]), 1.0)
        await rig.cycles(500)
        await rig.do(Op.HALT)
        while rig.cell.motion.mode:
            rig.core.stall(0.007)
            await rig.cycles(13)
        assert not rig.faults


async def test_halt_during_alignment_or_with_the_start_moves_no_further():
    async with powered() as rig:
        first = rig.held + 0.00019
        await rig.start(points([0, 1], [first, first + 0.5]))
        await rig.cycles(8)
        await halt(rig)
        assert (rig.held < first).all()
        held = rig.held
        await rig.prepare(points([0, 1], [held, held + 0.5]))
        rig.link.submit(rig.command(Op.TRAJECTORY_START, handle=rig.handle))
        await halt(rig)
        assert list(rig.held) == list(held)


async def test_halt_when_idle_only_acknowledges_and_needs_power():
    async with leased() as rig:
        assert (await rig.send(Op.HALT)).reason == CommandReason.INHIBITED
        await rig.power_on()
        await rig.do(Op.HALT)
        assert rig.cell.motion.phase == MotionPhase.IDLE
        assert (
            await rig.send(Op.HALT, grant_generation=5)
        ).reason == CommandReason.WRONG_GENERATION
        await rig.link.stop()
        assert (await rig.send(Op.HALT)).reason == CommandReason.NO_GRANT


async def test_halt_ramps_a_jog_and_closes_it():
    async with powered() as rig:
        await rig.jog([0.8, 0.2], 0.4)
        _, _, cycles = await halt(rig)
        assert cycles == pytest.approx(0.8 / A * 1e9 / MS, abs=1) and not rig.cell.jog.open
