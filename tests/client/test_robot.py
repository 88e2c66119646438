"""Control, power and recovery against a running cell."""

import os
import signal

import numpy as np
import pytest

import servocell
from servocell.contract.codes import BrakeState, MotionMode
from tests.client.rig import LEASE_MS, MACHINE, before, fails, interrupted, slow_move
from tests.daemons import eventually, running_cell


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_leaving_mid_move_rests_a_gravity_axis_before_power_goes(cell, robot, error):
    after = cell.telemetry_cursor()
    with pytest.raises(error), robot:
        robot.move_to({"lift": -1}, speed=0.3, wait=False)
        eventually(lambda: robot.position[1] < -0.04)
        raise error
    eventually(lambda: cell.status().axes[1].brake_state == BrakeState.APPLIED)
    batch = cell.telemetry(after)
    last_powered = np.flatnonzero(batch.records["armed"])[-1]
    assert batch.records["active_mode"][last_powered] == MotionMode.IDLE
    sag = np.ptp(batch.axes["position"][last_powered:, 1]) * cell.axes.resolution[1]
    assert sag <= cell.axes.tolerance[1]
    assert not cell.status().core.safety_fault_mask and cell.diagnostics().owner is None


def test_a_failure_to_halt_still_releases_and_does_not_hide_the_callers_error(
    cell, robot, monkeypatch
):
    def fail():
        raise servocell.TransportError("No answer.")

    before(monkeypatch, cell.api, "halt", fail)
    with pytest.raises(KeyError) as caught, robot:
        raise KeyError
    assert "No answer." in caught.value.__notes__[0]
    assert cell.diagnostics().owner is None


def test_closing_the_cell_closes_its_robot(daemons, cell):
    with servocell.connect(daemons.socket) as other:
        robot = other.control("forgotten", lease_ms=LEASE_MS)
    assert cell.diagnostics().owner is None
    with fails("released", kind=servocell.ControlLost):
        robot.power_on()


def test_the_lease_is_renewed_and_follows_a_stop_from_elsewhere(cell, robot):
    fence, deadline_ns = robot.fence, cell.status().grant.deadline_host_ns
    cell.api.stop(fence)
    eventually(lambda: robot.fence.generation > fence.generation)
    assert cell.status().grant.deadline_host_ns > deadline_ns
    robot.power_on()


def test_a_lost_lease_is_reported_and_leaves_the_next_controller_alone(cell, robot):
    cell.api.release(robot.fence)
    with cell.control("next", lease_ms=LEASE_MS) as successor:
        successor.power_on()
        with pytest.raises(servocell.ControlLost, match="Control was lost"):
            robot.move_to([0.1])
        robot.close()
        assert cell.status().core.armed


def test_a_lost_lease_that_no_call_met_is_reported_on_leaving(cell, robot):
    with pytest.raises(servocell.ControlLost), robot:
        cell.api.release(robot.fence)


def test_a_cell_that_dies_ends_the_wait_and_the_control():
    with running_cell(MACHINE) as daemons, servocell.connect(daemons.socket) as cell:
        robot = cell.control("test", lease_ms=LEASE_MS)
        robot.home()
        robot.power_on()
        move = slow_move(robot)
        os.kill(daemons.control_pid, signal.SIGKILL)
        with pytest.raises(servocell.TransportError), robot:
            move.wait()


def test_power_lost_mid_move_is_named_and_nothing_resumes(cell, robot):
    move = slow_move(robot)
    cell.inject.power_loss("lift")
    with interrupted("power_lost", "lift: .*E-stop"):
        move.wait()
    with interrupted("enable_timeout", "lift"):
        robot.power_on()
    cell.inject.power_loss("lift", active=False)
    assert not cell.status().core.axis_enable_mask
    robot.power_on()
    robot.move_to([0, 0])


def test_a_power_on_that_runs_out_names_the_gate_and_leaves_nothing_enabled(cell, robot):
    robot.power_off()
    cell.inject.power_loss("turn")
    with pytest.raises(servocell.Error, match="turn: the drive") as failure:
        robot.power_on(timeout=0)
    cell.inject.power_loss("turn", active=False)
    assert failure.value.reason in ("not_ready", "enable_timeout")
    assert not cell.status().core.axis_enable_mask


def test_the_block_goes_on_after_a_fault_and_its_reset(cell, robot):
    move = slow_move(robot)
    cell.inject.drive_alarm("turn")
    with interrupted("fault", "turn") as failure:
        move.wait()
    assert [fault.name for fault in failure.value.faults] == ["drive_readiness"]
    assert [fault.name for fault in robot.recovery_status().faults] == ["drive_readiness"]
    with fails("fault_persists"):
        robot.reset_fault()
    cell.inject.drive_alarm("turn", active=False)
    assert robot.reset_fault().faults == []
    assert not cell.status().core.armed
    robot.home()
    robot.power_on()
    robot.move_to([0, 0])


def test_a_reset_that_is_not_submitted_keeps_the_session_and_the_power(cell, robot):
    fence = robot.fence
    with fails("reset_requires_inhibited"):
        robot.reset_fault()
    assert robot.fence == fence and cell.status().core.armed


def test_a_collision_ends_a_move_with_the_evidence(cell, robot):
    cell.inject.collision("turn")
    with interrupted("fault", "turn") as failure:
        robot.move_to([0.4])
    cell.inject.collision("turn", active=False)
    assert abs(failure.value.faults[0].value) > failure.value.faults[0].bound > 0


def test_a_push_and_lost_frames_reach_the_simulation(cell, robot):
    robot.power_off()
    lost = cell.diagnostics().lost_frames
    cell.inject.push("turn", 0.01)
    eventually(lambda: robot.position[0] > 0.0099)
    cell.inject.lost_frames(1)
    eventually(lambda: cell.diagnostics().lost_frames == lost + 1)
