import asyncio
import gzip
import threading
import weakref
from contextlib import AsyncExitStack

import numpy as np
import pytest

from servocell.contract.layout import dtype_of
from servocell.contract.telemetry import LAYOUT_DIGEST, BatchHeader, CycleRecord
from servocell.control import streams, telemetry
from servocell.ipc import ring
from tests.control.served import provokes, served
from tests.rig import machine


def parse(data):
    return BatchHeader.from_buffer_copy(data), np.frombuffer(
        data, dtype_of(CycleRecord), offset=312
    )


async def batch(api, after=0, encoding="identity"):
    headers = {"Accept-Encoding": encoding}
    return await api.request("GET", f"/v1/telemetry?after={after}", headers=headers)


async def next_batch(stream):
    head = await stream.content.readexactly(312)
    count = BatchHeader.from_buffer_copy(head).record_count
    return parse(head + await stream.content.readexactly(count * 5392))


async def test_a_batch_names_its_cell_and_holds_the_records_after_the_cursor():
    async with served() as api:
        await asyncio.sleep(0.1)
        answer = await batch(api, 5)
        header, records = parse(answer.raw)
        status, cell = await api.status(), api.core.machine
        assert answer.raw[:8] == b"RTB1\x01\x00\x38\x01"
        texts = status["adapter_incarnation"], cell.machine_sha256, cell.deployment_sha256
        assert answer.raw[8:232].decode() == "".join(texts) + LAYOUT_DIGEST
        assert answer.raw[280:312].decode() == status["daemon_incarnation"]
        assert (header.first_sequence, header.dropped, header.axis_count) == (6, 0, 2)
        assert (header.record_count, header.record_bytes) == (len(records), 5392)
        assert records.tobytes() == api.core.records(5).tobytes()
        assert int(answer.headers["Content-Length"]) == len(answer.raw)
        assert answer.headers["Cache-Control"] == "no-store"

        empty, none = parse((await batch(api, header.last_sequence)).raw)
        assert (empty.first_sequence, empty.last_sequence) == (0, records["seq"][-1])
        assert not len(none)


async def test_overwritten_history_is_counted_and_a_batch_has_at_most_4096_records():
    async with served(machine(runtime={"telemetry": {"retention_ms": 5000}})) as api:
        await asyncio.sleep(6)
        header, records = parse((await batch(api)).raw)
        assert header.dropped == api.core.cell.recorded - 5000
        assert list(records["seq"]) == list(range(header.dropped + 1, header.dropped + 4097))


async def test_gzip_is_used_only_when_it_is_named_exactly():
    async with served() as api:
        await asyncio.sleep(0.2)
        plain, packed = await batch(api, encoding="gzip;q=1"), await batch(api, encoding="br, gzip")
        assert "Content-Encoding" not in plain.headers
        assert packed.headers["Content-Encoding"] == "gzip"
        assert gzip.decompress(packed.raw) == plain.raw


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
async def test_a_large_batch_is_freed_away_from_the_loop_that_takes_stop(monkeypatch, encoding):
    freed_by, blank_records = [], ring._blank_records

    def watched(count):
        records = blank_records(count)
        weakref.finalize(records, lambda: freed_by.append(threading.current_thread().name))
        return records

    monkeypatch.setattr(ring, "_blank_records", watched)
    async with served() as api:
        await asyncio.sleep(0.3)
        await batch(api, encoding=encoding)
        await batch(api)  # It is read only after the first has been freed.
        assert freed_by[0].startswith("telemetry")


@provokes("invalid_telemetry_cursor", "telemetry_cursor_ahead")
async def test_a_bad_cursor_is_refused():
    async with served() as api:
        for route in "/v1/telemetry", "/v1/telemetry/stream":
            for after, error in (
                ("x", "invalid_telemetry_cursor"),
                (10**9, "telemetry_cursor_ahead"),
            ):
                reply = (await api.request("GET", f"{route}?after={after}")).refused(error)
                assert reply["operation"] == "telemetry"


async def test_the_stream_flushes_every_20_ms_without_a_gap():
    async with served() as api, api.http.get("http://localhost/v1/telemetry/stream") as stream:
        batches = [(await next_batch(stream))[1] for _ in range(5)]
        sequences = np.concatenate(batches)["seq"]
        assert list(sequences) == list(range(1, len(sequences) + 1))
        assert [len(records) for records in batches[1:]] == [20] * 4


@provokes("telemetry_busy")
async def test_readers_that_stall_hold_little_and_are_cut_off():
    async with served() as api, AsyncExitStack() as stalled:
        await asyncio.sleep(1)
        for _ in range(telemetry.MAX_STREAMS):
            request = b"GET /v1/telemetry/stream HTTP/1.1\r\nHost: localhost\r\n\r\n"
            await stalled.enter_async_context(api.raw(request))
        await asyncio.sleep(0.1)
        busy = await api.request("GET", "/v1/telemetry/stream")
        busy.refused("telemetry_busy")
        assert busy.headers["Retry-After"] == "1"
        assert len(parse((await batch(api)).raw)[1]) == telemetry.SMALL_BATCH_RECORDS
        await asyncio.sleep(streams.WRITE_TIMEOUT_S)
        assert len(parse((await batch(api)).raw)[1]) == 4096
