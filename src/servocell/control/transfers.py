"""The routes that read or write more than one JSON object."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

from servocell.contract.published import OPENAPI_FILE
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import GENERATION_HEADER, MAX_PROGRAM_BYTES, SESSION_HEADER, Fence
from servocell.control import streams
from servocell.control.adapter import Adapter
from servocell.control.replies import Outcome

_OPENAPI = OPENAPI_FILE.read_bytes()
_LOOK_FOR_READER_S = 1.0


async def prepare_program(adapter: Adapter, request: web.BaseRequest) -> Outcome:
    body = streams.Body(request, MAX_PROGRAM_BYTES)
    generations = request.headers.getall(GENERATION_HEADER, [])
    generation = streams.decimal(generations, Reason.INVALID_CONTROL_GENERATION)
    fence = Fence(request.headers.get(SESSION_HEADER, ""), generation)
    adapter.authority.check(fence)
    chunks = body.chunks(lambda: adapter.plans.admit_program(fence))
    async with adapter.uploads.program(chunks, adapter.authority.binding.revision) as upload:
        return await adapter.plans.prepare_program(fence, upload)


async def poll_events(adapter: Adapter, request: web.BaseRequest) -> Outcome:
    return Outcome(adapter.events.read(streams.cursor(request, Reason.INVALID_EVENT_CURSOR)))


async def stream_events(adapter: Adapter, request: web.BaseRequest) -> web.StreamResponse:
    log = adapter.events
    batch = log.read(streams.cursor(request, Reason.INVALID_EVENT_CURSOR))
    headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-store"}
    with adapter.event_streams.taken(Reason.BUSY):
        async with streams.streaming(request, headers) as response:
            while request.transport:
                messages = [
                    b"id: %d\nevent: %b\ndata: %b\n\n"
                    % (event.sequence, event.type.encode(), msgspec.json.encode(event))
                    for event in batch.events
                ]
                await streams.send(response, b"".join(messages))
                if batch.next_sequence == log.latest:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LOOK_FOR_READER_S):
                            await log.changed.wait()
                batch = log.read(batch.next_sequence)
    return response


async def resource(adapter: Adapter, request: web.BaseRequest) -> web.StreamResponse:
    digest, robot = request.path.removeprefix("/v1/resources/"), adapter.core.machine.robot
    if not (robot and adapter.resources and digest in adapter.resources):
        raise Refusal(Reason.RESOURCE_UNKNOWN)
    content = adapter.resources[digest]
    headers = {
        "Content-Type": next(r.media_type for r in robot.resources if r.sha256 == digest),
        "Content-Length": str(len(content)),
        "ETag": f'"{digest}"',
        "X-Content-Type-Options": "nosniff",
    }
    async with streams.streaming(request, headers, streams.REPLY_TIMEOUT_S) as response:
        await streams.send(response, content)
    return response


async def openapi(adapter: Adapter, request: web.BaseRequest) -> web.StreamResponse:
    return web.Response(body=_OPENAPI, content_type="application/json")
