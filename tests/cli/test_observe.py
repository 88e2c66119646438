import json
import subprocess
import sys

import pytest

from servocell.config.compiler import BUILT_IN_CELL
from tests.cli.bench import LEASE_MS, finished, press_ctrl_c, started
from tests.daemons import running_cell

ODD = "[/bold] :smile: \x1b[2J\x9b\u202e"


def test_describe_lists_each_axis_with_its_limits(rtctl):
    (row,) = (line.split() for line in rtctl("describe").out.splitlines() if line.startswith("J2"))
    assert row[:7] == ["J2", "2", "rad", "-1", "1", "2", "10"]
    assert [axis["id"] for axis in rtctl("describe", "--json").json["axes"]] == ["J1", "J2"]


def test_a_user_s_text_is_shown_and_never_obeyed(rtctl, cell):
    after = cell.api.events().latest_sequence
    with cell.control(ODD, lease_ms=LEASE_MS) as robot:
        robot.mark(ODD)
        shown = rtctl("status").out, rtctl("events", "--after", after).out, rtctl("move", 0).err
        as_json = rtctl("events", "--after", after, "--json").out
    for text in shown[:2]:
        assert r"[/bold] :smile: \x1b[2J\x9b\u202e" in text
    assert all(line.isprintable() for text in (*shown, as_json) for line in text.split("\n"))
    events = map(json.loads, as_json.splitlines())
    assert [event["mark"]["label"] for event in events if "mark" in event] == [ODD]


def test_events_can_be_followed_until_ctrl_c(daemons, cell):
    after = cell.api.events().latest_sequence
    with started("events", "--follow", "--after", after, "--socket", daemons.socket) as follower:
        cell.control("passing", lease_ms=LEASE_MS).close()
        assert any("grant_released" in line for line in follower.stdout)
        press_ctrl_c(follower)
        assert finished(follower)[0] == 0


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_watch_ends_quietly_when_its_reader_does(daemons, form):
    with started(
        "status", "--watch", "--interval", 0.01, "--socket", daemons.socket, *form
    ) as watch:
        assert "simulation" in watch.stdout.readline()
        watch.stdout.close()
        assert (watch.stderr.read(), watch.wait()) == ("", 141)


def test_status_loads_nothing_heavy(daemons):
    script = (
        "import sys; from servocell.cli.main import run; run(sys.argv[1:]);"
        "assert not {'numba', 'aiohttp', 'ruckig', 'servocell.config.schema'} & sys.modules.keys()"
    )
    command = sys.executable, "-c", script, "status", "--socket", daemons.socket
    assert b"Readiness" in subprocess.run(command, check=True, capture_output=True).stdout


def test_telemetry_is_saved_and_converted_cycle_for_cycle(rtctl, offline, cell, folder):
    after, saved = cell.telemetry_cursor() - 5, folder / "cycles.bin"
    fetched = rtctl("telemetry", "fetch", "--after", after, "--out", saved, "--json").json
    lines = list(map(json.loads, offline("telemetry", "dump-to-jsonl", saved).out.splitlines()))
    assert [line["seq"] for line in lines] == list(range(after + 1, fetched["last_sequence"] + 1))
    positions = [axis["position"] for axis in lines[0]["ax"]]
    assert positions == cell.telemetry(after).axes["position"][0].tolist()
    for damaged in saved.read_bytes()[:-1], b"", b"text" * 500:
        saved.write_bytes(damaged)
        cut = offline("telemetry", "dump-to-jsonl", saved)
        assert (cut.status, "no whole telemetry batch" in cut.err) == (1, True)
    assert rtctl("telemetry", "summary", "--last", 0.1, "--json").json["work_ns"]["max"] > 0


def test_a_resource_is_fetched_by_its_digest(offline, folder):
    with running_cell() as daemons:
        link = "--socket", daemons.socket, "--timeout", 60
        listed = {one["path"]: one for one in offline("resources", "list", "--json", *link).json}
        offline("resources", "fetch", listed["robot.urdf"]["sha256"], "--out", folder / "u", *link)
    assert (folder / "u").read_bytes() == BUILT_IN_CELL.with_suffix(".urdf").read_bytes()


def test_an_unknown_resource_writes_no_file(rtctl, folder):
    result = rtctl("resources", "fetch", "0" * 64, "--out", folder / "x")
    assert (result.status, "resource_unknown" in result.err) == (2, True)
    assert not (folder / "x").exists()
