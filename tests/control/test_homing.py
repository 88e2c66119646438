import asyncio

import pytest

from servocell.ipc.anchors import anchor_path
from tests.control.served import line, owned, powered, provokes, served
from tests.rig import MS, axis, machine, servo


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ROSIE_RT_ANCHOR_DIR", str(tmp_path))
    return tmp_path


def servos():
    return machine(servo(), servo())


async def test_home_replies_once_it_is_over_and_other_work_goes_on_meanwhile():
    async with owned(servos()) as api:
        home = asyncio.create_task(api.do("home", axis_mask=3))
        await api.until(lambda status: status["core"]["commissioning_phase"])
        await api.do("mark_telemetry", label="during Home")
        await api.refused("busy", "prepare_trajectory", axis_mask=1, points=line())
        await api.refused("reset_requires_inhibited", "recovery_status")
        for operation in "home", "restore_anchor":
            await api.refused("mode_conflict", operation, axis_mask=1)
        assert "sequence" in await home
        core = (await api.status())["core"]
        assert (core["home_valid_mask"], core["commissioning_phase"]) == (3, 0)


async def test_stop_cancels_home():
    async with owned(servos()) as api:
        home = asyncio.create_task(api.send("home", axis_mask=3))
        await asyncio.sleep(0.1)
        await api.stop()
        (await home).refused("control_session_stale")
        assert (await api.status())["core"]["home_valid_mask"] == 0
        await api.do("home", axis_mask=3)


async def test_a_failed_home_names_the_axis_and_stops():
    async with owned(servos()) as api:
        api.core.simulation.bus.drives[1].homing_fails = True
        reply = await api.refused("native_rejected", "home", "J2: Home failed", axis_mask=3)
        assert (reply["native_result"]["Operation"], reply["native_result"]["Result"]) == (264, 1)
        assert (await api.do("renew"))["data"]["generation"] == 2


@pytest.mark.parametrize(
    ("keys", "seeks_s", "arrives"),
    [({}, 35, True), ({"homing_timeout_ms": 2000}, 3, False)],
    ids=["default", "its own limit"],
)
async def test_axes_get_the_time_to_seek_their_switches_in_turn(keys, seeks_s, arrives):
    speeds = ("homing_search_speed_raw", "homing_zero_speed_raw", "homing_acceleration_raw")
    seeker = servo(homing_method=19, **dict.fromkeys(speeds, 1_000_000), **keys)
    async with owned(machine(seeker, seeker, cycle_ns=10 * MS)) as api:
        for drive in api.core.simulation.bus.drives[:2]:
            drive.homing_duration_ns = seeks_s * 1000 * MS
        if arrives:
            await api.do("home", axis_mask=3)
        else:
            await api.refused("native_rejected", "home", "J1: Home failed", axis_mask=3)
        assert (await api.status())["core"]["home_valid_mask"] == 3 * arrives


async def test_home_needs_axes_that_have_one():
    async with owned(machine(servo(), axis())) as api:
        await api.refused("invalid RTCore axis mask", "home", axis_mask=0)
        await api.refused("native_rejected", "home", "J2: the drive's profile has no", axis_mask=3)


async def test_an_anchor_restores_home_after_both_daemons_restart(folder):
    async with powered(servos()) as api:
        await api.start()
        await api.idle()
    async with owned(servos()) as api:
        assert (await api.get("/v1/ext/describe"))["anchors_kept"]
        reply = await api.do("restore_anchor", axis_mask=3)
        assert reply["sequence"] and reply["data"]["home_valid_mask"] == 3
        position = (await api.status())["axes"][0]["logical_position"]
        assert position == pytest.approx(0.01, abs=2e-4)


async def test_a_refused_home_keeps_the_anchors_and_an_interrupted_one_drops_them(folder):
    async with powered(servos()) as api:
        saved = anchor_path(folder, 0).read_bytes()
        await api.refused("native_rejected", "home", "armed", axis_mask=3)
        await api.refused("mode_conflict", "restore_anchor", axis_mask=3)
        assert anchor_path(folder, 0).read_bytes() == saved
        await api.stop()
        home = asyncio.create_task(api.send("home", axis_mask=1))
        await asyncio.sleep(0.1)
        await api.stop()
        await home
        assert [anchor_path(folder, index).exists() for index in (0, 1)] == [False, True]


@provokes(
    "invalid_axis_mask",
    "anchor_missing",
    "anchor_identity_mismatch",
    "anchor_source_invalid",
    "anchor_disagrees",
    "anchor_store_io",
)
async def test_each_way_in_which_an_anchor_cannot_be_trusted(folder):
    async with owned(servos()) as api:
        await api.refused("invalid_axis_mask", "restore_anchor", axis_mask=4)
        await api.refused("anchor_missing", "restore_anchor", "J1", axis_mask=3)
        await api.do("home", axis_mask=3)
    async with owned(servos()) as api:
        api.core.simulation.bus.drives[1].encoder_origin += 1000
        await asyncio.sleep(0.01)
        await api.refused("anchor_disagrees", "restore_anchor", "J2", axis_mask=3)
        assert (await api.status())["core"]["axes"][1]["anchor_reason"] == "anchor_disagrees"
        anchor_path(folder, 1).write_text("damaged")
        await api.refused("anchor_source_invalid", "restore_anchor", "J2", axis_mask=2)
        anchor_path(folder, 1).unlink()
        anchor_path(folder, 1).mkdir()
        await api.refused("anchor_store_io", "restore_anchor", axis_mask=2)
        await api.refused("anchor_store_io", "home", axis_mask=2)
    async with served(servos(), pair_revision=2) as api:
        await api.acquire(binding=api.binding | {"revision": 2})
        await api.refused("anchor_identity_mismatch", "restore_anchor", axis_mask=1)
        first = (await api.status())["core"]["axes"][0]
        assert first["anchor_identity_changed_field"] == "pair_revision"
