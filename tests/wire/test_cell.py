"""The unmodified daemons on emulated drives, through the public API."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import servocell
from servocell.contract.codes import AlState
from servocell.contract.injection import Push
from tests.daemons import eventually
from tests.network import veth_namespace
from tests.wire.live import CYCLE_NS, MS, bench, document, powered


def jog_briefly(robot, count):
    before = robot.position
    with robot.jog(lifetime=2) as jog:
        eventually(lambda: jog.set([-0.5] * count) and (robot.position < before - 0.02).all())


def commission(cell, emulator):
    """Before Home, the last axis alone gets power, and only while it is held."""
    last = len(cell.describe().axes) - 1
    start = emulator.report().slaves[last].position
    with (
        cell.control("test", lease_ms=10_000) as robot,
        robot.commissioning_jog(f"J{last + 1}", lifetime=2) as jog,
    ):
        eventually(lambda: jog.set(-1.0) and jog.moved < -0.005)
        drives = emulator.report().slaves[: last + 1]
        assert [each.controlword for each in drives] == [0] * last + [0x0F]
        assert drives[last].position < start - 500
    eventually(lambda: not emulator.report().slaves[last].controlword)
    assert not cell.status().core.home_valid_mask


def page_faults(pid):
    """Of the cycle thread."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        name, _, rest = (task / "stat").read_text().partition(") ")
        if name.endswith("(cycle"):
            return int(rest.split()[7]) + int(rest.split()[9])
    raise AssertionError("no cycle thread")


@pytest.mark.parametrize("count", [1, 9, 16])
def test_drives_reach_op_home_move_jog_and_stop(count):
    with bench(document(count, terminal=True)) as live:
        with live.cell() as cell:
            faults_before = page_faults(live.core_pid())
            described = cell.describe()
            assert described.backend == "ethercat"
            assert [each["disposition"] for each in described.bus["held_slaves"]] == ["io_terminal"]
            assert cell.status().core.bus["reason"] == "none"
            commission(cell, live.emulator)
            with powered(cell) as robot:
                goal = np.linspace(0.05, 0.1, count)
                robot.move_to(goal, speed=1)
                assert robot.position == pytest.approx(goal, abs=0.001)
                jog_briefly(robot, count)
                robot.set_output("valve", True)
                eventually(lambda: live.emulator.report().slaves[-1].outputs == 0b10)
                robot.stop()
                eventually(lambda: not any(s.controlword for s in live.emulator.report().slaves))
            assert not cell.diagnostics().faults
            if "memory cannot be locked" not in live.log.read_text():
                # The kernel may move even a locked page, to compact memory.
                assert page_faults(live.core_pid()) - faults_before <= 2
        report = live.emulator.report()
        assert {(each.al_state, each.al_code) for each in report.slaves} == {(AlState.PREOP, 0)}
        assert live.process.returncode == 0 and not report.malformed_frames


def test_a_broken_chain_is_named_and_plugging_it_back_resumes_nothing():
    with bench(document(6)) as live, live.cell() as cell:
        with cell.control("test", lease_ms=10_000) as robot:
            with pytest.raises(servocell.Refused, match="rezero_required"):
                robot.home()
            with pytest.raises(servocell.Refused, match="unknown_operation"):
                cell.inject.lost_frames(1)
        with powered(cell) as robot:
            move = robot.move_to([1.0] * 6, wait=False)
            assert move.duration > 10  # a tenth of the speed limit
            live.emulator.unplug(3, frozen=True)
            with pytest.raises(servocell.Interrupted):
                move.wait()
            eventually(lambda: cell.diagnostics().bus.problem)
            [fault] = cell.diagnostics().faults
            assert (fault.name, fault.axis_mask) == ("drive_readiness", 0b111111)
            assert "slave 3 (J4) is missing: the chain ends after slave 2 (J3)" in fault.explanation
            bus = cell.status().core.bus
            assert (bus["reason"], bus["reason_position"]) == ("declared_slave_missing", 3)

            live.emulator.inject(Push(4, 0.1))
            live.emulator.plug()
            eventually(lambda: cell.status().core.config_verified_mask == 0b111111)
            core = cell.status().core
            assert core.safety_fault_mask and not (core.armed or core.home_valid_mask)
            for slave in live.emulator.report().slaves:
                assert (slave.al_state, slave.controlword) == (AlState.OP, 0)
                assert slave.target_position == pytest.approx(slave.position, abs=5)

            robot.reset_fault()
            assert set(robot.home().values()) == {"restored"}
            robot.power_on()
            eventually(lambda: not cell.diagnostics().bus.problem)


def test_a_slow_sdo_costs_no_cycle_and_a_forced_slip_is_reported():
    """The encoder of the second axis, which is off, is read by SDO while the first moves."""
    machine = document(2)
    machine["axes"][1] |= {"profile": "a6ec", "homing_method": 35}
    with bench(machine) as live, live.cell() as cell, cell.control("t", lease_ms=10_000) as robot:
        robot.home(rezero=True)
        robot.power_on(["J1"])
        live.emulator.set(1, sdo_delay_ns=200 * MS)
        robot.move_to({"J1": 1.9}, wait=False)
        after = cell.telemetry_cursor()
        eventually(lambda: cell.status().axes[1].audit_reason == "incoherent")  # too slow
        records = cell.telemetry(after).records
        # Three SDOs took 600 ms. A host that is busy holds up a cycle, but not for so long.
        assert len(records) > 500 * MS / CYCLE_NS
        assert np.diff(records["t_ns"].astype(np.int64)).max() < 200 * MS
        assert not cell.diagnostics().faults

        slips, core = cell.diagnostics().bus.sync_slips, live.core_pid()
        os.kill(core, signal.SIGSTOP)
        time.sleep(10 * CYCLE_NS / 1e9)
        os.kill(core, signal.SIGCONT)
        eventually(lambda: cell.diagnostics().bus.sync_slips >= slips + 5)


def test_real_time_is_required_and_waived_only_on_a_veth():
    with veth_namespace() as net:
        net.run("ip", "link", "add", "veth0", "up", "type", "bridge")

        def said(machine, *flags):
            return refusal_of_core(net, machine, *flags)

        text = said(document(1), "--interface", net.master)
        assert "no RT CPU" in text and "no FIFO priority" in text
        assert ("not PREEMPT_RT" in text) == ("PREEMPT_RT" not in os.uname().version)
        far_cpu = document(1, runtime={"cpu": 1023, "priority": 80})
        assert "CPU 1023 cannot be" in said(far_cpu, "--interface", net.master)
        assert "veth0 is not one" in said(document(1), "--interface=veth0", "--without-realtime")
        assert "no network interface 'eth9'" in said(document(1), "--interface=eth9")
        assert "with --interface" in said(document(1))
        simulated = document(1, backend="simulation")
        assert "is a simulation" in said(simulated, "--backend=live", "--interface", net.master)


def refusal_of_core(net, machine, *flags):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print(json.dumps(machine), file=file, flush=True)
        command = [*net.prefix, sys.executable, "-m", "servocell.core.main", "--config", file.name]
        ended = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    return ended.stderr


def test_rtctl_up_passes_on_why_the_bus_is_refused():
    with bench(document(1)) as live:
        assert "slave 1 (J2) is missing" in live.refusal(document(2))
