import asyncio

from servocell.contract.codes import MotionPhase
from tests.control.served import control, line, owned, powered, provokes, with_io
from tests.rig import axis, machine, servo
from tests.virtual import virtual_core


async def outputs(api):
    await asyncio.sleep(0.005)
    return {
        each["name"] for each in (await api.status())["core"]["io"]["outputs"] if each["readback"]
    }


async def test_enable_adds_axes_and_names_the_gate_that_fails():
    async with owned(machine(axis(), axis(), servo())) as api:
        for mask in 0, 8:
            reply = await api.refused("invalid RTCore axis mask", "enable", axis_mask=mask)
            assert "native_result" not in reply
        reply = await api.refused("native_rejected", "enable", "J3: Home is required", axis_mask=7)
        assert reply["native_result"] == {
            "Sequence": 2,
            "Handle": 0,
            "Generation": (await api.status())["core"]["control_generation"],
            "Operation": 258,
            "Result": 1,
            "Reason": 2,
            "AxisMask": 7,
        }
        for mask in 1, 2:
            await api.do("enable", axis_mask=mask)
        assert (await api.status())["core"]["axis_enable_mask"] == 3


@provokes("inhibited")
async def test_halt_needs_an_armed_cell_and_no_stop_under_way():
    async with powered() as api:
        await api.do("halt")
        stop = asyncio.create_task(api.stop())
        await asyncio.sleep(0.0005)
        await api.refused("inhibited", "halt", "Stop is under way")
        await stop
        assert (await api.refused("inhibited", "halt"))["native_result"]["Reason"] == 11


async def test_a_refusal_after_an_e_stop_says_so():
    async with powered() as api:
        handle = await api.start(line(0.5, 2))
        await api.inject("power_loss", axis=1)
        await api.refused("inhibited", "halt", "J2: the drive lost power")
        assert await api.handles() == {handle: "retired"}


@provokes("telemetry_label_invalid")
async def test_a_mark_publishes_one_event():
    async with owned() as api:
        for label in "", "é" * 65, "\ud800":
            await api.refused("telemetry_label_invalid", "mark_telemetry", label=label)
        sequence = (await api.do("mark_telemetry", label="é" * 64))["sequence"]
        marks = [event["mark"] for event in await api.events() if "mark" in event]
        assert marks == [{"label": "é" * 64, "native_sequence": sequence, "generation": 1}]


async def test_the_legacy_jog_moves_until_its_timeout():
    async with powered() as api:
        good = {"axis_mask": 1, "velocity": [0.1, 0], "timeout_ms": 100}
        for bad in {"axis_mask": 4}, {"velocity": [0.1]}, {"timeout_ms": 0}, {"timeout_ms": 251}:
            await api.refused("invalid RTCore jog dimensions/timeout", "jog", **good | bad)
        await api.do("jog", **good)
        status = await api.idle()
        assert status["motion"]["last_event"] == 304
        assert 0.009 < status["axes"][0]["logical_target"] < 0.011


@provokes("io_not_configured", "io_not_armed", "io_torch_unqualified")
async def test_outputs_need_a_terminal_io_arm_and_no_torch():
    async with powered() as api:
        await api.refused("io_not_configured", "io_arm")
        await api.do("io_disarm")
    async with powered(with_io()) as api:
        (await api.send_ext("set_outputs", outputs={"valve": True})).refused("io_not_armed")
        await api.do("io_arm")
        (await api.send_ext("set_outputs", outputs={"arc": False})).refused("io_torch_unqualified")
        unknown = await api.send_ext("set_outputs", keep=["horn"])
        unknown.refused("io_not_configured", "gripper, valve, arc")
        for error, mask in ("io_torch_unqualified", 4), ("io_not_configured", 8):
            await api.refused(error, "prepare_trajectory", axis_mask=1, points=line(io_mask=mask))
        (await api.send_ext("set_outputs", outputs={"valve": True, "gripper": False})).accepted()
        assert await outputs(api) == {"valve"}
        await api.do("io_disarm")
        assert await outputs(api) == set()


async def test_keeping_an_output_prolongs_it_but_never_switches_it_on():
    async with powered(with_io()) as api:
        await api.do("io_arm")
        (await api.send_ext("set_outputs", outputs={"gripper": True})).accepted()
        for _ in range(3):
            await asyncio.sleep(0.1)
            (await api.send_ext("set_outputs", keep=["gripper", "valve"])).accepted()
        assert await outputs(api) == {"gripper"}
        await asyncio.sleep(0.2)
        assert await outputs(api) == set()


@provokes("io_fast_input_unsatisfied", "io_readback_disagreement", "io_exchange_lost")
async def test_io_arm_checks_the_inputs_the_readback_and_the_exchange():
    async with owned(with_io()) as api:
        for error, name, value in (
            ("io_fast_input_unsatisfied", "consent", False),
            ("io_readback_disagreement", "valve", True),
        ):
            await api.inject("input", name=name, value=value)
            await api.refused(error, "io_arm")
            await api.inject("input", name=name, value=None)
        losing = asyncio.create_task(api.inject("lost_frames", count=2))
        await asyncio.sleep(0.0012)
        await api.refused("io_exchange_lost", "io_arm")
        await losing
        await api.do("io_arm")


async def test_inputs_are_shown_after_their_polarity():
    async with owned(with_io()) as api:
        for value in True, False:
            await api.inject("input", name="door", value=value)
            door = (await api.status())["core"]["io"]["inputs"][1]
            assert (door["name"], door["value"], door["valid"]) == ("door", value, True)


async def test_injection_needs_no_fence_and_exists_only_in_simulation():
    async with powered() as api:
        api.fence = {}
        await api.inject("power_loss")
        assert (await api.status())["core"]["armed"] == 0
        missing = await api.send_ext("inject", injection={"kind": "collision", "axis": 9})
        assert missing.status == 409 and "9" in missing.explanation
    async with (
        virtual_core(machine(), backend="ipc-only") as core,
        control(core, backend="ipc-only") as api,
    ):
        assert not (await api.get("/v1/ext/describe"))["can_inject"]
        answer = await api.send_ext("inject", injection={"kind": "power_loss"})
        answer.refused("unknown_operation")


async def test_a_paused_trajectory_shows_as_executing_and_in_the_diagnostics():
    async def playback():
        return (await api.get("/v1/ext/diagnostics"))["playback"]

    async with powered() as api:
        for speed in None, -0.1, 1.5:
            refusal = await api.send_ext("set_speed", speed=speed)
            refusal.refused("invalid_request_envelope", "from 0 to 1")
        await api.refused("unknown_operation", "pause")
        (await api.send_ext("set_speed", speed=0.5)).accepted()
        handle = await api.start()
        await asyncio.sleep(0.1)
        assert await playback() == {"speed": 0.5, "paused": False, "rate": 0.5}
        (await api.send_ext("pause")).accepted()
        await asyncio.sleep(2)
        assert await playback() == {"speed": 0.5, "paused": True, "rate": 0}
        assert (await api.status())["motion"]["state"] == MotionPhase.EXECUTING
        (await api.send_ext("resume")).accepted()
        await api.idle()
        assert (await api.handles())[handle] == "consumed"

        await api.stop()
        assert (await playback())["speed"] == 0.5
        await api.do("release")
        assert (await playback())["speed"] == 1
        await api.acquire()
        assert (await playback())["speed"] == 1


async def test_a_jog_cannot_be_paused():
    async with powered() as api:
        await api.begin_jog()
        (await api.send_ext("pause")).refused("mode_conflict", "use halt")
