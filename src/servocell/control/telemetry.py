"""Binary batches of cycle records, one at a time or as a stream."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from servocell.contract import telemetry
from servocell.contract.layout import size_of
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.telemetry import MAX_BATCH_RECORDS, BatchHeader
from servocell.control import streams
from servocell.control.core import Core
from servocell.ipc.link import CoreLink
from servocell.ipc.ring import RECORD_BYTES

MAX_STREAMS = 16
MAX_BATCHES = 16  # being sent at once, apart from the streams'
MAX_LARGE_BATCHES = 2  # of up to 22 MB each; further readers get small ones meanwhile
SMALL_BATCH_RECORDS = 48
FLUSH_INTERVAL_S = 0.02

_HEADERS = {"Content-Type": "application/octet-stream", "Cache-Control": "no-store"}
_GZIP_WBITS = 16 + zlib.MAX_WBITS


class Telemetry:
    def __init__(self, core: Core, adapter_incarnation: str) -> None:
        self._core = core
        self._adapter_incarnation = adapter_incarnation
        self._streams = streams.Quota(MAX_STREAMS)
        self._batches = streams.Quota(MAX_BATCHES)
        self._large_batches = streams.Quota(MAX_LARGE_BATCHES)
        # One thread, so that however many download, they take one CPU from the loop and the cycle.
        self._worker = ThreadPoolExecutor(1, "telemetry")

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    async def batch(self, request: web.BaseRequest) -> web.StreamResponse:
        link, after = self._locate(request)
        encodings = ",".join(request.headers.getall("Accept-Encoding", [])).split(",")
        gzipped = "gzip" in map(str.strip, encodings)
        headers = {**_HEADERS, "Vary": "Accept-Encoding"}
        with self._batches.taken(Reason.TELEMETRY_BUSY):
            async with self._reading(link, after) as (header, records):
                if gzipped:
                    headers["Content-Encoding"] = "gzip"
                else:
                    headers["Content-Length"] = str(size_of(BatchHeader) + len(records))
                async with streams.streaming(request, headers, streams.REPLY_TIMEOUT_S) as response:
                    send = self._send_gzipped if gzipped else _send
                    await send(response, header, records)
        return response

    async def stream(self, request: web.BaseRequest) -> web.StreamResponse:
        link, after = self._locate(request)
        loop = asyncio.get_running_loop()
        with self._streams.taken(Reason.TELEMETRY_BUSY):
            async with streams.streaming(request, _HEADERS) as response:
                while not link.closed.done():
                    due = loop.time() + FLUSH_INTERVAL_S
                    after, behind = await self._flush(response, link, after)
                    await asyncio.sleep(0 if behind else due - loop.time())
        return response

    async def _flush(
        self, response: web.StreamResponse, link: CoreLink, after: int
    ) -> tuple[int, bool]:
        newest = link.telemetry.newest()
        async with (
            self._reading(link, after) as (header, records),
            asyncio.timeout(streams.REPLY_TIMEOUT_S),
        ):
            await _send(response, header, records)
        return header.last_sequence, header.last_sequence < newest

    def _locate(self, request: web.BaseRequest) -> tuple[CoreLink, int]:
        after = streams.cursor(request, Reason.INVALID_TELEMETRY_CURSOR)
        if not self._core.connected:
            raise Refusal(Reason.TELEMETRY_UNAVAILABLE)
        if after > self._core.link.telemetry.newest():
            raise Refusal(Reason.TELEMETRY_CURSOR_AHEAD)
        return self._core.link, after

    @asynccontextmanager
    async def _reading(
        self, link: CoreLink, after: int
    ) -> AsyncIterator[tuple[BatchHeader, memoryview]]:
        """The worker fills a large batch and also frees it, as each takes milliseconds."""
        if link.telemetry.newest() - after <= SMALL_BATCH_RECORDS or not self._large_batches.free:
            yield self._read(link, after, SMALL_BATCH_RECORDS)
            return
        with self._large_batches.taken(Reason.TELEMETRY_BUSY):
            header, records = await asyncio.get_running_loop().run_in_executor(
                self._worker, self._read, link, after, MAX_BATCH_RECORDS
            )
            try:
                yield header, records
            finally:
                with suppress(RuntimeError):  # The worker has gone, as rt-control is ending.
                    self._worker.submit(records.release)

    def _read(self, link: CoreLink, after: int, limit: int) -> tuple[BatchHeader, memoryview]:
        span = link.telemetry.read(after, limit)
        machine, count = link.machine, len(span.records)
        header = BatchHeader(
            magic=telemetry.MAGIC,
            version=telemetry.VERSION,
            header_bytes=size_of(BatchHeader),
            adapter_incarnation=tuple(self._adapter_incarnation.encode()),
            daemon_incarnation=tuple(link.hello.incarnation.encode()),
            machine_sha256=tuple(machine.machine_sha256.encode()),
            deployment_sha256=tuple(machine.deployment_sha256.encode()),
            record_layout_digest=tuple(telemetry.LAYOUT_DIGEST.encode()),
            cycle_period_ns=machine.cycle_ns,
            first_sequence=after + span.dropped + 1 if count else 0,
            last_sequence=after + span.dropped + count,
            dropped=span.dropped,
            axis_count=len(machine.axes),
            record_count=count,
            record_bytes=RECORD_BYTES,
        )
        return header, span.records.reshape(-1).data

    async def _send_gzipped(
        self, response: web.StreamResponse, header: BatchHeader, records: memoryview
    ) -> None:
        loop = asyncio.get_running_loop()
        gzip = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=_GZIP_WBITS)
        await streams.send(response, gzip.compress(bytes(header)))
        for start in range(0, len(records), streams.PIECE_BYTES):
            piece = records[start : start + streams.PIECE_BYTES]
            await streams.send(
                response, await loop.run_in_executor(self._worker, gzip.compress, piece)
            )
        await streams.send(response, await loop.run_in_executor(self._worker, gzip.flush))


async def _send(response: web.StreamResponse, header: BatchHeader, records: memoryview) -> None:
    await streams.send(response, bytes(header))
    await streams.send(response, records)
