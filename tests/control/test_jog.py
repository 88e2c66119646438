import asyncio
import math

import pytest

from servocell.contract.codes import JogReason
from tests.control.served import line, owned, powered, provokes
from tests.rig import MS, axis, machine
from tests.virtual import clock


async def refusal_of(api, frame):
    before = (await api.get("/v1/jog/ingress"))["refused"]
    await api.datagram(frame)
    ingress = await api.get("/v1/jog/ingress")
    assert ingress["refused"] == before + 1 == sum(ingress["refused_by_reason"])
    return JogReason(ingress["latest_refusal"]["reason"])


async def test_frames_move_the_axis_in_the_next_cycle_until_the_jog_ends():
    async with powered() as api:
        since = await api.cursor()
        generation = await api.begin_jog()
        cycle = api.core.cell.cycle
        for _ in range(20):
            await api.datagram(api.frame())
        assert api.core.records(cycle)["jog_source_sequence"][0] == 1
        jog = await api.get("/v1/jog")
        assert (jog["Open"], jog["JogGeneration"], jog["SourceSequence"]) == (1, generation, 20)
        diagnostics = await api.get("/v1/ext/diagnostics")
        assert diagnostics["axes"][0]["commanded_velocity"] == pytest.approx(0.1)
        assert (await api.do("end_jog", jog_generation=generation))["handle"] == generation
        assert (await api.idle())["jog_ingress"]["refused"] == 0
        kinds = [event["type"] for event in await api.events(since)]
        assert kinds == ["jog_begin", "jog_ramping", "jog_end"]


async def test_a_frame_is_counted_under_the_first_check_that_it_fails():
    async with powered() as api:
        await api.begin_jog()
        await api.datagram(api.frame(deadline_host_ns=clock() + 250 * MS))
        faults = [
            (JogReason.INVALID_VECTOR, {"reserved": 1}),
            (JogReason.WRONG_IDENTITY, {"session_id": (1,)}),
            (JogReason.INVALID_GENERATION, {"grant_generation": 9}),
            (JogReason.INVALID_GENERATION, {"jog_generation": 2**64 - 1}),
            (JogReason.CLOCK_RESET, {"clock_incarnation": (1,)}),
            (JogReason.STALE_SEQUENCE, {"source_sequence": 1}),
            (JogReason.INVALID_VECTOR, {"axis_mask": 3}),
            (JogReason.EXPIRED, {"deadline_host_ns": 1}),
            (JogReason.INVALID_TIMING, {"origin_host_ns": 2**64 - 1}),
        ]
        for place, (reason, _) in enumerate(faults):
            all_later = {key: value for _, fault in faults[place:] for key, value in fault.items()}
            assert await refusal_of(api, api.frame(**all_later)) == reason
        for frame in b"", api.frame()[:-1], api.frame() + b"\0":
            assert await refusal_of(api, frame) == JogReason.INVALID_VECTOR
        for fields in {"velocity": (math.nan,)}, {"velocity": (0, 0.1)}, {"axis_mask": 0}:
            assert await refusal_of(api, api.frame(**fields)) == JogReason.INVALID_VECTOR
        for fields in {"origin_host_ns": 0}, {"deadline_host_ns": clock() + 300 * MS}:
            assert await refusal_of(api, api.frame(**fields)) == JogReason.INVALID_TIMING
        assert (await api.get("/v1/jog"))["SourceSequence"] == 1


async def test_a_bad_frame_does_not_displace_the_good_one_before_it():
    async with powered() as api:
        await api.begin_jog()
        await api.datagram(api.frame(), api.frame(deadline_host_ns=clock() + 101 * MS))
        jog = await api.get("/v1/jog")
        assert (jog["SourceSequence"], jog["HasInput"]) == (1, 1)


async def test_no_input_outlives_the_lease():
    async with powered() as api:
        api.renewing = False
        lease_ns = (await api.do("renew"))["data"]["deadline_host_ns"]
        await asyncio.sleep(0.38)
        await api.begin_jog()
        late = api.frame(deadline_host_ns=lease_ns + 1)
        assert await refusal_of(api, late) == JogReason.INVALID_TIMING


@provokes("jog_session_stale")
async def test_a_jog_that_is_over_takes_no_frame():
    async with powered() as api:
        for operation, reason in ("end_jog", JogReason.CLOSED), ("halt", JogReason.CLOSED):
            generation = await api.begin_jog()
            await api.refused("jog_session_stale", "end_jog", jog_generation=generation + 1)
            await api.do(operation, jog_generation=generation)
            assert await refusal_of(api, api.frame()) == reason
            await api.refused("jog_session_stale", "end_jog", jog_generation=generation)
            await api.idle()

        generation = await api.begin_jog()
        await api.idle()
        assert await refusal_of(api, api.frame()) == JogReason.WRONG_IDENTITY
        error = "RTCore rejected jog (reason 1)"
        reply = await api.refused(error, "end_jog", jog_generation=generation)
        assert reply["native_jog_result"]["ControlReason"] == JogReason.CLOSED

        await api.begin_jog()
        await api.stop()
        assert await refusal_of(api, api.frame()) == JogReason.INVALID_GENERATION
        assert await refusal_of(api, api.frame(grant_generation=2)) == JogReason.CLOSED


async def test_an_outward_input_that_the_core_refuses_is_counted_once():
    async with powered(machine(axis({"max": 0.0}), axis())) as api:
        await api.begin_jog()
        assert await refusal_of(api, api.frame()) == JogReason.NOT_READY
        await api.datagram(api.frame((-0.1,)))
        ingress = await api.get("/v1/jog/ingress")
        assert (ingress["refused"], ingress["reason"], ingress["source_sequence"]) == (1, 0, 2)


@provokes("jog_clock_incarnation_mismatch")
async def test_begin_is_refused_with_the_cores_observation():
    async with owned() as api:
        wrong_clock = await api.jog_request(clock_incarnation="")
        await api.refused("jog_clock_incarnation_mismatch", "begin_jog", **wrong_clock)
        error = "RTCore rejected jog (reason 3)"
        reply = await api.refused(error, "begin_jog", "not armed", **await api.jog_request())
        assert reply["native_jog_result"]["ControlAccepted"] == 0
        await api.power_on()
        for never in {"deadline_host_ns": 2**64 - 1}, {"source_origin_host_ns": 2**64 - 1}:
            request = await api.jog_request(**never)
            await api.refused("RTCore rejected jog (reason 8)", "begin_jog", "origin", **request)
        await api.start(line(0.5, 2))
        await api.refused("mode_conflict", "begin_jog", **await api.jog_request())
