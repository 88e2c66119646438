"""Every fault bit: what trips it, and what clears it. With field case 8."""

import errno

import numpy as np
import pytest

from servocell.config.compiler import builtin_cell
from servocell.contract.codes import AlState, Fault, Gate, MotionPhase, Op, Result, TripQuantity
from servocell.contract.injection import Collision, DriveAlarm, LostFrames, Push
from servocell.ipc.messages import News
from tests.rig import COUNTS_PER_RAD, MS, axis, leased, machine, points, powered, servo

LAG_ALLOWANCE = {"tracking_lag_allowance": {"lag_allowance_ms": 50}}


async def tripped(rig, fault, mask):
    """The whole group is inhibited in the very frame in which the fault latches."""
    await rig.until(lambda: rig.faults, 5)
    assert rig.faults == {fault} and rig.cell.fault_mask == mask
    record = next(record for record in rig.core.records() if record["safety_fault_mask"])
    assert not record["armed"] and record["state"] == MotionPhase.FAULTED
    assert not record["ax"]["target_velocity_counts_per_s"].any()
    assert not any(each.controlword for each in rig.axes)
    return rig.cell.latches[fault]


async def clears(rig):
    await rig.cycles(300)
    result = await rig.reset()
    assert result.result == Result.ACCEPTED or result.gate == Gate.FAULT_PERSISTS
    assert bool(rig.faults) == (result.result == Result.REJECTED)
    return not rig.faults


async def test_a_plan_corrupted_after_admission_trips_position_rate_and_loses_home():
    async with powered(machine(servo(), servo())) as rig:
        await rig.begin_move(np.array([0.5, 0.5]))
        await rig.cycles(1000)
        before = rig.counts(rig.cell.cycle - 1)[0]
        rig.core.engine.work.slots[0].positions[3] += 0.01
        await rig.cycles(1)
        assert list(rig.counts(rig.cell.cycle - 1)[0]) == list(before)
        await tripped(rig, Fault.POSITION_RATE, 2)
        assert await clears(rig)
        assert rig.cell.home_mask == 1 and rig.cell.reset.rehome_masks[Fault.POSITION_RATE] == 2


async def test_a_target_past_the_travel_is_never_sent():
    async with powered() as rig:
        await rig.begin_move(np.array([0.5, 0.5]))
        rig.axes[0].limits.max_position = 0.2
        await tripped(rig, Fault.TARGET_LEAD, 1)
        assert rig.targets(0)[:, 0].max() <= 0.2 + 0.5 / COUNTS_PER_RAD


async def test_a_target_beyond_32_bits_trips_coordinate_reference():
    async with powered() as rig:
        await rig.begin_move(np.array([0.5, 0.5]))
        rig.core.engine.work.slots[0].positions[0] = np.nan
        await tripped(rig, Fault.COORDINATE_REFERENCE, 1)


async def test_a_ramp_that_overruns_its_plan_inhibits():
    async with powered() as rig:
        await rig.jog([1, 0], 0.4)
        await rig.do(Op.HALT)
        rig.axes[0].braking /= 2
        await tripped(rig, Fault.TARGET_LEAD, 1)


@pytest.mark.parametrize("armed", [True, False])
async def test_a_late_cycle_trips_only_beyond_the_budget_and_only_with_power_on(armed):
    async with leased() as rig:
        rig.core.stall(0.1)
        await rig.cycles(150)
        await (rig.power_on() if armed else rig.do(Op.AXIS_ENABLE, mask=1))
        rig.core.stall(0.020)
        await rig.cycles(50)
        assert not rig.faults
        rig.core.stall(0.020001)
        assert (await tripped(rig, Fault.CYCLE_DEADLINE, 3)).value == 20_001_000
        assert await clears(rig)


async def test_a_failed_sleep_inhibits_and_ends_the_cycle():
    async with powered() as rig:
        pace = rig.core.engine.pace
        pace.virtual, pace.clock_id, rig.cell.now_ns = False, 9999, 1
        rig.core.engine.run()
        assert pace.sleep_error == errno.EINVAL
        assert Fault.CYCLE_SLEEP in rig.faults and rig.controlwords == [0, 0]


@pytest.mark.parametrize(("options", "bound"), [({}, 0.02), (LAG_ALLOWANCE, 0.045)])
async def test_a_jog_that_leads_a_blocked_axis_trips_target_lead(options, bound):
    async with powered(machine(axis(), axis(), **options)) as rig:
        await rig.jog([0.5, 0.5], 0.2)
        rig.inject(Collision(1))
        rig.jog_input([0.5, 0.5], deadline_ns=rig.cell.now_ns + 200 * MS)
        latch = await tripped(rig, Fault.TARGET_LEAD, 2)
        assert latch.bound == pytest.approx(bound) and bound < latch.value < bound + 0.001
        assert await clears(rig)


async def test_following_error_trips_after_its_whole_timeout():
    async with powered() as rig:
        rig.inject(Collision(0))
        await rig.start(points([0, 1], [rig.held, rig.held + 0.5]))
        since = rig.cell.cycle
        await tripped(rig, Fault.FOLLOWING_ERROR, 1)
        error = rig.counts(since)[:-1, 0] - rig.counts(since, "position")[1:, 0]
        latched = np.flatnonzero(rig.core.records(since)["safety_fault_mask"][1:])[0]
        assert latched - np.flatnonzero(error > 0.04 * COUNTS_PER_RAD)[0] == 100
        assert await clears(rig)


async def test_guards_watch_an_axis_that_is_enabled_but_not_armed():
    async with leased() as rig:
        await rig.do(Op.AXIS_ENABLE, mask=1)
        await rig.cycles(10)
        rig.inject(Collision(0))
        rig.drives[0].position_offset += 100_000
        await tripped(rig, Fault.FOLLOWING_ERROR, 1)


@pytest.mark.parametrize("every", [1, 4])
async def test_reset_is_refused_while_the_cause_lasts_and_then_gives_a_new_edge(every):
    async with powered(machine(servo(), servo())) as rig:
        rig.drives[1].controlword_every = every
        rig.inject(DriveAlarm(1, 0x2310))
        assert (await tripped(rig, Fault.DRIVE_READINESS, 2)).value == 0x2310
        assert not await clears(rig)
        rig.inject(DriveAlarm(1, active=False))
        reset = rig.link.submit(rig.command(Op.FAULT_RESET, mask=3))
        words = set()
        while not reset.done():
            words.add(tuple(rig.controlwords))
            await rig.cycles(1)
        assert words <= {(0, 0), (0, 0x80)} and not rig.faults and rig.cell.home_mask == 3
        await rig.power_on()


async def test_a_drive_that_faulted_while_off_is_reset_too():
    async with leased() as rig:
        rig.inject(DriveAlarm(0))
        await rig.cycles(10)
        assert not rig.faults and rig.axes[0].readiness == Gate.FAULTED
        assert (await rig.reset()).gate == Gate.FAULT_PERSISTS
        rig.inject(DriveAlarm(0, active=False))
        await rig.do(Op.FAULT_RESET, mask=3)
        await rig.power_on()


async def test_reset_needs_an_unarmed_cell_and_stop_cancels_it():
    async with powered() as rig:
        assert (await rig.reset()).gate == Gate.STILL_POWERED
        rig.inject(DriveAlarm(0))
        await rig.cycles(10)
        reset = rig.link.submit(rig.command(Op.FAULT_RESET, mask=3))
        await rig.cycles(12)
        await rig.link.stop()
        assert (await reset).result == Result.REJECTED and rig.controlwords == [0, 0] and rig.faults


async def test_a_reset_clears_all_that_it_selects_or_nothing():
    async with powered() as rig:
        rig.inject(DriveAlarm(0))
        rig.inject(DriveAlarm(1))
        await rig.cycles(10)
        rig.inject(DriveAlarm(0, active=False))
        assert not await clears(rig) and rig.cell.fault_mask == 3
        await rig.do(Op.FAULT_RESET, mask=1)
        assert rig.cell.fault_mask == 2 and rig.news(News.FAULT_CLEARED)[0].mask == 1


async def test_a_warning_on_a_moving_axis_trips_drive_readiness():
    async with powered(machine(servo())) as rig:
        await rig.begin_move(np.array([0.5]))
        rig.drives[0].warning_code = 0x4210
        await tripped(rig, Fault.DRIVE_READINESS, 1)
        assert not await clears(rig)


async def test_two_lost_frames_are_ridden_through_and_a_third_loses_home():
    async with powered(machine(servo(), servo())) as rig:
        await rig.begin_move(np.array([0.5, 0.5]))
        await rig.cycles(500)
        rig.inject(LostFrames(2))
        await rig.cycles(20)
        assert not rig.faults and rig.cell.bus.lost_frames == 2 and rig.cell.home_mask == 3
        rig.inject(LostFrames(3))
        await rig.cycles(5)
        await tripped(rig, Fault.DRIVE_READINESS, 3)
        assert rig.cell.home_mask == 0 and await clears(rig)
        await rig.power_on()


@pytest.mark.parametrize(("gap", "trips"), [(99, True), (101, False)])
async def test_more_than_ten_lost_frames_in_a_thousand_cycles_trip(gap, trips):
    async with powered() as rig:
        for _ in range(25):
            rig.inject(LostFrames(1))
            await rig.cycles(gap)
        assert bool(rig.faults) == trips


async def test_a_slave_that_leaves_op_with_a_full_working_counter_trips_at_once():
    async with powered() as rig:
        rig.core.simulation.bus.counts_outside_op = True
        rig.drives[1].al_state = AlState.SAFEOP
        await rig.cycles(2)
        assert rig.faults == {Fault.DRIVE_READINESS} and not await clears(rig)


async def test_a_failed_send_keeps_home_only_on_an_axis_that_was_off_and_stayed_put():
    async with leased(machine(servo(), servo(), servo())) as rig:
        await rig.home()
        await rig.do(Op.AXIS_ENABLE, mask=1)
        rig.core.simulation.bus.send_code = -errno.ENETDOWN
        rig.inject(Push(2, 0.01))
        assert not await clears(rig) and rig.faults == {Fault.BUS_TRANSPORT}
        assert rig.cell.bus.failure_code == -errno.ENETDOWN
        rig.core.simulation.bus.send_code = 0
        assert await clears(rig) and rig.cell.home_mask == 2


async def test_a_pdo_mapping_that_differs_needs_a_restart():
    def widen(simulation):
        simulation.alter_object(1, 0x1A00, 1, 0x60410020)

    async with leased(before=widen) as rig:
        assert rig.faults == {Fault.PDO_MAPPING_MISMATCH} and rig.cell.fault_mask == 2
        assert not await clears(rig)


@pytest.mark.parametrize(
    ("torque", "counts", "quantity"),
    [(900, 10**8, TripQuantity.TORQUE), (1000, 60, TripQuantity.FOLLOWING_ERROR)],
)
async def test_the_collision_watchdog_trips_on_a_sustained_breach(torque, counts, quantity):
    bounds = {"torque_abs_max_raw": torque, "following_error_counts_max": counts}
    async with powered(machine(servo(collision_watchdog=bounds | {"sustained_cycles": 5}))) as rig:
        dog = rig.axes[0].watchdog
        assert dog.armed
        rig.inject(Collision(0))
        await rig.begin_move(np.array([0.5]))
        await tripped(rig, Fault.COLLISION_WATCHDOG, 1)
        assert (dog.trip_quantity, dog.trips, dog.trip_cycles) == (quantity, 1, 5)
        assert not dog.armed and await clears(rig)


@pytest.mark.parametrize("seed", range(4))
async def test_the_built_in_cell_rides_out_a_busy_host(seed):
    random = np.random.default_rng(seed)
    async with powered(builtin_cell().machine) as rig:

        async def stall_until_idle():
            while rig.cell.motion.mode:
                stall_ms = random.choice([5, 40, 120, 245])
                rig.core.stall(stall_ms / 1000)
                await rig.cycles(stall_ms + random.choice([1, 2, 30]))

        await rig.do(Op.IO_ARM)
        t = np.linspace(0, 2, 101)[:, None]
        phase = np.full(9, 2 * np.pi) * t
        markers = {point: (1, point % 2) for point in range(101)}
        swing = 0.12 * (1 - np.cos(phase)), 0.12 * 2 * np.pi * np.sin(phase)
        await rig.start(points(t[:, 0], rig.held + swing[0], swing[1], markers))
        await stall_until_idle()
        assert rig.cell.motion.phase == MotionPhase.COMPLETED
        await rig.jog([9] * 9, 0.4)
        await stall_until_idle()
        await rig.jog([-9] * 9, 0.4)
        rig.core.stall(0.24)
        await rig.link.stop()
        await rig.cycles(1000)
        assert not rig.faults
