"""Enabling and losing power, with field cases 1, 2 and 13."""

import numpy as np
import pytest

from servocell.contract.codes import Cause, DriveState, Fault, Gate, MotionPhase, Op
from servocell.contract.injection import PowerLoss, Push
from servocell.ipc.messages import News
from tests.rig import COUNTS_PER_RAD, axis, leased, machine, powered, servo


def states(rig):
    return {each.feedback.state for each in rig.axes}


async def test_enable_walks_the_state_machine_without_arm():
    async with leased(machine(axis())) as rig:
        since = rig.cell.cycle
        await rig.do(Op.AXIS_ENABLE, mask=1)
        await rig.cycles(10)
        walked = list(dict.fromkeys(rig.counts(since, "ds402_state")[:, 0]))
        assert walked == [2, 3, 4, 5] and not rig.cell.armed


async def test_an_axis_never_jumps_on_enable_wherever_it_boots_or_is_pushed():
    async with leased(before=lambda simulation: simulation.set_position(0, 1_234_567)) as rig:
        await rig.power_on()
        await rig.cycles(100)
        assert abs(rig.counts(2, "position")[:, 0] - 1_234_567).max() <= 3
        assert abs(rig.counts(2)[:, 0] - 1_234_567).max() <= 1

        await rig.link.stop()
        await rig.cycles(10)
        rig.inject(Push(0, 0.1))
        await rig.cycles(500)
        since = rig.cell.cycle
        await rig.acquire()
        await rig.power_on()
        await rig.cycles(100)
        pushed = 1_234_567 + 0.1 * COUNTS_PER_RAD
        assert abs(rig.counts(since, "position")[:, 0] - pushed).max() <= 4


async def test_a_drive_left_on_by_a_killed_core_gets_only_neutral_setpoints(tmp_path):
    async with powered(anchors=tmp_path) as rig:
        await rig.jog([0.5, 0.5], 0.4)
        shaft = rig.drives[0].shaft

    def still_on(simulation):
        drive = simulation.bus.drives[0]
        assert drive.controlword == 0x0F and drive.target_velocity > 0
        simulation.bus.time_ns = drive.silence_ns = 0
        drive.watchdog_ns, drive.controlword_every = 2**62, 8

    async with leased(anchors=tmp_path, before=still_on) as rig:
        assert not rig.counts(0, "target_velocity_counts_per_s").any()
        assert abs(rig.counts(1)[:, 0] - shaft).max() < 0.01 * COUNTS_PER_RAD
        await rig.cycles(300)
        since = rig.cell.cycle
        await rig.power_on()
        await rig.cycles(100)
        assert np.ptp(rig.counts(since, "position")[:, 0]) <= 4


async def test_power_cut_in_mid_path_retires_the_motion_and_enabling_holds_the_real_pose():
    async with powered() as rig:
        await rig.begin_move([0.8, 0.8])
        await rig.cycles(1000)
        rig.inject(PowerLoss(1))
        await rig.cycles(3)
        assert rig.controlwords == [0, 0] and not rig.cell.armed and not rig.faults
        assert (rig.cell.cause, rig.cell.cause_axis) == (Cause.POWER_LOST, 1)
        assert rig.news(News.PLAN_ENDED)[0].reason == MotionPhase.ABORTED
        await rig.cycles(2000)
        rig.inject(PowerLoss(active=False))
        await rig.cycles(500)
        assert states(rig) == {DriveState.SWITCH_ON_DISABLED}

        since = rig.cell.cycle
        await rig.power_on()
        await rig.cycles(2000)
        assert np.ptp(rig.counts(since, "position"), axis=0).max() <= 4


@pytest.mark.parametrize("cycles", [0, 2000])
async def test_power_cut_while_idle_and_armed_enables_nothing_when_it_returns(cycles):
    async with powered() as rig:
        rig.inject(PowerLoss())
        await rig.cycles(cycles)
        rig.inject(PowerLoss(active=False))
        await rig.cycles(1000)
        assert (rig.cell.enable_mask, rig.cell.armed) == (0, False)
        assert states(rig) == {DriveState.SWITCH_ON_DISABLED}


async def test_a_quick_stop_counts_as_lost_power():
    async with powered() as rig:
        rig.drives[0].quick_stop_input = True
        await rig.cycles(4)
        assert rig.cell.cause == Cause.POWER_LOST and rig.controlwords == [0, 0]


async def test_enable_under_a_held_e_stop_lapses_so_its_release_powers_nothing():
    async with leased() as rig:
        rig.inject(PowerLoss(0))
        await rig.cycles(3)
        await rig.do(Op.AXIS_ENABLE, mask=3)
        await rig.cycles(495)
        assert rig.cell.enable_mask == 3
        await rig.cycles(10)
        assert (rig.cell.cause, rig.cell.cause_axis) == (Cause.ENABLE_TIMEOUT, 0)
        rig.inject(PowerLoss(active=False))
        await rig.cycles(100)
        assert states(rig) == {DriveState.SWITCH_ON_DISABLED}


async def test_a_command_sent_before_the_power_loss_was_known_does_not_power_again():
    async with powered() as rig:
        rig.inject(PowerLoss())
        rig.inject(PowerLoss(active=False))
        await rig.cycles(1)
        assert (await rig.send(Op.AXIS_ENABLE, mask=3)).gate == Gate.STALE_GENERATION


async def test_a_drive_that_changes_mode_while_enabled_latches():
    async with powered() as rig:
        rig.drives[1].stuck_mode = 6
        await rig.cycles(4)
        assert rig.faults == {Fault.DRIVE_READINESS} and rig.cell.fault_mask == 2


async def test_a_brake_that_reports_no_release_disarms():
    brake = {"present": True, "released_signal": {"semantic": "di", "bit": 5}}
    async with leased(machine(servo(require_home=False, brake=brake))) as rig:
        rig.drives[0].brake_opening_ns = 10**10
        await rig.do(Op.AXIS_ENABLE, mask=1)
        await rig.cycles(150)
        assert rig.axes[0].readiness == Gate.BRAKE_WAIT
        await rig.cycles(1000)
        assert rig.cell.cause == Cause.BRAKE_RELEASE_TIMEOUT and not rig.faults
