"""From the body of a JSON command to its reply: size, schema, operation and `request_id`."""

from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    MAX_COMMAND_BYTES,
    MAX_TRAJECTORY_BYTES,
    REQUEST_SCHEMA,
    SESSION_HEADER,
    CapabilityState,
    Envelope,
    ExtRequest,
    Fence,
    Request,
)
from servocell.control import streams
from servocell.control.adapter import Adapter
from servocell.control.operations import OPERATIONS, Operation
from servocell.control.replies import Reply, accepted, refused
from servocell.control.uploads.strict import decode_strict, envelope_prefix

_BY_NAME = {(operation.extension, operation.name): operation for operation in OPERATIONS}
_UPLOAD = _BY_NAME[False, "prepare_trajectory"]
_ADMITTED = {"schema": str, "operation": str, "session": str, "generation": int}


async def answer(adapter: Adapter, http: web.BaseRequest, *, extension: bool) -> Reply:
    name = ""
    try:
        check_named_sessions(adapter, http)
        body = streams.Body(http, MAX_TRAJECTORY_BYTES)
        head = await body.head(MAX_COMMAND_BYTES)
        if len(head) > MAX_COMMAND_BYTES:
            prefix = envelope_prefix(head)
            if extension or prefix.get("operation") != _UPLOAD.name:
                raise _too_large()
            name = _UPLOAD.name
            return await _admit_early(adapter, prefix, body)
        request = decode_strict(head, ExtRequest if extension else Request)
        name = request.operation
        _check_schema(request.schema)
        adapter.authority.check_principal(request.session)
        operation = _find(adapter, name, extension)
        if operation is _UPLOAD:
            return await _upload(adapter, request.request_id, body.chunks())
        return await _once(adapter, operation, request, request, request)
    except Refusal as refusal:
        return refused(name, refusal)


def check_named_sessions(adapter: Adapter, http: web.BaseRequest) -> None:
    """On any route, even one that needs no session, another's session is refused."""
    named = *http.headers.getall(SESSION_HEADER, []), *http.query.getall("session", [])
    adapter.authority.check_principal(*named)


async def _admit_early(adapter: Adapter, prefix: dict[str, Any], body: streams.Body) -> Reply:
    """Only the owner gets to send a large body, so the fence is checked before it is read."""
    if any(type(prefix.get(key)) is not kind for key, kind in _ADMITTED.items()):
        raise _too_large()
    _check_schema(prefix["schema"])
    fence = Fence(prefix["session"], prefix["generation"])
    adapter.authority.check(fence)
    chunks = body.chunks(lambda: adapter.authority.check(fence))
    return await _upload(adapter, prefix.get("request_id"), chunks)


async def _upload(adapter: Adapter, request_id: object, chunks: AsyncIterator[bytes]) -> Reply:
    """A retry waits for the first attempt's slot, and then finds its reply."""
    replays = adapter.authority.replays
    async with replays.in_turn(request_id), adapter.uploads.trajectory(chunks) as upload:
        return await _once(adapter, _UPLOAD, upload.request, upload.digest, upload)


async def _once(
    adapter: Adapter, operation: Operation, request: Envelope, payload: object, argument: object
) -> Reply:
    async def act() -> Reply:
        assert operation.command
        try:
            return accepted(operation.name, await operation.command(adapter, argument))
        except Refusal as refusal:
            return refused(operation.name, refusal)

    authority, request_id = adapter.authority, request.request_id
    if not (isinstance(request_id, str) and operation.replayed):
        return await act()
    if authority.owns(request.session):
        return await authority.replays.once(request_id, payload, act)
    if operation.name != "acquire":
        return await act()
    # An acquire is remembered by the session that it makes, and one that makes none is not.
    if authority.current() and request_id not in authority.replays:
        return await act()
    reply = await authority.replays.once(request_id, payload, act)
    if not authority.current():
        authority.replays.forget(request_id)
    return reply


def _find(adapter: Adapter, name: str, extension: bool) -> Operation:
    operation = _BY_NAME.get((extension, name))
    if operation and operation.state == CapabilityState.UNIMPLEMENTED:
        raise Refusal(Reason.CAPABILITY_UNIMPLEMENTED, data=operation.capability)
    if not (operation and operation.command) or (name == "inject" and not adapter.core.simulated):
        raise Refusal(Reason.UNKNOWN_OPERATION)
    return operation


def _check_schema(schema: str) -> None:
    if schema != REQUEST_SCHEMA:
        raise Refusal(Reason.SCHEMA_MISMATCH)


def _too_large() -> Refusal:
    return Refusal(
        Reason.BODY_TOO_LARGE,
        f"only prepare_trajectory may exceed {MAX_COMMAND_BYTES} bytes, and only with "
        f"{', '.join(_ADMITTED)} ahead of points",
    )
