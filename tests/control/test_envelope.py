import asyncio
import json
import random

from servocell.contract.wire import MAX_COMMAND_BYTES, MAX_TRAJECTORY_BYTES, Request
from servocell.control.operations import OPERATIONS
from servocell.control.replays import KEPT_OUTCOMES
from tests.control.served import head, line, owned, powered, provokes, read_answer, served
from tests.rig import machine, servo

LONG = [{"time_ns": n * 10**6, "position": [0.0, 0.0]} for n in range(1000)]


def long_body(api, **fields):
    return json.dumps(api.envelope("prepare_trajectory", axis_mask=1, **fields, points=LONG))


async def post(api, body):
    return await api.request("POST", "/v1/control", data=body)


@provokes(
    "invalid_request_envelope",
    "duplicate_request_field",
    "trailing_request_data",
    "schema_mismatch",
    "unknown_operation",
    "invalid_request_id",
    "capability_unimplemented",
    "unknown_endpoint",
)
async def test_the_envelope_is_strict():
    async with owned() as api:
        good = json.dumps(api.envelope("renew"))
        for body, error in (
            ("", "invalid_request_envelope"),
            ("[]", "invalid_request_envelope"),
            (good[:-1], "invalid_request_envelope"),
            (good[:-1] + ',"colour":1}', "invalid_request_envelope"),
            (good[:-1] + ',"handle":18446744073709551616}', "invalid_request_envelope"),
            (good[:-1] + ',"operation":"arm"}', "duplicate_request_field"),
            (good + "{}", "trailing_request_data"),
            ("{}", "schema_mismatch"),
        ):
            (await post(api, body)).refused(error)
        for name in "dance", "status", "update_jog", "inject", "":
            assert (await api.refused("unknown_operation", name))["operation"] == name
        (await api.send_ext("arm")).refused("unknown_operation")
        for request_id in None, 7, "", "x" * 65, "é", "a\n":
            await api.refused("invalid_request_id", "renew", request_id=request_id)
        for name in "abort", "readiness":
            data = (await api.refused("capability_unimplemented", name))["data"]
            assert data == {"name": name, "state": "unimplemented", "transport": "none"}
        for method, path in ("GET", "/v1/control"), ("POST", "/v1/status"), ("GET", "/"):
            assert (await api.request(method, path)).refused("unknown_endpoint")["operation"] == ""


async def test_a_reply_has_only_the_fields_that_say_something():
    async with owned() as api:
        assert (await api.send("arm", velocity=None, points=None)).raw == (
            b'{"schema":"rosie.rt-control.response.v1","operation":"arm","sequence":2}\n'
        )


@provokes("body_too_large", "request_envelope_changed")
async def test_only_a_trajectory_with_its_envelope_in_front_may_be_large():
    async with owned() as api:
        renew = json.dumps(api.envelope("renew"))
        (await post(api, renew.ljust(MAX_COMMAND_BYTES))).accepted()
        (await post(api, renew.ljust(MAX_COMMAND_BYTES + 1))).refused("body_too_large", status=413)
        body = long_body(api)
        sorted_keys = json.dumps(json.loads(body), sort_keys=True)
        (await post(api, sorted_keys)).refused("body_too_large", "ahead of points", 413)
        (await post(api, body[:-1] + ',"generation":9}')).refused("request_envelope_changed")
        for tail in ',"operation":"prepare_trajectory"}', ',"identity":{"session":1,"session":2}}':
            (await post(api, body[:-1] + tail)).refused("duplicate_request_field")
        (await post(api, long_body(api, schema="v2"))).refused("schema_mismatch")
        async with api.raw(head("/v1/control", MAX_TRAJECTORY_BYTES + 1)) as (reader, _):
            (await read_answer(reader)).refused("body_too_large", status=413)
        assert (await post(api, body)).accepted()["handle"] == 1


async def test_a_large_body_is_refused_for_its_fence_before_it_has_been_sent():
    async with owned() as api:
        start = long_body(api, generation=5).encode()[:20_000]
        async with api.raw(head("/v1/control", 10**8) + start) as (reader, _):
            (await read_answer(reader)).refused("control_session_stale")


@provokes("busy")
async def test_stop_ends_a_stalled_upload_and_frees_its_slot():
    async with owned() as api:
        start = long_body(api).encode()[:20_000]
        async with api.raw(head("/v1/control", 10**8) + start) as (reader, _):
            status = await api.until(lambda status: status["buffer_health"]["staging_in_progress"])
            assert status["adapter"]["open_preparation_slots"] == 1
            await api.refused("busy", "prepare_trajectory", axis_mask=1, points=line())
            await api.stop()
            (await read_answer(reader)).refused("control_session_stale")
            await api.prepare()
        assert (await api.status())["adapter"]["open_preparation_slots"] == 2


async def test_a_sender_that_expects_100_continue_is_not_kept_waiting():
    async with owned() as api:
        body = long_body(api).encode()
        async with api.raw(head("/v1/control", len(body), Expect="100-continue")) as (
            reader,
            writer,
        ):
            assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
            writer.write(body)
            (await read_answer(reader)).accepted()


@provokes("request_id_conflict")
async def test_a_retry_replays_its_reply_and_acts_once():
    async with owned() as api:
        first = await api.send("mark_telemetry", label="a", request_id="1")
        reordered = dict(
            reversed(api.envelope("mark_telemetry", label="a", request_id="1").items())
        )
        assert (await post(api, json.dumps(reordered, indent=2))).raw == first.raw
        await api.refused("request_id_conflict", "mark_telemetry", label="b", request_id="1")
        assert sum(event["type"] == "telemetry_mark" for event in await api.events()) == 1

        refusal = await api.send("start_trajectory", handle=1, request_id="2")
        await api.prepare()
        assert (await api.send("start_trajectory", handle=1, request_id="2")).raw == refusal.raw


async def test_a_retry_joins_a_request_that_is_under_way():
    async with owned(machine(servo())) as api:
        homes = [api.do("home", axis_mask=1, request_id="home") for _ in range(2)]
        first, second = await asyncio.gather(*homes)
        assert first == second
        assert sum(event["type"] == "home_epoch_changed" for event in await api.events()) == 1


async def test_a_retried_upload_gives_the_same_handle():
    async with owned() as api:
        body = long_body(api, request_id="upload")
        answers = await asyncio.gather(post(api, body), post(api, body))
        assert [answer.accepted()["handle"] for answer in answers] == [1, 1]
        (await post(api, body.replace("999000000", "999500000"))).refused("request_id_conflict")


async def test_a_retried_acquire_finds_its_grant_and_a_refused_one_is_not_remembered():
    async with served() as api:
        ask = {"controller": "a", "binding": api.binding, "request_id": "mine"}
        await api.refused("invalid_requested_lease", "acquire", requested_lease_ms=-1, **ask)
        first, second = await asyncio.gather(api.do("acquire", **ask), api.do("acquire", **ask))
        assert first == second == await api.do("acquire", **ask)
        await api.refused("control_already_owned", "acquire", **ask | {"request_id": "other"})
        api.adopt(first)
        await api.do("release")
        assert (await api.acquire(**ask))["session"] != first["data"]["session"]


async def test_a_session_remembers_its_newest_outcomes_and_a_stranger_evicts_none():
    async with owned() as api:
        first = await api.do("renew", request_id="0")
        for n in range(1, KEPT_OUTCOMES):
            await api.do("renew", request_id=str(n))
        await api.refused("control_session_stale", "renew", session="x", request_id="stranger")
        assert await api.do("renew", request_id="0") == first
        await api.do("renew", request_id="one more")
        assert await api.do("renew", request_id="0") != first


async def test_no_field_value_gives_a_server_error_or_moves_an_axis():
    rng = random.Random(3)
    values = [0, 1, 3, -1, 2**32 - 1, 2**63, 2**64 - 1, 2**70, 1.5, "", "\ud800", "x" * 200, None]
    values += [True, [], {}, [1e308, -1e308], [0] * 17, [{}], [{"time_ns": 2**63, "position": []}]]
    fields = [*Request.__struct_fields__[4:], "outputs", "keep", "injection"]
    ending = "stop", "release", "reset_fault"
    operations = [op for op in OPERATIONS if op.command and op.name not in ending]
    async with powered() as api:
        since = api.core.cell.cycle
        for _ in range(800):
            operation = rng.choice(operations)
            chosen = {rng.choice(operation.needs or fields) for _ in range(2)}
            send = api.send_ext if operation.extension else api.send
            answer = await send(operation.name, **{name: rng.choice(values) for name in chosen})
            assert answer.status == 200 or (answer.status == 409 and answer.explanation)
        targets = api.core.records(since)["ax"]["target"]
        assert (targets == targets[0]).all()
