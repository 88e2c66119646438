import asyncio
import errno
import os
from pathlib import Path

import msgspec
import pytest

from servocell.control import recorder
from tests.control.served import line
from tests.recording.flights import cell, powered, saved
from tests.rig import MS, machine, servo


async def test_a_mark_saves_the_seconds_around_it_with_events_and_configuration(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(recorder, "BEFORE_NS", 300 * MS)
    async with powered(tmp_path) as api:
        await asyncio.sleep(1)
        await api.do("mark_telemetry", label="../first")
        await asyncio.sleep(0.5)
        await api.do("mark_telemetry", label="second")
        (recording,) = await saved(api)
        name = recording.path.name
        assert (await api.request("GET", f"/v1/ext/recordings/{name}")).raw == (
            recording.path.read_bytes()
        )
        (tmp_path / "secret.mcap").touch()
        for other in "secret.mcap", "..%2Fx", name.replace("mark", "gone"):
            (await api.request("GET", f"/v1/ext/recordings/{other}")).refused(
                "resource_unknown", status=404
            )
    trigger_ns = recording.head.trigger_ns
    assert name.endswith("Z-mark.mcap") and recording.complete and not recording.dropped
    assert recording.start_ns == trigger_ns - 300 * MS
    assert recording.end_ns >= trigger_ns + 2500 * MS
    assert [event.mark.label for event in recording.events if event.mark] == ["../first", "second"]
    assert recording.head.configuration["machine_sha256"] == api.core.machine.machine_sha256


async def test_a_stop_and_an_idle_lease_running_out_are_no_incidents(tmp_path):
    async with powered(tmp_path) as api:
        await api.stop()
        api.renewing = False
        await asyncio.sleep(1)
        assert (await api.events())[-1]["type"] == "grant_expired"
        assert not await saved(api) and not (await api.get("/v1/ext/incidents"))["incidents"]


async def test_a_recording_larger_than_the_budget_keeps_what_is_nearest(tmp_path):
    budget = {"dump_bytes": 529_680}
    async with powered(tmp_path, servo(), servo(), telemetry=budget) as api:
        await api.start(line(1.5, 9))
        await asyncio.sleep(8)
        await api.inject("drive_alarm", axis=0)
        (recording,) = await saved(api)
    assert recording.path.stat().st_size <= 529_680
    assert list(tmp_path.iterdir()) == [recording.path]
    assert 1000 * MS < recording.subject.time_ns - recording.start_ns < 8000 * MS
    assert recording.subject.time_ns < recording.end_ns


async def test_a_disk_that_fails_loses_the_recording_says_so_and_nothing_else(tmp_path, caplog):
    (blocker := tmp_path / "file").touch()
    async with powered(blocker / "recordings") as api:
        await api.do("mark_telemetry", label="lost")
        assert not await saved(api) and (await api.get("/v1/ext/recordings"))["lost"] == 1
        problem = (await api.get("/v1/ext/diagnostics"))["recorder_problem"]
        assert os.strerror(errno.ENOTDIR) in problem and problem in caplog.text
        assert (await api.status())["core"]["armed"]
        blocker.unlink()
        await api.do("mark_telemetry", label="kept")
        assert await saved(api) and "recorder_problem" not in await api.get("/v1/ext/diagnostics")


@pytest.mark.parametrize(
    ("written_for", "directory", "backend", "folder"),
    [
        ("live", None, "ethercat", "/state/servocell/recordings"),
        ("simulation", None, "simulation", "/state/servocell/recordings/simulation"),
        ("live", "/mine", "ethercat", "/mine"),
        ("live", "/mine", "simulation", "/mine/simulation"),
        ("simulation", "/mine", "simulation", "/mine"),
    ],
)
def test_a_simulation_stays_out_of_a_live_cells_folder(
    monkeypatch, written_for, directory, backend, folder
):
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    config = msgspec.structs.replace(
        cell(directory) if directory else machine(), backend=written_for
    )
    assert recorder.folder_for(config, backend) == Path(folder)
