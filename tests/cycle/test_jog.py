import asyncio

import numpy as np
import pytest

from servocell.contract.codes import UNSCALED_PPM, CommandReason, JogReason, MotionEvent, Op
from servocell.ipc.messages import News
from tests.rig import COUNTS_PER_RAD, MS, axis, leased, machine, powered
from tests.virtual import clock

COUNT = 1 / COUNTS_PER_RAD
A = 4.0


async def test_it_starts_in_the_next_cycle_and_keeps_its_direction_up_and_down():
    async with powered() as rig:
        start = rig.held
        await rig.begin_jog()
        since = rig.cell.cycle
        await rig.jog([0.8, -0.2], 0.5)
        await rig.do(Op.END_JOG, handle=1)
        await rig.idle()
        velocities, moved = rig.velocities(since), rig.targets(since) - start
        assert velocities[0] == pytest.approx([A * 0.001, -A * 0.00025], abs=COUNT)
        assert velocities[:, 0].max() == pytest.approx(0.8)
        assert abs(np.diff(velocities, axis=0)).max() <= A * 0.001 + COUNT
        assert abs(moved[:, 0] / 4 + moved[:, 1]).max() <= COUNT
        assert rig.cell.armed and rig.cell.jog.state_reason == JogReason.CLOSED


async def test_the_ramp_starts_in_the_first_cycle_at_the_deadline_and_never_reopens():
    async with powered() as rig:
        await rig.jog([0.5, 0], 0.3)
        since, deadline_ns = rig.cell.cycle, rig.cell.jog.deadline_ns
        await rig.until(lambda: rig.cell.jog.ramping)
        rig.jog_input([0.5, 0])
        await rig.idle()
        slowing = rig.velocities(since)[:, 0] < 0.499
        assert (slowing == (rig.core.records(since)["t_ns"] >= deadline_ns)).all()
        assert rig.cell.jog.update_reason == JogReason.CLOSED
        kinds = [notice.kind for notice in rig.notices if notice.kind >= News.JOG_BEGAN]
        assert kinds == [News.JOG_BEGAN, News.JOG_EXPIRED, News.JOG_RAMPING, News.JOG_ENDED]
        assert rig.cell.armed and rig.cell.jog.state_reason == JogReason.EXPIRED


async def test_a_session_without_input_lapses_and_holds():
    async with powered() as rig:
        held = rig.held
        await rig.begin_jog()
        await rig.idle()
        assert rig.cell.armed and list(rig.held) == list(held)


@pytest.mark.parametrize("factor", [4.0, 1e300])
async def test_too_fast_an_input_is_scaled_as_a_whole(factor):
    async with powered() as rig:
        await rig.jog([factor, -factor / 2], 0.5)
        assert rig.velocities(rig.cell.cycle - 1)[0] == pytest.approx([1, -0.5])
        assert rig.cell.jog.scale_ppm == int(UNSCALED_PPM / factor)
        assert rig.cell.jog.update_reason == JogReason.LIMITED
        assert len(rig.news(News.JOG_LIMITED)) == 1 and not rig.faults


async def test_it_stops_one_count_short_of_a_limit_and_can_leave_again():
    async with powered(machine(axis(), axis({"min": -0.3}, sign=-1))) as rig:
        since, start = rig.cell.cycle, rig.held
        await rig.jog([1.0, -0.5], 2)
        moved = rig.targets(since) - start
        assert rig.held[1] == pytest.approx(-0.3 + COUNT, abs=COUNT / 2)
        assert abs(moved[:, 0] / 2 + moved[:, 1]).max() <= COUNT
        assert abs(np.diff(rig.velocities(since), axis=0)).max() <= A * 0.001 + COUNT
        assert rig.cell.jog.state_reason == JogReason.LIMITED
        await rig.jog([0, 0.5], 0.3)
        assert rig.held[1] > -0.25 and rig.cell.jog.scale_ppm == UNSCALED_PPM and not rig.faults


async def test_outside_the_travel_only_inward_input_is_taken():
    def outside(simulation):
        simulation.set_position(0, round(2.1 * COUNTS_PER_RAD))

    async with leased(before=outside) as rig:
        await rig.power_on()
        await rig.jog([0.1, 0.1], 0.06)
        assert rig.cell.jog.update_reason == JogReason.OUTSIDE_LIMITS_OUTWARD
        assert not rig.cell.jog.has_input
        await rig.jog([-0.5, 0], 0.5)
        assert rig.held[0] < 2 and not rig.faults


@pytest.mark.parametrize(
    ("velocity", "change", "reason"),
    [
        ([0.9, 0], lambda now: {"handle": 2}, JogReason.INVALID_GENERATION),
        ([0.9, 0], lambda now: {"capability": (5, 5)}, JogReason.WRONG_IDENTITY),
        ([0.9, 0], lambda now: {"source_sequence": 2**63 + 5}, JogReason.STALE_SEQUENCE),
        ([0.9, 0], lambda now: {"source_sequence": 9}, JogReason.STALE_SEQUENCE),
        ([0.9, 0], lambda now: {"mask": 3}, JogReason.INVALID_VECTOR),
        ([0.0, 0], lambda now: {"mask": 0}, JogReason.INVALID_VECTOR),
        ([0.9, 0.1], lambda now: {}, JogReason.INVALID_VECTOR),
        ([0.9, 0, 0.1], lambda now: {}, JogReason.INVALID_VECTOR),
        ([np.nan, 0], lambda now: {}, JogReason.INVALID_VECTOR),
        ([0.9, 0], lambda now: {"deadline_ns": now}, JogReason.EXPIRED),
        ([0.9, 0], lambda now: {"origin_ns": now + 5 * MS}, JogReason.INVALID_TIMING),
        ([0.9, 0], lambda now: {"origin_ns": now - 11 * MS}, JogReason.INVALID_TIMING),
        ([0.9, 0], lambda now: {"origin_ns": now - 10 * MS}, JogReason.INVALID_TIMING),
        ([0.9, 0], lambda now: {"deadline_ns": now + 250 * MS + 1}, JogReason.INVALID_TIMING),
    ],
)
async def test_a_refused_input_neither_acts_nor_extends_the_last(velocity, change, reason):
    async with powered() as rig:
        await rig.begin_jog(mask=1)
        rig.jog_sequence = 2**63 + 4
        rig.jog_input([0.1, 0], mask=1)
        origin_ns = clock()
        await rig.cycles(10)
        now = origin_ns + 10 * MS
        rig.jog_input(velocity, **{"mask": 1, "origin_ns": now} | change(now))
        await rig.cycles(40)
        assert rig.cell.jog.update_reason == reason
        assert rig.axes[0].velocity == 0.1 and rig.cell.jog.deadline_ns == origin_ns + 100 * MS


async def test_no_input_outlives_the_lease():
    async with powered() as rig:
        rig.renewing = False
        await rig.do(Op.RENEW, deadline_ns=clock() + 50 * MS)
        assert (await rig.begin_jog()).reason == JogReason.INVALID_TIMING


async def test_of_a_burst_only_the_newest_input_counts():
    async with powered() as rig:
        await rig.begin_jog()
        since = rig.cell.cycle
        for _ in range(200):
            rig.jog_input([1, 0])
        rig.jog_input([-0.1, 0])
        await rig.cycles(50)
        assert rig.velocities(since).max() == 0 and rig.axes[0].velocity == -0.1


async def test_the_legacy_jog_times_out_and_refuses_too_fast_a_vector():
    async with powered() as rig:
        for _ in range(5):
            await rig.do(Op.JOG, mask=1, velocity=(0.2,), deadline_ns=clock() + 100 * MS)
            await rig.cycles(50)
        assert rig.axes[0].velocity == 0.2
        await rig.idle()
        assert rig.cell.motion.last_event == MotionEvent.JOG_TIMEOUT and rig.cell.armed
        result = await rig.send(Op.JOG, mask=1, velocity=(1.1,), deadline_ns=clock() + 100 * MS)
        assert result.reason == CommandReason.INVALID_COMMAND and not rig.news(News.JOG_BEGAN)


@pytest.mark.parametrize("seed", range(12))
async def test_no_sequence_of_inputs_and_stalls_breaks_a_limit(seed):
    random = np.random.default_rng(seed)
    accelerations, reach = random.uniform(0.5, 20, 3), random.uniform(0.01, 0.2, 3)
    axes = [
        axis({"min": -r, "max": r, "jog_acceleration": a, "max_target_lead": 0.1})
        for a, r in zip(accelerations.tolist(), reach.tolist(), strict=True)
    ]
    async with powered(machine(*axes, cycle_ns=int(random.choice([MS, 4 * MS])))) as rig:
        since, velocity = rig.cell.cycle, np.zeros(3)
        for _ in range(300):
            if not rig.cell.motion.mode:
                await rig.begin_jog()
            if random.random() < 0.15:
                velocity = random.normal(0, 1, 3) * random.choice([0, 0.01, 1, 5], 3)
            rig.jog_input(velocity)
            rig.core.stall(random.choice([0, 0, 0.0004, 0.015]))
            await asyncio.sleep(0.15 if random.random() < 0.02 else 0.025)
        seconds = np.diff(rig.core.records(since)["t_ns"])[:, None] / 1e9
        targets, velocities = rig.targets(since), rig.velocities(since)
        assert not rig.faults and rig.cell.armed
        assert (abs(targets) <= reach).all() and (abs(targets) > reach * 0.9).any()
        assert abs(velocities).max() <= 1 + COUNT
        assert (abs(np.diff(velocities, axis=0)) <= accelerations * seconds + 2 * COUNT).all()
