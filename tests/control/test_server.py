import asyncio
import json
from contextlib import AsyncExitStack

from servocell.control import server, streams
from tests.control.served import head, owned, powered, read_answer, served

STATUS = b"GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def test_idle_connections_are_dropped_oldest_first_and_keep_no_stop_out(monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 10)
    async with powered() as api, AsyncExitStack() as open_:
        working, writer = await open_.enter_async_context(api.raw(STATUS))
        await read_answer(working)
        idle = [(await open_.enter_async_context(api.raw(b"GET /v1")))[0] for _ in range(30)]
        await asyncio.sleep(0.01)
        assert [reader.at_eof() or bool(reader.exception()) for reader in idle] == (
            [True] * 20 + [False] * 10
        )
        writer.write(STATUS)
        (await read_answer(working)).accepted()
        await api.stop()


async def test_a_stop_overtakes_a_crowd_of_readers():
    async with powered() as api, AsyncExitStack() as open_:
        crowd = [await open_.enter_async_context(api.raw(b"")) for _ in range(50)]
        _, stopper = await open_.enter_async_context(api.raw(b""))
        await asyncio.sleep(0.01)
        for _, writer in crowd:
            writer.write(b"GET /v1/ext/diagnostics HTTP/1.1\r\nHost: localhost\r\n\r\n")
        stop = json.dumps(api.envelope("stop")).encode()
        stopper.write(head("/v1/control", len(stop)) + stop)
        owners = [(await read_answer(reader)).accepted()["data"]["owner"] for reader, _ in crowd]
        assert [owner["generation"] for owner in owners].count(1) <= 2


async def test_a_silent_connection_and_a_half_sent_body_time_out(monkeypatch):
    monkeypatch.setattr(streams, "READ_TIMEOUT_S", 1)
    monkeypatch.setattr(server, "IDLE_TIMEOUT_S", 2)
    async with served() as api, api.raw(b"") as (silent, _):
        async with api.raw(head("/v1/control", 100) + b"{") as (reader, _):
            answer = await read_answer(reader)
            answer.refused(f"request body: not received within {streams.READ_TIMEOUT_S} s")
        assert not silent.at_eof()
        await asyncio.sleep(1.1)
        assert silent.at_eof()


async def test_malformed_http_is_refused_and_harms_nothing():
    chunked = b"POST /v1/control HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
    async with owned() as api:
        for request in (
            b"\x16\x03\x01 not http\r\n\r\n",
            STATUS[:-2] + b"X: " + b"y" * 100_000 + b"\r\n\r\n",
            b"GET /v1/resources/%ff%00 HTTP/1.1\r\nHost: x\r\n\r\n",
            b"GET /\xff?after=\xff HTTP/1.1\r\nHost: x\r\n\r\n",
            b"OPTIONS * HTTP/1.1\r\nHost: x\r\n\r\n",
            head("/v1/control", "many"),
            head("/v1/control", 2, **{"Content-Encoding": "gzip"}) + b"{}",
            chunked + b"zz\r\n",
        ):
            async with api.raw(request) as (reader, _):
                assert (await reader.readline()).split()[1] in (b"400", b"404", b"409")
        async with api.raw(chunked + b"1\r\n{\r\n") as (_, writer):
            await asyncio.sleep(0.01)
            writer.write(b"zz\r\n")
            await asyncio.sleep(0.1)
        async with api.raw(head("/v1/control", 100) + b"{"):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        await api.do("arm")


async def test_a_client_that_never_takes_its_replies_is_cut_off(monkeypatch):
    monkeypatch.setattr(streams, "REPLY_TIMEOUT_S", 1)
    request = b"GET /v1/ext/openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n"
    async with served() as api, api.raw(request * 30) as (reader, _):
        await asyncio.sleep(1.1)
        assert 0 < (await reader.read()).count(b"HTTP/1.1 200") < 30
