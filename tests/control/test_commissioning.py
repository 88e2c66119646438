import msgspec
import pytest

from servocell.contract import wire
from tests.control.served import line, owned, powered
from tests.rig import axis, machine, servo

CELL = machine(servo(), servo())
BEGIN = "begin_commissioning_jog"


async def hold(client, seconds):
    generation = await client.begin_jog(BEGIN, "/v1/ext/control")
    for _ in range(round(seconds / 0.003)):
        await client.datagram(client.frame((1.0,)))
    return generation


async def test_it_runs_on_the_jog_lane_and_shows_only_documented_values():
    async with owned(CELL) as client:
        cursor = await client.cursor()
        generation = await hold(client, 0.3)
        status = msgspec.convert(await client.status(), wire.ProcessStatus)
        assert (status.motion.mode, status.core.axis_enable_mask) == (3, 1)
        assert (status.core.home_valid_mask, status.core.commissioning_phase) == (0, 0)
        assert (status.axes[0].readiness, status.axes[0].logical_valid) == ("home_required", False)
        assert status.jog.velocity_scale_ppm == 50_000
        assert status.axes[0].logical_velocity == pytest.approx(0.05, rel=0.1)

        await client.do("end_jog", jog_generation=generation)
        core = (await client.idle())["core"]
        assert (core["armed"], core["axis_enable_mask"]) == (0, 0)
        assert [event["type"] for event in await client.events(cursor)] == [
            *("enable_changed", "arm_changed", "jog_begin", "jog_ramping", "jog_end"),
            *("enable_changed", "arm_changed"),
        ]
        await client.do("home", axis_mask=3)


async def test_ordinary_commands_stay_refused_during_it_and_after():
    async with owned(CELL) as client:
        await hold(client, 0.05)
        for explains in "under way", "Home is required":
            for operation in "enable", "arm":
                await client.refused("native_rejected", operation, explains, axis_mask=1)
            upload = await client.send("prepare_trajectory", axis_mask=1, points=line())
            jog = await client.send("begin_jog", **await client.jog_request())
            assert upload.status == jog.status == 409
            await client.idle()


async def test_it_is_fenced_and_safe_to_repeat():
    async with owned(CELL) as client:
        request = await client.jog_request(request_id="once")
        first = (await client.send_ext(BEGIN, **request)).accepted()
        await client.idle()
        assert (await client.send_ext(BEGIN, **request)).accepted() == first
        assert not (await client.status())["core"]["axis_enable_mask"]

        stale = client.fence
        await client.stop()
        answer = await client.send_ext(BEGIN, **await client.jog_request(**stale))
        answer.refused("control_session_stale")
        await client.refused("unknown_operation", BEGIN, **await client.jog_request())


@pytest.mark.parametrize(
    ("fields", "reason", "explains"),
    [
        ({"axis_mask": 3}, "invalid_axis_mask", "one axis"),
        ({"axis_mask": 0}, "invalid_axis_mask", "must name"),
        ({"axis_mask": 4}, "invalid_axis_mask", "must name"),
        ({"clock_incarnation": "0" * 32}, "jog_clock_incarnation_mismatch", ""),
        ({"deadline_host_ns": 2**64 - 1}, "RTCore rejected jog (reason 8)", "deadline"),
    ],
)
async def test_a_bad_request_is_refused_with_its_cause(fields, reason, explains):
    async with owned(CELL) as client:
        answer = await client.send_ext(BEGIN, **await client.jog_request(**fields))
        answer.refused(reason, explains)


async def test_a_powered_cell_must_be_stopped_first():
    async with powered(CELL) as client:
        answer = await client.send_ext(BEGIN, **await client.jog_request())
        answer.refused("mode_conflict", "stop first")


async def test_the_bounds_are_published_and_capped_for_fast_long_axes():
    wide = {"min": -100.0, "max": 100.0, "max_velocity": 100.0}
    small = {"wire_revs_per_axis_rev": 1}
    rail = axis(wide | {"min": -5.0, "max": 5.0}, type="linear", lead_m_per_rev=0.02, **small)
    async with owned(machine(axis(), axis(wide, **small), rail)) as client:
        axes = (await client.get("/v1/ext/describe"))["axes"]
        bounds = [(each["commissioning_velocity"], each["commissioning_distance"]) for each in axes]
        assert bounds == [(0.05, 0.4), (0.2, 0.5), (0.025, 0.1)]
