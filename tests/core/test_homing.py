"""Native Home, with field case 9."""

import asyncio

import numpy as np
import pytest

from servocell.contract.codes import (
    Cause,
    Commissioning,
    DriveState,
    Fault,
    Gate,
    HomeAbort,
    HomeState,
    Op,
)
from servocell.contract.injection import DriveAlarm, PowerLoss
from servocell.ipc.messages import News
from tests.rig import COUNTS_PER_RAD, MS, axis, leased, machine, powered, servo


def far_from_zero(simulation):
    for index in range(simulation.bus.drive_count):
        simulation.set_position(index, 1_234_567)


@pytest.mark.parametrize("cycle_ns", [MS // 4, MS, 10 * MS])
async def test_home_calls_the_pose_home_position_and_leaves_the_axes_off(cycle_ns):
    cell = machine(servo(home_position=0.5), servo(home_position=-1.0, sign=-1), cycle_ns=cycle_ns)
    async with leased(cell, before=far_from_zero) as rig:
        assert await rig.home() == 0
        await rig.cycles(2)
        assert rig.held == pytest.approx([0.5, -1], abs=3 / COUNTS_PER_RAD)
        assert (rig.cell.home_mask, rig.cell.home_epoch, rig.controlwords) == (3, 1, [0, 0])
        assert set(rig.core.records()["service_mode_axis_mask"]) <= {0, 1, 2}
        await rig.power_on()


@pytest.mark.parametrize("quirk", ["stale_attained_cycles", "always_attained"])
@pytest.mark.parametrize("cycle_ns", [MS, 4 * MS])
async def test_an_erratic_drive_is_homed_twice_to_real_completion_without_a_step(quirk, cycle_ns):
    async with leased(machine(servo(), cycle_ns=cycle_ns), before=far_from_zero) as rig:
        drive = rig.drives[0]
        drive.mode_delay_cycles, drive.homing_duration_ns = 20, 700 * MS
        setattr(drive, quirk, 100)
        for distance in 0.2, 0.0, 0.0:
            shaft, began_ns = drive.shaft, rig.cell.now_ns
            homing = asyncio.create_task(rig.home())
            while not homing.done():
                assert abs(drive.shaft - shaft) <= 5
                await rig.cycles(1)
            assert homing.result() == 0 and rig.cell.now_ns - began_ns > 700 * MS
            await rig.power_on()
            await rig.cycles(20)
            assert abs(drive.shaft - shaft) <= 8 and abs(drive.position) <= 8
            await rig.move(np.array([distance]), 1.0)
            await rig.link.stop()
            await rig.cycles(50)
            await rig.acquire()


async def test_homing_starts_only_once_the_brake_is_open():
    brake = {"present": True, "gravity_axis": True, "release_delay_ms": 400}
    async with leased(machine(servo(brake=brake)), before=far_from_zero) as rig:
        homing = asyncio.create_task(rig.home())
        while not homing.done():
            assert not rig.controlwords[0] & 0x10 or rig.axes[0].brake.state == 1
            await rig.cycles(1)
        await rig.cycles(500)
        assert homing.result() == 0 and not rig.faults


async def test_the_first_failure_ends_the_job_and_finished_axes_keep_home():
    async with leased(machine(servo(), servo(), servo())) as rig:
        rig.drives[1].homing_fails = True
        assert await rig.home() == HomeAbort.STATUS_TIMEOUT
        assert rig.news(News.HOME_ENDED)[0].axis == 1
        assert rig.cell.home_mask == 1 and rig.controlwords == [0, 0, 0]
        assert rig.axes[1].home_state == HomeState.FAILED


async def test_a_drive_that_never_finishes_times_out():
    async with leased(machine(servo())) as rig:
        rig.drives[0].homing_duration_ns = 60_000 * MS
        assert await rig.home() == HomeAbort.STATUS_TIMEOUT


async def test_stop_takes_power_at_once_but_the_job_drains_until_its_sdo_returns():
    async with leased(machine(servo())) as rig:
        rig.core.simulation.sdo_delay_s = 0.2
        homing = asyncio.create_task(rig.home())
        await rig.cycles(100)
        await rig.link.stop()
        await rig.acquire()
        assert rig.cell.home.phase == Commissioning.DRAINING
        assert (await rig.send(Op.NATIVE_HOME, mask=1)).gate == Gate.BUSY
        assert await homing == HomeAbort.PERMISSION_LOST
        assert rig.cell.home_mask == 0 and set(rig.counts(5, "ds402_state")[:, 0]) == {2}


@pytest.mark.parametrize(("injection", "faults"), [(PowerLoss(), set()), (DriveAlarm(0), {7})])
async def test_losing_the_drive_in_mid_home_ends_it(injection, faults):
    async with leased(machine(servo())) as rig:
        homing = asyncio.create_task(rig.home())
        await rig.until(lambda: rig.axes[0].powered)
        rig.inject(injection)
        await rig.cycles(3)
        assert rig.controlwords == [0]
        assert await homing == HomeAbort.PERMISSION_LOST and rig.faults == set(map(Fault, faults))


async def test_home_needs_an_unarmed_cell_and_drives_that_can():
    async with powered(machine(servo(), axis())) as rig:
        assert (await rig.send(Op.NATIVE_HOME, mask=1)).gate == Gate.STILL_POWERED
        await rig.link.stop()
        await rig.acquire()
        result = await rig.send(Op.NATIVE_HOME, mask=3)
        assert (result.gate, result.axis) == (Gate.NO_NATIVE_HOME, 1) and rig.cell.home_mask == 1


@pytest.mark.parametrize("waits_for_ready", [False, True])
async def test_home_under_a_held_e_stop_lapses_so_its_release_powers_nothing(waits_for_ready):
    ready = [{"op": "wait_statusword", "all_set_mask": 0x21, "all_clear_mask": 0x40}]
    transaction = [
        {"op": "controlword_sequence", "values": [6]},
        *(ready if waits_for_ready else []),
        {"op": "controlword_sequence", "values": [7, 15, 31]},
        {"op": "wait_statusword", "all_set_mask": 0x1000, "all_clear_mask": 0x2000},
        {"op": "refresh_truth"},
    ]
    profile = {"extends": "cia402_sim_servo", "native_home": {"transaction": transaction}}
    async with leased(machine(servo(profile=profile))) as rig:
        rig.inject(PowerLoss())
        homing = asyncio.create_task(rig.home())
        await rig.cycles(1000)
        since, controlwords = rig.cell.cycle, rig.controlwords
        rig.inject(PowerLoss(active=False))
        await rig.cycles(1000)
        assert set(rig.counts(since, "ds402_state")[:, 0]) == {DriveState.SWITCH_ON_DISABLED}
        assert controlwords == [0] and await homing == HomeAbort.STATUS_TIMEOUT
        assert (rig.cell.cause, rig.cell.cause_axis) == (Cause.ENABLE_TIMEOUT, 0)
