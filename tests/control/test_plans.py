import asyncio

import pytest

from servocell.contract.wire import Identity
from servocell.control import handles
from tests.control.served import line, owned, powered, provokes, with_io
from tests.rig import axis, machine


def transitions(events):
    moves = [event["handle"] for event in events if event["type"] == "handle_transition"]
    return [(move["handle"], move["from"], move["to"]) for move in moves]


@provokes("handle_started", "handle_consumed", "handle_active", "unknown_handle")
async def test_a_trajectory_is_prepared_started_and_consumed():
    async with powered() as api:
        since = await api.cursor()
        record = {"handle": 1, "generation": 1, "identity": {}}
        prepared = await api.do("prepare_trajectory", axis_mask=1, points=line())
        unstarted = {"state": "prepared", "execution_generation": 0, "native_sequence": 0}
        assert (prepared["handle"], prepared["data"]) == (1, record | unstarted)
        started = await api.do("start_trajectory", handle=1)
        running = {"execution_generation": 1, "native_sequence": started["sequence"]}
        assert started["data"] == record | running | {"state": "started"}
        await api.refused("handle_started", "start_trajectory", handle=1)
        await api.refused("handle_active", "discard_trajectory", handle=1)

        status = await api.idle()
        assert status["axes"][0]["logical_position"] == pytest.approx(0.01, abs=2e-4)
        assert status["execution"]["handles"] == [record | running | {"state": "consumed"}]
        await api.refused("handle_consumed", "start_trajectory", handle=1)
        await api.do("discard_trajectory", handle=1)
        for operation in "start_trajectory", "discard_trajectory":
            await api.refused("unknown_handle", operation, handle=2**64 - 1)
        events = await api.events(since)
        assert transitions(events) == [
            (1, "", "prepared"),
            (1, "prepared", "started"),
            (1, "started", "consumed"),
        ]
        executions = [event["type"] for event in events if "execution" in event]
        assert executions == ["execution_started", "execution_completed"]


@provokes("handle_discarded", "native_rejected")
async def test_three_plans_fit_and_discarding_one_frees_its_slot():
    async with owned() as api:
        assert [await api.prepare() for _ in range(3)] == [1, 2, 3]
        full = await api.refused(
            "native_rejected", "prepare_trajectory", "slots", axis_mask=1, points=line()
        )
        assert (full["native_result"]["Operation"], full["native_result"]["Reason"]) == (0x120, 5)
        assert "sequence" in await api.do("discard_trajectory", handle=2)
        await api.do("discard_trajectory", handle=2)
        await api.refused("handle_discarded", "start_trajectory", handle=2)
        assert await api.prepare() == 5
        assert await api.handles() == {1: "prepared", 2: "discarded", 3: "prepared", 5: "prepared"}


@provokes("not_ready", "mode_conflict")
async def test_a_start_that_may_be_tried_again_keeps_its_handle():
    async with owned() as api:
        first, second = await api.prepare(), await api.prepare(line(start=0.01))
        await api.refused("not_ready", "start_trajectory", "not armed", handle=first)
        await api.do("arm")
        await api.refused("not_ready", "start_trajectory", "J1: the axis is not en", handle=first)
        await api.power_on()
        await api.do("start_trajectory", handle=first)
        await api.refused("mode_conflict", "start_trajectory", handle=second)
        await api.idle()
        await api.do("start_trajectory", handle=second)


async def test_two_starts_at_once_run_the_plan_once():
    async with powered() as api:
        handle = await api.prepare()
        starts = [api.send("start_trajectory", handle=handle) for _ in range(2)]
        assert sorted(answer.status for answer in await asyncio.gather(*starts)) == [200, 409]
        await api.idle()
        assert await api.handles() == {handle: "consumed"}


@provokes("trajectory_identity_mismatch")
async def test_a_start_must_repeat_the_identity_which_is_echoed_in_full():
    async with powered() as api:
        handle = await api.prepare(identity={"plan_id": "a"})
        for wrong in {}, {"identity": {"plan_id": "b"}}:
            await api.refused("trajectory_identity_mismatch", "start_trajectory", handle=1, **wrong)
        started = await api.do("start_trajectory", handle=handle, identity={"plan_id": "a"})
        assert tuple(started["data"]["identity"]) == Identity.__struct_fields__


@provokes("handle_retired")
async def test_stop_retires_every_handle_and_halt_only_the_running_one():
    async with powered() as api:
        running, waiting = await api.start(line(0.8, 2)), await api.prepare()
        await asyncio.sleep(0.5)
        await api.do("halt")
        status = await api.status()
        assert status["motion"]["mode"] == 2
        assert await api.handles() == {running: "retired", waiting: "prepared"}
        assert (await api.idle())["core"]["armed"] == 1
        assert (await api.events())[-1]["type"] == "execution_aborted"
        await api.stop()
        await api.refused("handle_retired", "start_trajectory", handle=waiting)
        assert (await api.status())["buffer_health"]["slots_free"] == 3


async def test_a_start_that_a_stop_overtakes_is_fenced_and_moves_nothing():
    async with powered() as api:
        handle = await api.prepare()
        start, _ = await asyncio.gather(api.send("start_trajectory", handle=handle), api.stop())
        start.refused("fence")
        assert await api.handles() == {handle: "retired"}
        assert (await api.status())["generations"]["execution"] == 0


async def test_a_start_away_from_the_held_position_faults_and_retires_all():
    async with powered() as api:
        await api.prepare()
        away = await api.prepare(line(start=0.5))
        reply = await api.refused("native_rejected", "start_trajectory", "first point", handle=away)
        assert reply["native_result"]["Reason"] == 6
        assert await api.handles() == {1: "retired", 2: "retired"}


async def test_a_broken_limit_is_named_with_its_axis_value_and_point():
    async with powered() as api:
        await api.prepare()
        fast = line(0.5, 2)
        fast[1]["velocity"] = [0, 2.1]
        reply = await api.refused(
            "RTCore trajectory point 1: RTCore rejected operation 0x121: reason 6",
            "prepare_trajectory",
            "J2: velocity 2.1 rad/s exceeds 1 at point 1",
            axis_mask=3,
            points=fast,
        )
        assert reply["native_result"]["AxisMask"] == 2
        assert await api.handles() == {1: "retired"}
        peak = await api.refused(
            "native_rejected", "prepare_trajectory", "curve", axis_mask=1, points=line(0.9, 1)
        )
        assert peak["native_result"]["Operation"] == 0x122


@provokes("outside_limits_outward")
async def test_an_axis_outside_its_limits_may_only_come_back():
    async with owned(machine(axis({"max": 0.05}), axis())) as api:
        await api.inject("push", axis=0, distance=0.1)
        await asyncio.sleep(0.5)
        await api.power_on()
        held = (await api.status())["axes"][0]["logical_target"]
        outward = {"axis_mask": 1, "points": line(0.01, start=held)}
        await api.refused("outside_limits_outward", "prepare_trajectory", "J1", **outward)
        jog = {"axis_mask": 1, "velocity": [0.1, 0], "timeout_ms": 100}
        await api.refused("outside_limits_outward", "jog", "J1", **jog)
        await api.start(line(-0.01, start=held))


async def test_bad_points_never_reach_the_core():
    async with owned() as api:
        for error, mask, points in (
            ("invalid RTCore trajectory identity/size", 4, line()),
            ("invalid RTCore trajectory identity/size", 1, line()[:1]),
            ("invalid RTCore trajectory point 1", 1, line(seconds=0)),
            ("invalid I/O marker mask", 1, line(io_values=1)),
        ):
            reply = await api.refused(error, "prepare_trajectory", axis_mask=mask, points=points)
            assert "native_result" not in reply


async def test_a_plan_refused_for_unarmed_outputs_is_retired_in_the_core_too():
    async with powered(with_io()) as api:
        handle = await api.prepare(line(io_mask=1, io_values=1))
        reply = await api.refused("native_rejected", "start_trajectory", "io_arm", handle=handle)
        assert reply["native_result"]["Reason"] == 13
        assert await api.handles() == {handle: "retired"}
        assert (await api.status())["buffer_health"]["slots_free"] == 3


async def test_only_the_newest_terminal_handles_are_kept(monkeypatch):
    monkeypatch.setattr(handles, "KEPT_TERMINAL_HANDLES", 3)
    async with owned() as api:
        await api.prepare()
        for _ in range(5):
            await api.do("discard_trajectory", handle=await api.prepare())
        assert list(await api.handles()) == [1, 4, 5, 6]
        await api.refused("unknown_handle", "start_trajectory", handle=3)
