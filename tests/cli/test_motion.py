import math
import os
import pty
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from servocell.contract.codes import MotionMode
from tests.cli.bench import LEASE_MS, finished, records_since, started
from tests.daemons import eventually, running_cell


def assert_released(cell):
    assert cell.diagnostics().owner is None
    assert not cell.status().core.axis_enable_mask


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["-0.1", "-2e-1"], [-0.1, -0.2]),
        (["j2=-9deg", "J1=0"], [0, -math.pi / 20]),
        (["-5deg", "-.1"], [-math.pi / 36, -0.1]),
    ],
)
def test_move_goes_there_and_releases(rtctl, cell, values, expected):
    result = rtctl("move", *values, "--json")
    assert list(result.json["position"].values()) == pytest.approx(expected, abs=1e-3)
    assert_released(cell)


def test_a_relative_move_leaves_the_other_axes(rtctl, cell):
    before = cell.position
    assert "Move" in rtctl("move", "J2=0.05", "--relative").out
    assert cell.position - before == pytest.approx([0, 0.05], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["move", "9"], "outside_limits"),
        (["move"], "Give either"),
        (["move", "0", "J2=0"], "Give either"),
        (["move", "0", "0", "0"], "3 values"),
        (["move", "J1=0", "j1=1"], "J1 is given twice"),
        (["move", "J9=0"], "no axis 'J9'"),
        (["move", "nan"], "'nan' is not a value"),
        (["move", "1e999"], "'1e999' is not a value"),
        (["move", "0,5"], "'0,5' is not a value"),
        (["move", "5mm"], "'5mm' is not a value"),
        (["move", "0", "--sped", "1"], "Unknown option: --sped"),
        (["move", "0", "--speed", "2"], "--speed"),
        (["move", "0", "--speed", "nan"], "--speed"),
        (["jog", "0.1"], "A jog needs an end"),
        (["jog", "0.1", "--duration", "inf"], "--duration"),
        (["jog", "0.1", "--duration", "nan"], "--duration"),
    ],
)
def test_a_bad_command_is_refused_before_control_is_taken(rtctl, cell, arguments, message):
    generation = cell.status().generations.grant
    result = rtctl(*arguments)
    assert (result.status, message in result.err) == (2, True), result.err
    assert cell.status().generations.grant == generation


def test_a_timed_jog_ends_by_itself(rtctl, cell):
    before = cell.position
    assert rtctl("jog", "-0.1", "--duration", 0.5).status == 0
    moved = cell.position - before
    assert moved[0] < -1e-3 and abs(moved[1]) < 1e-3
    assert_released(cell)


def test_a_jog_by_key_moves_only_while_keys_come(daemons, cell):
    def mode():
        return cell.status().motion.mode

    keys, terminal = pty.openpty()
    link = "--socket", daemons.socket, "--lease-ms", LEASE_MS
    with started("jog", "J2=0.1", *link, stdin=terminal) as jog:
        assert "Hold" in jog.stderr.readline()
        assert mode() == MotionMode.IDLE
        start = cell.position[1]
        eventually(lambda: os.write(keys, b"\x1b[D") and cell.position[1] < start - 0.005)
        eventually(lambda: mode() == MotionMode.IDLE)
        assert cell.status().core.armed
        eventually(lambda: os.write(keys, b"q") and jog.poll() is not None)
        assert finished(jog)[0] == 0
    os.close(keys), os.close(terminal)
    assert_released(cell)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_move_comes_to_rest_before_power_goes(daemons, cell, number):
    cursor, start = cell.telemetry_cursor(), cell.position[0]
    link = "--socket", daemons.socket, "--lease-ms", LEASE_MS
    with started("move", "1.9", "--speed", 0.03, *link) as move:
        eventually(lambda: cell.position[0] > start + 0.01)
        os.killpg(move.pid, number)
        status, _, err = finished(move)
    assert (status, "halted, and control released" in err) == (130, True)
    assert_released(cell)
    assert cell.diagnostics().last_halt == "on_path"
    records = records_since(cell, cursor)
    last_powered = records[np.flatnonzero(records["armed"])[-1]]
    assert last_powered["active_mode"] == MotionMode.IDLE
    assert cell.position[0] < 1.8


def type_at_a_terminal(monkeypatch, line):
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: line))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)


@pytest.mark.parametrize(("flags", "answer"), [(["--rezero"], "\n"), ([], "yes\n")])
def test_a_live_cell_is_not_rezeroed_unasked(offline, machine_file, monkeypatch, flags, answer):
    monkeypatch.setattr("servocell.client.session.SIMULATION", "something else")
    with running_cell(machine_file) as daemons:
        link = "--socket", daemons.socket, "--lease-ms", LEASE_MS
        refused = offline("move", "0", *link)
        assert (refused.status, "--rezero" in refused.err) == (2, True)
        type_at_a_terminal(monkeypatch, "\n")
        assert "Type 'yes'" in offline("move", "0", *link).err
        assert offline("status", *link[:2], "--json").json["core"]["home_epoch"] == 0
        type_at_a_terminal(monkeypatch, answer)
        assert "drives' own Home" in offline("move", "0", *flags, *link).out


def test_a_fault_shows_in_status_and_recover_clears_it_once_its_cause_is_gone(rtctl):
    assert rtctl("inject", "drive-alarm", "j2").status == 0
    eventually(lambda: "faulted" in rtctl("status").out)
    assert "'rtctl recover' resets" in rtctl("move", "0").err
    assert rtctl("recover", "--json").json["reason"] == "fault_persists"
    assert rtctl("inject", "drive-alarm", "J2", "--clear").status == 0
    assert rtctl("recover").status == 0
    assert rtctl("recover").out == "No fault is latched.\n"
    assert rtctl("move", "0", "0").status == 0
