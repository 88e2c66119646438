"""With real processes."""

import asyncio
import os
import signal
from contextlib import suppress

import pytest
from mcap.reader import make_reader

import servocell
from tests.cli.bench import LEASE_MS, finished, press_ctrl_c, started
from tests.daemons import eventually, running_cell
from tests.recording.samples import FORMAT_1


def cycles_in(path):
    with suppress(OSError, ValueError):
        return servocell.Recording(path).cycles


def test_a_fault_is_explained_plotted_and_exported(rtctl, offline, cell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with cell.record("run.mcap") as recorder, cell.control("test", lease_ms=LEASE_MS) as robot:
        robot.power_on()
        cell.inject.drive_alarm("J2")
        eventually(cell.incidents)
        cell.inject.drive_alarm("J2", active=False)
        robot.reset_fault()
    manual, automatic = offline("explain", "run.mcap"), rtctl("explain")
    assert manual.out.startswith("J2: the drive") and not manual.err
    assert manual.out.splitlines()[0] == automatic.out.splitlines()[0]
    assert rtctl("explain", "--json").json["incident"]["name"] == "drive_readiness"
    name = rtctl("recordings", "fetch", "--json").json["file"]
    assert name in rtctl("recordings").out and servocell.Recording(name).head.trigger_ns

    assert offline("plot", "run.mcap").status == offline("plot", "run.mcap").status == 0
    (tmp_path / "run.html").write_text("my own page")
    assert "exists already" in offline("plot", "run.mcap").err
    assert offline("export", "run.mcap", "run.csv").status == 0
    assert len((tmp_path / "run.csv").read_text().splitlines()) == recorder.cycles + 1


def test_a_stretch_is_given_in_seconds_from_the_incident(offline, tmp_path):
    cut = offline("export", FORMAT_1, tmp_path / "a.mcap", "--start", -0.01, "--end", 0)
    assert "11 cycles" in cut.out
    assert "on torque" in offline("explain", tmp_path / "a.mcap").out
    assert "runs from" in offline("export", FORMAT_1, tmp_path / "b.csv", "--start", 99).err
    assert offline("explain", __file__).status == 1


def test_the_past_can_be_saved_but_not_over_a_file(rtctl, tmp_path):
    path = tmp_path / "past.jsonl"
    cycles = rtctl("record", path, "--last", 0.05, "--json").json["cycles"]
    assert cycles == len(path.read_text().splitlines()) >= 50
    assert "exists already" in rtctl("record", path).err
    assert "must end in" in rtctl("record", tmp_path / "a.txt").err


@pytest.mark.parametrize("killed", [False, True])
def test_a_recording_outlasts_ctrl_c_and_a_kill(daemons, tmp_path, killed):
    with started("record", path := tmp_path / "a.mcap", "--socket", daemons.socket) as process:
        cycles = eventually(lambda: cycles_in(path))
        process.kill() if killed else press_ctrl_c(process)
        assert finished(process)[0] == (-signal.SIGKILL if killed else 0)
    recording = servocell.Recording(path)
    assert recording.cycles >= cycles and recording.complete != killed
    if not killed:
        with path.open("rb") as file:
            assert make_reader(file).get_summary().statistics.message_count >= recording.cycles


def test_a_long_recording_goes_on_in_further_files(daemons, cell, tmp_path, monkeypatch):
    monkeypatch.setattr("servocell.client.recorder.PART_CYCLES", 10)
    (tmp_path / "a-2.mcap").write_text("taken")

    async def record():
        async with servocell.aio.connect(daemons.socket) as twin:
            async with twin.record(tmp_path / "a.mcap", last=0.05) as recorder:
                while len(recorder.paths) < 2:
                    await recorder.wait(0.05)
            return recorder.paths

    paths = asyncio.run(record())
    first, second = (servocell.Recording(path).signals().sequence for path in paths[:2])
    assert paths[1].name == "a-3.mcap" and second[0] == first[-1] + 1


@pytest.mark.parametrize("victim", ["core_pid", "control_pid"])
def test_recordings_outlast_a_killed_daemon(machine_file, tmp_path, victim):
    with (
        running_cell(machine_file, {"XDG_STATE_HOME": tmp_path}) as daemons,
        servocell.connect(daemons.socket, timeout=60) as cell,
    ):
        recorder = cell.record(tmp_path / "manual.mcap")
        with suppress(servocell.Error), cell.control("test", lease_ms=LEASE_MS) as robot:
            robot.home()
            robot.power_on()
            if victim == "control_pid":
                robot.mark("last words")
                eventually(lambda: any(map(cycles_in, tmp_path.rglob("*Z-*"))))
            eventually(lambda: recorder.cycles)
            os.kill(getattr(daemons, victim), signal.SIGKILL)
        with pytest.raises(servocell.Error) as ended:
            recorder.wait(60)
        path = eventually(lambda: next(tmp_path.rglob("2*Z-*.mcap"), None))
    assert "manual.mcap" in ended.value.__notes__[0]
    assert servocell.Recording(tmp_path / "manual.mcap").complete
    assert servocell.Recording(path).complete
    assert path.stem.endswith("disconnected" if victim == "core_pid" else "mark")
