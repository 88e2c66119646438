"""What the cell promises when its processes are real ones, and die. Times are the cycle's own."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import servocell
from servocell.cli.supervisor import child
from servocell.config.compiler import BUILT_IN_CELL
from servocell.contract.codes import DriveState
from servocell.ipc.messages import HEARTBEAT_TIMEOUT_NS
from tests.cli.bench import LEASE_MS, records_since, state_of
from tests.daemons import eventually, running_cell


def test_the_introductory_script_moves_the_built_in_arm(tmp_path):
    patient = BUILT_IN_CELL.read_text().replace(
        "cell.urdf", str(BUILT_IN_CELL.with_suffix(".urdf"))
    )
    patient += (
        "[control]\nmax_grant_lease_ns = 10_000_000_000\nmax_jog_input_age_ns = 2_000_000_000"
    )
    (tmp_path / "cell.toml").write_text(patient)
    with (
        running_cell(tmp_path / "cell.toml") as daemons,
        servocell.connect(daemons.socket) as cell,
        cell.control("my-app", lease_ms=LEASE_MS) as robot,
    ):
        robot.home()
        robot.power_on()
        robot.move_to([0.5, -1, 1, 0, 0, 0])
        with robot.jog() as jog:
            jog.set([0.1, 0, 0, 0, 0, 0])
        assert cell.status().axes[0].logical_position == pytest.approx(0.5, abs=0.02)
        assert cell.position[1:3] == pytest.approx([-1, 1], abs=1e-3)


def armed_and_abandoned(cell, lease_ms):
    """Arms the cell with nobody to renew its lease. Returns a cursor from which it is armed."""
    grant = cell.api.acquire("test", cell.binding(), lease_ms).data
    fence = servocell.Fence(grant.session, grant.generation)
    cell.api.enable(fence, 0b11)
    cell.api.arm(fence)
    eventually(lambda: all(axis.readiness == "ready" for axis in cell.status().axes))
    cell.api.renew(fence)
    return cell.telemetry_cursor()


def assert_inhibited_from(records, deadline_ns):
    due = records[records["t_ns"] >= deadline_ns]
    assert records["armed"][0] and len(due)
    assert not (due["armed"] | due["axis_enable_mask"] | due["grant_active"]).any()
    assert not due["ax"]["target_velocity_counts_per_s"].any()
    assert (due["ax"]["ds402_state"][-1] != DriveState.OPERATION_ENABLED).all()


def records_past(cell, cursor, deadline_ns):
    def settled():
        status = cell.status()
        states = {axis.drive_state for axis in cell.diagnostics().axes}
        return status.time_ns > deadline_ns and "operation_enabled" not in states

    eventually(settled)
    return records_since(cell, cursor)


def test_a_lease_that_runs_out_inhibits_in_the_first_cycle_at_its_deadline(cell):
    cursor = armed_and_abandoned(cell, 2000)
    deadline_ns = cell.status().grant.deadline_host_ns
    records = records_past(cell, cursor, deadline_ns)
    assert_inhibited_from(records, deadline_ns)
    assert records["armed"][records["t_ns"] < deadline_ns].all()
    assert cell.diagnostics().power_removal.cause == "lease_expired"


def test_a_frozen_rt_control_inhibits_by_the_heartbeat_s_deadline(daemons, cell):
    cursor = armed_and_abandoned(cell, LEASE_MS)
    os.kill(daemons.control_pid, signal.SIGSTOP)
    try:
        eventually(lambda: state_of(daemons.control_pid) == "T")
        deadline_ns = time.monotonic_ns() + HEARTBEAT_TIMEOUT_NS
        time.sleep(2 * HEARTBEAT_TIMEOUT_NS / 1e9)
    finally:
        os.kill(daemons.control_pid, signal.SIGCONT)
    assert_inhibited_from(records_past(cell, cursor, deadline_ns), deadline_ns)
    assert cell.diagnostics().power_removal.cause == "heartbeat_lost"


def answers(cell):
    with suppress(servocell.Error):
        return cell.status()


def test_a_killed_rt_control_inhibits_by_the_heartbeat_s_deadline(machine_file):
    with running_cell(machine_file) as daemons, servocell.connect(daemons.socket) as cell:
        with cell.control("set-up", lease_ms=LEASE_MS) as robot:
            robot.home()
        command = Path(f"/proc/{daemons.control_pid}/cmdline").read_text().split("\0")[:-1]
        module, *flags = command[command.index("-m") + 1 :]
        cursor = armed_and_abandoned(cell, LEASE_MS)
        os.kill(daemons.control_pid, signal.SIGKILL)
        eventually(lambda: state_of(daemons.control_pid) == "Z")
        deadline_ns = time.monotonic_ns() + HEARTBEAT_TIMEOUT_NS
        with child(module, flags):
            eventually(lambda: answers(cell))
            assert_inhibited_from(records_past(cell, cursor, deadline_ns), deadline_ns)


def test_after_a_crash_in_mid_jog_nothing_moves_and_the_anchor_gives_the_pose(machine_file, folder):
    env = {"ROSIE_RT_ANCHOR_DIR": folder / "anchors"}
    with (
        running_cell(machine_file, env) as daemons,
        suppress(servocell.Error),
        servocell.connect(daemons.socket) as cell,
        cell.control("before", lease_ms=LEASE_MS) as robot,
    ):
        robot.home()
        robot.power_on()
        robot.move_to([0.5, -0.25])
        jog = robot.jog(lifetime=2)
        eventually(lambda: jog.set([0.05]) and robot.position[0] > 0.505)
        before, seen_ns = robot.position, cell.status().time_ns
        os.kill(daemons.core_pid, signal.SIGKILL)
        eventually(lambda: state_of(daemons.core_pid) == "Z")
        unseen = 0.05 * (time.monotonic_ns() - seen_ns) / 1e9 + 0.005
    with (
        running_cell(machine_file, env) as daemons,
        servocell.connect(daemons.socket) as cell,
        cell.control("after", lease_ms=LEASE_MS) as robot,
    ):
        assert not cell.status().core.axis_enable_mask
        assert robot.home() == {"J1": "restored", "J2": "restored"}
        assert robot.position == pytest.approx(before, abs=unseen)
        robot.power_on()
        axes = records_since(cell, 0)["ax"][:, :2]
        fresh = axes[axes["pdo_fresh"].all(axis=1)]
        assert (np.ptp(fresh["position"], axis=0) * robot.axes.resolution < 1e-3).all()
        assert not axes["target_velocity_counts_per_s"].any()
