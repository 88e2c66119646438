"""What an admitted client may do: its own session, within the listener's time limits."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from servocell.contract.codes import JogReason
from servocell.control import streams, telemetry
from servocell.control.remote import server
from tests.control.remote.rig import (
    DESCRIBE,
    listening,
    remote_client,
    remotely_powered,
)
from tests.control.served import head, line, program, provokes, read_answer
from tests.rig import axis, machine
from tests.virtual import clock

MISMATCH = "session_principal_mismatch"
READS = "events", "events/stream", "telemetry", "telemetry/stream", "status", "ext/diagnostics"


async def cannot_use_the_session_of(owner, stranger):
    stranger.renewing, stranger.fence = False, owner.fence
    (await owner.send("mark_telemetry", label="once", request_id="mark")).accepted()
    cursor = await owner.cursor()
    for operation in "stop", "release", "renew", "halt", "arm", "reset_fault", "end_jog", "acquire":
        await stranger.refused(MISMATCH, operation)
    await stranger.refused(MISMATCH, "mark_telemetry", label="once", request_id="mark")
    for points in line(), line() * 500:
        await stranger.refused(MISMATCH, "prepare_trajectory", axis_mask=1, points=points)
    (await stranger.upload(program())).refused(MISMATCH)
    (await stranger.send_ext("set_outputs", outputs={})).refused(MISMATCH)
    session = owner.fence["session"]
    for route in READS:
        (await stranger.request("GET", f"/v1/{route}?session={session}")).refused(MISMATCH)
        named = {"X-Control-Session": session}
        (await stranger.request("GET", f"/v1/{route}", headers=named)).refused(MISMATCH)
    assert not await stranger.events(cursor)
    assert session not in json.dumps([await stranger.status(), await stranger.events()])
    assert (await owner.get(f"/v1/status?session={session}"))["core"]["armed"]


@provokes(MISMATCH)
async def test_a_remote_session_is_of_no_use_to_another_principal_or_a_local_client(folder):
    async with (
        remotely_powered(folder) as api,
        remote_client(api.local, folder, "planner") as other,
    ):
        await cannot_use_the_session_of(api, other)
        await cannot_use_the_session_of(api, api.local)
        await api.do("release")
        await other.refused(MISMATCH, "stop")


async def test_a_local_session_is_of_no_use_to_a_remote_client(folder):
    async with listening(folder) as local, remote_client(local, folder) as api:
        await local.acquire()
        await local.power_on()
        await cannot_use_the_session_of(local, api)


async def test_replaying_an_acquire_gives_the_session_only_to_its_principal(folder):
    async with (
        listening(folder) as local,
        remote_client(local, folder) as api,
        remote_client(local, folder) as same,
        remote_client(local, folder, "planner") as other,
    ):
        request = {"controller": "test", "binding": api.binding, "request_id": "first"}
        grant = await api.acquire(**request)
        for stranger in other, local:
            assert "data" not in await stranger.refused(MISMATCH, "acquire", **request)
        assert await same.acquire(**request) == grant
        await same.do("renew")


async def test_the_jog_socket_takes_no_frame_of_a_remote_session(folder):
    async with remotely_powered(folder) as api:
        await api.begin_jog()
        await api.datagram(api.frame())
        assert await api.latest_slot() == JogReason.WRONG_IDENTITY
        assert not api.core.cell.jog.has_input


async def test_large_bodies_pass_in_both_directions(folder):
    async with remotely_powered(folder) as api:
        await api.do("start_program", identity=await api.load(program(samples=5001)))
        await asyncio.sleep(1)
        plain = {"Accept-Encoding": "identity"}
        remote = await api.request("GET", "/v1/telemetry", headers=plain)
        local = await api.local.request("GET", "/v1/telemetry", headers=plain)
        assert len(remote.raw) > 5_000_000 and remote.raw == local.raw


async def seconds_until_closed(reader):
    start_ns = clock()
    assert await reader.read() == b""
    return (clock() - start_ns) / 1e9


@pytest.mark.parametrize(("profile", "limit_s"), [("lan", 2), ("internet", 10)])
async def test_the_time_for_a_handshake_and_a_head_follows_the_link_profile(
    folder, profile, limit_s
):
    cell = machine(axis(), control={"link_profile": profile})
    async with (
        listening(folder, cell) as local,
        remote_client(local, folder) as api,
        api.raw(b"") as (silent, _),
        api.raw(DESCRIBE) as (reader, writer),
    ):
        (await read_answer(reader)).accepted()
        stranger, leave = await asyncio.open_connection(*local.daemon.remote.address)
        waits = await asyncio.gather(*map(seconds_until_closed, (silent, stranger)))
        leave.close()
        assert waits == pytest.approx([limit_s] * 2, abs=0.01)
        await asyncio.sleep(0.5)
        writer.write(b"GET /v1/sta")
        await asyncio.sleep(1)
        writer.write(b"tus")
        assert await seconds_until_closed(reader) == pytest.approx(limit_s - 1, abs=0.01)


async def test_a_slow_body_is_not_held_to_the_time_for_a_head(folder):
    async with (
        listening(folder) as local,
        remote_client(local, folder) as api,
        api.raw(head("/v1/control", 2) + b"{") as (reader, writer),
    ):
        await asyncio.sleep(2.5)
        writer.write(b"}")
        (await read_answer(reader)).refused("schema_mismatch")
        await asyncio.sleep(2.5)
        writer.write(DESCRIBE)
        (await read_answer(reader)).accepted()


async def test_a_crowd_of_clients_displaces_neither_the_jog_nor_a_local_connection(
    folder, monkeypatch
):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 4)
    async with (
        remotely_powered(folder) as api,
        api.jogging() as pendant,
        api.local.raw(b"") as (local, _),
        AsyncExitStack() as open_,
    ):
        crowd = []
        for _ in range(6):
            crowd.append((await open_.enter_async_context(api.raw(DESCRIBE)))[0])
            await read_answer(crowd[-1])
        await asyncio.sleep(0.01)
        assert [r.at_eof() or bool(r.exception()) for r in crowd] == [True] * 2 + [False] * 4
        assert await pendant.is_open() and not local.at_eof()


@pytest.mark.parametrize("listener", ["local", "remote"])
async def test_only_a_few_stalled_readers_may_hold_telemetry_and_not_for_long(
    folder, listener, monkeypatch
):
    monkeypatch.setattr(telemetry, "MAX_BATCHES", 4)
    monkeypatch.setattr(telemetry, "MAX_LARGE_BATCHES", 0)
    request = b"GET /v1/telemetry HTTP/1.1\r\nHost: localhost\r\n\r\n"
    async with (
        listening(folder) as local,
        remote_client(local, folder) as remote,
        AsyncExitStack() as open_,
    ):
        api = local if listener == "local" else remote
        await asyncio.sleep(0.1)
        async with api.raw(request):
            pass  # One that has left by its turn must not log a traceback.
        for _ in range(8):
            await open_.enter_async_context(api.raw(request * 30))
            await asyncio.sleep(0.01)
        (await api.request("GET", "/v1/telemetry")).refused("telemetry_busy")
        await asyncio.sleep(streams.WRITE_TIMEOUT_S)
        assert (await api.request("GET", "/v1/telemetry")).status == 200
