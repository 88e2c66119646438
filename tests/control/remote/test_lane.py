import asyncio
import json
import socket

import numpy as np
import pytest

from servocell.contract.codes import JogReason
from servocell.control.remote import lane
from tests.control.remote.rig import (
    BINARY,
    BUDGET,
    CLOSE,
    PING,
    PONG,
    TEXT,
    UPGRADE,
    framed,
    listening,
    remote_client,
    remotely_powered,
)
from tests.control.served import provokes, read_answer, seen
from tests.rig import MS, axis, machine, servo
from tests.virtual import clock

MALFORMED = "jog_clock_invalid_budget_or_exchange"


async def upgrade_refusal(api, request):
    async with api.raw(request) as (reader, _):
        answer = await read_answer(reader)
    assert answer.headers["Content-Type"].startswith("text/plain") and answer.explanation
    return answer.status, seen(answer.raw.decode()), await api.latest_slot()


async def ramp_start_ns(api, since):
    await api.idle()
    return next(e["time_ns"] for e in await api.events(since) if e["type"] == "jog_ramping")


async def test_frames_move_the_axis_and_a_close_is_echoed_and_ends_the_jog(folder):
    async with remotely_powered(folder) as api:
        since = await api.cursor()
        async with api.jogging() as pendant:
            cycle = api.core.cell.cycle
            await pendant.stream(20)
            assert api.core.records(cycle)["jog_source_sequence"][0] == 1
            diagnostics = await api.get("/v1/ext/diagnostics")
            assert diagnostics["axes"][0]["commanded_velocity"] == pytest.approx(0.1)
            assert (await api.get("/v1/ext/jog"))["SourceSequence"] == 20
            pendant.writer.write(framed(PONG) + framed(CLOSE, b"\x03\xe8bye"))
            assert await pendant.rest() == b"\x88\x05\x03\xe8bye"
        assert (await api.idle())["jog_ingress"]["refused"] == 0
        kinds = [event["type"] for event in await api.events(since)]
        assert kinds == ["jog_begin", "jog_ramping", "jog_end"]


async def test_an_independent_websocket_client_can_calibrate(folder):
    async with remotely_powered(folder) as api:
        url = "wss://{}:{}/v1/jog".format(*api.daemon.remote.address)
        async with api.http.ws_connect(url, params=api.fence | {"jog_generation": 0}) as ws:
            sample = {"seq": 1, "source_ns": 2**63 - 1}
            await ws.send_json({"type": "calibrate", "source_incarnation": "1" * 32, **sample})
            times = {"host_rx_ns": clock(), "host_tx_ns": clock()}
            assert await ws.receive_json() == {"type": "calibrated", **sample, **times}
        assert ws.close_code == 1000


async def test_a_commissioning_jog_has_power_only_from_its_begin_to_its_end(folder):
    path = "/v1/ext/commissioning_jog"
    cell = machine(servo(), servo())
    async with listening(folder, cell) as local, remote_client(local, folder) as api:
        await api.acquire()
        async with api.socket(path=path) as pendant:
            await pendant.calibrate()
            pendant.say("begin", axis_mask=3)
            await pendant.rejected("jog_native_rejected_3", JogReason.NOT_READY)
        async with api.socket(path=path) as pendant:
            await pendant.calibrate()
            await asyncio.sleep(1)  # A slow set-up takes nothing from the wait for input.
            assert not api.core.cell.enable_mask
            await pendant.begin()
            await asyncio.sleep(0.24)
            await pendant.stream(30, velocity=(1.0,))
            moving = (await api.status())["axes"][0]["logical_velocity"]
            assert moving == pytest.approx(0.05, rel=0.1)
        assert not (await api.idle())["core"]["axis_enable_mask"]


async def test_a_socket_can_feed_a_jog_that_was_begun_over_http(folder):
    async with remotely_powered(folder) as api:
        async with api.socket(jog_generation=await api.begin_jog()) as pendant:
            await pendant.stream()
            await pendant.rejected("jog_clock_unqualified", JogReason.NOT_READY, 1)
            await pendant.calibrate()
            await pendant.stream(3)
            assert api.core.cell.jog.source_sequence == 4
        await asyncio.sleep(0.003)
        assert not api.core.cell.jog.open


@provokes(
    "invalid websocket upgrade",
    "hijacking unavailable",
    "session_principal_mismatch",
    "independent_jog_unavailable",
)
async def test_a_refused_upgrade_is_answered_in_text_and_leaves_the_jog_alone(folder):
    bad = 400, "invalid websocket upgrade", JogReason.INVALID_VECTOR
    async with remotely_powered(folder) as api, api.jogging() as pendant:
        for name in UPGRADE:
            without = {key: value for key, value in UPGRADE.items() if key != name}
            for headers in without, without | {name: "c2hvcnQ="}:
                assert await upgrade_refusal(api, api.upgrade(headers)) == bad
        for query in {"session": None}, {"generation": "-1"}, {"jog_generation": None}:
            assert await upgrade_refusal(api, api.upgrade(**query)) == bad
        for request, *expected in (
            (api.upgrade(version="1.0"), 400, "hijacking unavailable", 7),
            (api.upgrade(generation=9), 409, "control_session_stale", 10),
            (api.upgrade(session="0" * 64), 409, "fence", 4),
            (api.upgrade(jog_generation=9), 409, "jog_session_stale", 4),
        ):
            assert list(await upgrade_refusal(api, request)) == expected
        async with remote_client(api.local, folder, "planner") as other:
            refusal = await upgrade_refusal(other, api.upgrade())
            assert refusal == (403, "session_principal_mismatch", 4)
        api.daemon.remote.server.lane.shut()
        assert await upgrade_refusal(api, api.upgrade()) == (503, "independent_jog_unavailable", 3)
        assert await pendant.is_open() and api.core.cell.jog.open


async def test_a_second_connection_closes_both_and_ends_the_jog(folder):
    async with remotely_powered(folder) as api:
        async with api.jogging() as first:
            await first.stream(3)
            async with api.socket() as second:
                assert await first.rest() == await second.rest() == b"\x88\x02\x03\xf0"
            assert await api.latest_slot() == JogReason.WRONG_IDENTITY
            await asyncio.sleep(0.003)
            assert not api.core.cell.jog.open
        await api.idle()
        async with api.jogging() as third:
            assert third.jog_generation == first.jog_generation + 1


@provokes("jog_clock_unqualified")
@pytest.mark.parametrize("flag", BUDGET)
async def test_any_flag_at_zero_switches_remote_jog_off(folder, flag, caplog):
    async with remotely_powered(folder, **{flag: 0}) as api, api.socket() as pendant:
        for kind in "calibrate", "begin":
            pendant.say(kind)
            await pendant.rejected("jog_clock_unqualified", JogReason.NOT_READY, pendant.seq)
        assert await pendant.rest() == b""
    assert "remote jog is off" in caplog.text


@provokes(
    MALFORMED,
    "jog_clock_exchange_inconsistent",
    "jog_clock_uncertainty_exceeded",
    "jog_clock_arithmetic_range",
)
async def test_a_refused_calibration_leaves_the_connection_open(folder):
    async with remotely_powered(folder) as api, api.socket() as pendant:
        await pendant.step()
        echo = pendant.host_tx_ns
        for fields, label, slot in (
            ({"source_incarnation": "0" * 32}, MALFORMED, 8),
            ({"source_incarnation": "xy" * 16}, MALFORMED, 8),
            ({"source_ns": 0}, MALFORMED, 8),
            ({"source_ns": -1}, MALFORMED, 8),
            ({"source_ns": 2**64}, MALFORMED, 8),
            ({"seq": 1}, MALFORMED, 8),
            ({"type": "other"}, MALFORMED, 8),
            ({"misspelt": 1}, MALFORMED, 8),
            ({"source_ns": 2**63}, "jog_clock_arithmetic_range", 8),
            ({"source_incarnation": "cd" * 16}, "jog_clock_incarnation_mismatch", 11),
            ({"source_ns": 1}, "jog_clock_moved_backwards", 11),
            ({"host_tx_ns": echo + 1}, "jog_clock_exchange_inconsistent", 3),
        ):
            pendant.say("calibrate", **fields)
            await pendant.rejected(label, slot, fields.get("seq", pendant.seq))
        for text in b"", b"[]", b'{"seq":"1"}', b'{"a":' + b"[" * 4000:
            pendant.writer.write(framed(TEXT, text))
            await pendant.rejected(MALFORMED, 8, 0)
        await asyncio.sleep(0.101)
        pendant.say("calibrate", host_tx_ns=echo)
        await pendant.rejected("jog_clock_uncertainty_exceeded", 3)
        await pendant.calibrate()
        pendant.offset_ns += 5 * MS
        pendant.say("calibrate", host_tx_ns=pendant.host_tx_ns)
        await pendant.rejected("jog_clock_exchange_inconsistent", 3)
        assert await pendant.is_open()


async def test_a_refused_or_repeated_begin_and_an_early_frame_drop_the_connection(folder):
    async with remotely_powered(folder) as api:
        async with api.socket() as pendant:
            await pendant.step()
            pendant.say("begin")
            await pendant.rejected("jog_clock_unqualified", 3, 2)
            assert await pendant.rest() == b""
        for fields, label, slot in (
            ({"axis_mask": "all"}, MALFORMED, 8),
            ({"host_tx_ns": 0}, "jog_clock_exchange_inconsistent", 3),
            ({"axis_mask": 0}, "jog_native_rejected_3", 3),
        ):
            async with api.socket() as pendant:
                await pendant.calibrate()
                pendant.say("begin", **fields)
                await pendant.rejected(label, slot, 3)
                assert await pendant.rest() == b""
        async with api.socket() as pendant:
            await pendant.calibrate()
            sampled_ns = pendant.now()
            await asyncio.sleep(0.3)
            pendant.say("begin", source_ns=sampled_ns)
            await pendant.rejected("jog_input_too_old", 9, 3)
        async with api.socket() as pendant:
            await pendant.calibrate()
            await pendant.stream()
            await pendant.rejected("jog_session_stale", 4, 1)
            assert await pendant.rest() == b""
        assert api.core.cell.jog.generation == 0
        async with api.jogging() as pendant:
            await pendant.stream()
            pendant.say("begin")
            await pendant.rejected(MALFORMED, 8, 4)
            assert await pendant.rest() == b""
            await asyncio.sleep(0.003)
            assert not api.core.cell.jog.open


@provokes(
    "jog_invalid_frame",
    "jog_session_or_sequence_stale",
    "jog_clock_moved_backwards",
    "jog_input_entirely_future",
    "jog_input_deadline_expired",
)
async def test_a_refused_frame_is_answered_and_counted_and_changes_nothing(folder):
    async with remotely_powered(folder) as api, api.jogging() as pendant:
        pendant.writer.write(pendant.frame(age_ms=50))
        await pendant.rejected("jog_clock_moved_backwards", 11, 1)
        await asyncio.sleep(0.1)
        await pendant.stream(age_ms=100, lifetime_ms=250)
        deadline_ns = api.core.cell.jog.deadline_ns
        faults = [
            ({"reserved": 1}, "jog_invalid_frame", 7),
            ({"session_id": (1,)}, "jog_session_stale", 4),
            ({"grant_generation": 9}, "jog_session_stale", 4),
            ({"jog_generation": 9}, "jog_session_stale", 4),
            ({"clock_incarnation": (1,)}, "jog_clock_incarnation_mismatch", 11),
            ({"source_sequence": 2}, "jog_session_or_sequence_stale", 6),
            ({"lifetime_ms": 0}, MALFORMED, 8),
            ({"deadline_host_ns": 2**64 - 1}, "jog_clock_arithmetic_range", 8),
            ({"age_ms": -5}, "jog_input_entirely_future", 8),
            ({"age_ms": 120}, "jog_clock_moved_backwards", 11),
            ({"age_ms": 50, "lifetime_ms": 50}, "jog_input_deadline_expired", 9),
            ({"axis_mask": 3}, "jog_native_rejected_7", 7),
            ({"velocity": (float("nan"),)}, "jog_native_rejected_7", 7),
        ]
        for fields, label, slot in faults:
            pendant.writer.write(pendant.frame(**fields))
            await pendant.rejected(label, slot, fields.get("source_sequence", pendant.frames))
        pendant.writer.write(framed(BINARY, bytes(223)))
        await pendant.rejected("jog_invalid_frame", 7, 0)
        await asyncio.sleep(0.002)
        assert (await api.get("/v1/jog/ingress"))["refused"] == len(faults) + 2
        jog = api.core.cell.jog
        assert (jog.source_sequence, jog.deadline_ns) == (2, deadline_ns)


@provokes("jog_input_too_old")
async def test_a_long_lifetime_does_not_lift_the_cells_ceiling(folder):
    async with (
        remotely_powered(folder) as api,
        api.socket(jog_generation=await api.begin_jog()) as pendant,
    ):
        await pendant.calibrate()
        pendant.writer.write(pendant.frame(age_ms=251, lifetime_ms=1000))
        await pendant.rejected("jog_input_too_old", 9, 1)
        captured_ns = clock()
        await pendant.stream(lifetime_ms=1000)
        assert api.core.cell.jog.deadline_ns == captured_ns + 250 * MS


async def test_an_input_that_the_core_refuses_is_answered_too(folder):
    cell = machine(axis({"max": 0.0}), axis())
    async with remotely_powered(folder, cell) as api, api.jogging() as pendant:
        await pendant.stream()
        await pendant.rejected("jog_native_rejected_15", JogReason.NOT_READY, 1)
        await pendant.stream(3, velocity=(-0.1,))
        assert await pendant.is_open()
        assert (await api.get("/v1/jog/ingress"))["refused"] == 1


@provokes("jog_clock_calibration_expired", "jog_clock_mapping_generation_mismatch")
async def test_a_calibration_lapses_unless_it_is_refreshed(folder):
    async with (
        remotely_powered(folder, jog_calibration_max_age_ns=100 * MS) as api,
        api.jogging() as pendant,
    ):
        for _ in range(5):
            await pendant.stream(8, lifetime_ms=200)
            await pendant.calibrate()
        await pendant.stream()
        await asyncio.sleep(0.085)
        await pendant.stream(lifetime_ms=200)
        await pendant.stream()
        await pendant.rejected("jog_clock_calibration_expired", 3, 43)
        await pendant.calibrate()
        pendant.writer.write(pendant.frame(age_ms=1))
        await pendant.rejected("jog_clock_mapping_generation_mismatch", 5, 44)
        await pendant.stream()
        assert api.core.cell.jog.source_sequence == 45


async def test_a_slow_setup_does_not_use_up_the_first_inputs_allowance(folder):
    async with remotely_powered(folder) as api, api.socket() as pendant:
        await pendant.calibrate()
        sampled_ns = pendant.now()
        await asyncio.sleep(0.2)
        pendant.say("begin", source_ns=sampled_ns)
        pendant.jog_generation = (await pendant.message())["jog_generation"]
        await asyncio.sleep(0.2)
        await pendant.stream(2, age_ms=220, lifetime_ms=250)
        assert api.core.cell.jog.source_sequence == 2
        assert await pendant.is_open()


@provokes("jog_stream_idle")
async def test_a_silent_connection_is_dropped_and_half_a_frame_does_not_count(folder):
    async with remotely_powered(folder) as api:
        for limit_s, opened in (lane.SETUP_IDLE_S, api.socket), (0.25, api.jogging):
            async with opened() as pendant:
                start_ns = clock()
                await asyncio.sleep(0.2)
                pendant.writer.write(pendant.frame()[:100])
                await pendant.rejected("jog_stream_idle", JogReason.EXPIRED, 0)
                assert (clock() - start_ns) / 1e9 == pytest.approx(limit_s, abs=0.002)
                assert await pendant.rest() == b""


@pytest.mark.parametrize("ending", ["stop", "release", "expiry"])
async def test_the_end_of_the_grant_ends_the_connection_at_once(folder, ending):
    async with remotely_powered(folder) as api, api.socket() as pendant:
        api.renewing = False
        due_ns = (await api.do("renew"))["data"]["deadline_host_ns"]
        if ending != "expiry":
            await api.do(ending)
            due_ns = clock()
        await pendant.rejected("control_session_stale", JogReason.AUTHORITY_LOST, 0)
        assert clock() <= due_ns + MS
        assert await pendant.rest() == b""


async def test_no_remote_input_outlives_the_lease(folder):
    async with remotely_powered(folder) as api:
        api.renewing = False
        lease_ns = (await api.do("renew"))["data"]["deadline_host_ns"]
        await asyncio.sleep(0.42)
        async with api.jogging() as pendant:
            await pendant.stream(3)
            assert (api.core.cell.jog.source_sequence, api.core.cell.jog.deadline_ns) == (
                3,
                lease_ns,
            )


async def test_a_cut_link_starts_the_ramp_in_the_next_cycle(folder):
    async with remotely_powered(folder) as api, api.jogging() as pendant:
        since = await api.cursor()
        await pendant.stream(20)
        pendant.writer.transport.abort()
        cut_ns = clock()
        assert cut_ns <= await ramp_start_ns(api, since) <= cut_ns + MS


@pytest.mark.parametrize("stall_ms", [110, 200, 400])
async def test_a_stalled_link_starts_the_ramp_in_time_and_its_late_burst_moves_nothing(
    folder, stall_ms
):
    async with remotely_powered(folder) as api, api.jogging() as pendant:
        since = await api.cursor()
        await pendant.stream(20)
        captured_ns, cycle, held = clock(), api.core.cell.cycle, b""
        await pendant.stream()
        while clock() < captured_ns + stall_ms * MS:
            held += pendant.frame()
            await asyncio.sleep(0.01)
        pendant.writer.write(held + pendant.frame())  # The last ones are still within their life.
        ramp_ns = await ramp_start_ns(api, since)
        assert captured_ns + 98 * MS < ramp_ns <= captured_ns + 100 * MS + MS
        await asyncio.sleep(0.2)
        records = api.core.records(cycle)
        assert records["jog_source_sequence"].max() == 21
        steps = np.diff(records["ax"]["target"][:, 0].astype(int))
        assert steps[50] > 0 and not steps[-150:].any()
        assert np.diff(steps[5:]).max() <= 1, "it sped up again"
        reason = "jog_stream_idle" if stall_ms > 250 else "jog_session_stale"
        assert json.loads((await pendant.rest())[2:])["reason"] == reason


async def test_frames_that_outlive_their_deadline_in_a_queue_do_not_feed_an_open_jog(folder):
    async with remotely_powered(folder) as api, api.jogging() as pendant:
        await pendant.stream(lifetime_ms=250, velocity=(0,))
        held = []
        for _ in range(5):
            held.append(pendant.frame(lifetime_ms=50))
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.04)
        pendant.writer.write(b"".join(held))
        for _ in held:
            await pendant.rejected("jog_input_deadline_expired", JogReason.EXPIRED)
        await asyncio.sleep(0.01)
        cell = api.core.cell
        assert (cell.jog.open, cell.jog.source_sequence, cell.axes[0].velocity) == (True, 1, 0)


async def test_a_sender_that_does_not_read_is_dropped(folder):
    async with remotely_powered(folder) as api, api.jogging() as pendant:
        await pendant.stream()
        for transport in api.daemon.remote.server._connections.values():
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        pendant.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        pendant.writer.transport._ssl_protocol._transport.pause_reading()
        pendant.writer.write(framed(PING, bytes(125)) * 5000)
        await asyncio.sleep(0.015)
        assert api.core.cell.jog.open
        await asyncio.sleep(0.01)
        assert not api.core.cell.jog.open
