import json

import numpy as np
import pytest

import servocell
from tests.cli.bench import LEASE_MS, finished, press_ctrl_c, started
from tests.daemons import eventually


@pytest.fixture
def call(rtctl):
    """A fenced command that must succeed, within a session that ends with the test."""
    grant = rtctl("acquire", "--json").json
    fence = "--session", grant["session"], "--generation", grant["generation"]

    def call(*arguments):
        rtctl("renew", *fence)
        result = rtctl(*arguments, *fence, "--json")
        assert result.status == 0, result.err
        return result.json if result.out else None

    yield call
    rtctl("release", *fence)


def power_on(call, cell):
    call("enable", "--axis-mask", "0b11")
    call("arm")
    eventually(lambda: all(axis.readiness == "ready" for axis in cell.status().axes))
    return [axis.logical_target for axis in cell.status().axes]


def test_points_are_prepared_discarded_and_started(call, cell, folder):
    assert call("home", "--axis-mask", 1)["operation"] == "home"
    start = power_on(call, cell)
    points = [{"time_ns": 0, "position": start}, {"time_ns": 10**8, "position": [0.01, start[1]]}]
    (folder / "points.json").write_text("\ufeff" + json.dumps(points))
    prepare = "prepare", "--axis-mask", 3, "--file", folder / "points.json"
    call("discard", "--handle", call(*prepare)["handle"])
    assert call("start", "--handle", call(*prepare)["handle"])["state"] == "started"
    eventually(lambda: abs(cell.position[0] - 0.01) < 1e-3)
    call("halt")
    assert call("stop")["session"]
    assert not cell.status().core.armed


def test_a_program_starts_by_what_preparing_it_printed(call, cell, folder):
    positions = np.tile(power_on(call, cell), (5, 1))
    (folder / "p.rdt").write_bytes(servocell.write_program(positions, program_id="dwell"))
    (folder / "id.json").write_text(json.dumps(call("program-prepare", "--file", folder / "p.rdt")))
    call("program-start", "--file", folder / "id.json")
    eventually(lambda: cell.status().execution.state == "completed")


def test_the_jog_lane_can_be_driven_by_hand(call, cell, rtctl):
    power_on(call, cell)
    generation = call("begin-jog", "--axis-mask", 3)["handle"]
    call("update-jog", "-0.01", "--jog-generation", generation, "--sequence", 5)
    eventually(lambda: rtctl("jog-status", "--json").json["SourceSequence"] == 5)
    call("end-jog", "--jog-generation", generation)
    eventually(lambda: cell.status().motion.done)
    assert call("legacy-jog", "J2=0.01", "--timeout-ms", 10)["sequence"]
    assert "refused" in rtctl("jog-ingress").out
    assert "CLOCK_MONOTONIC" in rtctl("jog-clock").out


def test_outputs_and_injected_inputs_show_in_status(call, rtctl):
    call("io-arm")
    call("set-output", "gripper", "on")
    rtctl("inject", "input", "part", "on")
    eventually(lambda: "part ON" in rtctl("status").out)
    assert "(armed)" in rtctl("status").out
    call("io-disarm")
    rtctl("inject", "input", "part", "free")
    eventually(lambda: "gripper off (not armed)" in rtctl("status").out)


def test_recovery_calls_report_the_latched_faults(call):
    assert call("recovery-status")["faults"] == []
    assert call("reset-fault")["reset_sequence"]


def test_a_repeated_request_id_gets_the_first_answer(call):
    first, again = (call("mark", "here", "--request-id", "once") for _ in range(2))
    assert first == again != call("mark", "here")


def test_a_refusal_exits_with_2_and_its_reason(rtctl):
    result = rtctl("acquire", "--pair-id", "another", "--json")
    assert (result.status, result.json["reason"]) == (2, "authority_binding_mismatch")
    grant = rtctl("acquire", "--json").json
    fence = "--session", grant["session"], "--generation", grant["generation"]
    assert "anchor_missing" in rtctl("restore-anchor", "--axis-mask", 1, *fence).err
    assert "control_already_owned" in rtctl("move", 0).err
    assert rtctl("release", *fence, "--json").json["session"] == ""


def test_a_held_session_serves_other_commands_until_ctrl_c(daemons, cell, rtctl, monkeypatch):
    link = "--socket", daemons.socket, "--lease-ms", LEASE_MS
    with started("acquire", "--hold", "--json", *link) as holder:
        grant = json.loads(holder.stdout.readline())
        monkeypatch.setenv("RTCTL_SESSION", grant["session"])
        monkeypatch.setenv("RTCTL_GENERATION", str(grant["generation"]))
        assert rtctl("enable", "--axis-mask", 3).status == 0
        press_ctrl_c(holder)
        assert finished(holder)[0] == 0
    assert cell.diagnostics().owner is None


def test_the_speed_and_the_pause_are_set_and_shown(call, rtctl, cell):
    call("set-speed", 0.25)
    call("pause")
    assert "25%, paused" in rtctl("status").out
    call("resume")
    assert not cell.diagnostics().playback.paused
