"""Derives the published documents from the declarations that the server runs on.

After changing an operation, a wire type or a reason: `python -m servocell.control.reference`.
"""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from servocell.contract import wire
from servocell.contract.published import CONTRACT_FILE, OPENAPI_FILE
from servocell.contract.reasons import Reason
from servocell.control.operations import CONTROL, EXT_CONTROL, OPERATIONS, Operation, Route
from servocell.control.replies import REFUSAL_STATUS

Json = dict[str, Any]

REASONS_PAGE = Path(__file__).parents[3] / "docs" / "reasons.md"


def _span(first: Reason, last: Reason) -> list[Reason]:
    catalogue = list(Reason)
    return catalogue[catalogue.index(first) : catalogue.index(last) + 1]


UNREACHABLE = {
    "One loop publishes every jog input, so none has to wait.": [Reason.JOG_PUBLISHER_BUSY],
    "It takes 2⁶³ grants.": [Reason.APPLICATION_GENERATION_EXHAUSTED],
    "The compiler refuses such a machine.": [Reason.INVALID_DENSE_AXIS_MAP],
    "Only a client raises it; the server sends an `events_dropped` event.": [
        Reason.EVENT_CURSOR_LOST
    ],
    "Socket ownership rests on a file lock alone, and is only ever of Unix sockets.": _span(
        Reason.BOUND_PATH_IS_NOT_A_SOCKET, Reason.UNSUPPORTED_SOCKET_OWNERSHIP_TRANSPORT
    ),
}

_STRING = {"type": "string"}
_COUNT = {"type": "integer", "format": "uint64", "minimum": 0}
_BYTES = {"type": "string", "format": "binary"}
_TAKES: dict[str, Json] = {
    "": {},
    "cursor": {"parameters": [{"name": "after", "in": "query", "schema": _COUNT}]},
    "digest": {
        "parameters": [{"name": "sha256", "in": "path", "required": True, "schema": _STRING}]
    },
    "name": {"parameters": [{"name": "name", "in": "path", "required": True, "schema": _STRING}]},
    "program": {
        "parameters": [
            {"name": wire.SESSION_HEADER, "in": "header", "required": True, "schema": _STRING},
            {"name": wire.GENERATION_HEADER, "in": "header", "required": True, "schema": _COUNT},
        ],
        "requestBody": {
            "required": True,
            "content": {"application/octet-stream": {"schema": _BYTES}},
        },
    },
}


def documents() -> dict[Path, bytes]:
    return {
        CONTRACT_FILE: _json(_contract()),
        OPENAPI_FILE: _json(_openapi()),
        REASONS_PAGE: _reasons_page().encode(),
    }


def _contract() -> Json:
    """Clients pin its digest, so it holds no prose and none of our additions."""
    documented = [operation for operation in OPERATIONS if not operation.extension]
    return {
        "contract_version": wire.CONTRACT_VERSION,
        "capabilities": [operation.capability for operation in documented],
        "required_fields": {op.name: _required(op) for op in documented if op.command},
        "reasons": list(Reason),
        "types": _without_prose(_schemas(documented, "#/types/{name}")),
    }


def _openapi() -> Json:
    paths: Json = {}
    schemas = _schemas(OPERATIONS, "#/components/schemas/{name}", wire.ExtRequest)
    for address, name, request in (
        (CONTROL, "control", wire.Request),
        (EXT_CONTROL, "ext_control", wire.ExtRequest),
    ):
        commands = [op for op in OPERATIONS if op.command and op.transport == address]
        schemas |= {op.name: _command(op, request) for op in commands}
        body = {
            "oneOf": [_ref(op.name) for op in commands],
            "discriminator": {"propertyName": "operation"},
        }
        paths[address.split()[1]] = {
            "post": {
                "operationId": name,
                "summary": "One command, chosen by `operation`.",
                "requestBody": {
                    "required": True,
                    "content": {"application/json": {"schema": body}},
                },
                "responses": _responses("application/json", _reply(op.data for op in commands)),
            }
        }
    for operation in OPERATIONS:
        for address, route in operation.routes.items():
            method, path = address.split()
            paths[path] = {method.lower(): _route(operation, path, route)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "servocell rt-control", "version": version("servocell")},
        "servers": [{"url": "http://localhost", "description": "on the cell's Unix socket"}],
        "paths": paths,
        "components": {"schemas": schemas, "responses": {"Refusal": _refusal()}},
    }


def _schemas(operations: Iterable[Operation], template: str, *more: type) -> Json:
    results = [operation.data for operation in operations if operation.data]
    refusals = wire.ProgramLimitData, wire.CapabilityInfo
    types = [wire.Request, wire.Response, *results, *refusals, *more]
    return msgspec.json.schema_components(types, ref_template=template)[1]


def _required(operation: Operation) -> list[str]:
    fence = wire.Fence.__struct_fields__ if operation.fenced else ()
    return ["schema", "operation", *fence, *operation.needs]


def _command(operation: Operation, request: type) -> Json:
    fixed = {"schema": {"const": wire.REQUEST_SCHEMA}, "operation": {"const": operation.name}}
    returns = f" `data` is a {operation.data.__name__}." if operation.data else ""
    return {
        "description": operation.summary + returns,
        "allOf": [_ref(request.__name__), {"properties": fixed, "required": _required(operation)}],
    }


def _route(operation: Operation, path: str, route: Route) -> Json:
    schema = _BYTES
    if route.media_type == "application/json":
        schema = _reply([operation.data]) if operation.data else {"type": "object"}
    return {
        "operationId": operation.name + ("_stream" if path.endswith("/stream") else ""),
        "summary": operation.summary,
        **_TAKES[route.takes],
        "responses": _responses(route.media_type, schema),
    }


def _reply(results: Iterable[type | None]) -> Json:
    data = [_ref(name) for name in dict.fromkeys(kind.__name__ for kind in results if kind)]
    if not data:
        return _ref("Response")
    return {"allOf": [_ref("Response"), {"properties": {"data": {"anyOf": data}}}]}


def _responses(media_type: str, schema: Json) -> Json:
    return {
        "200": {"description": "Accepted.", "content": {media_type: {"schema": schema}}},
        "4XX": {"$ref": "#/components/responses/Refusal"},
    }


def _refusal() -> Json:
    explanation = {"description": "Why, and what to do. Percent-encoded.", "schema": _STRING}
    return {
        "description": f"Refused, and `error` starts with the reason. {_statuses()}",
        "headers": {wire.EXPLANATION_HEADER: explanation},
        "content": {"application/json": {"schema": _ref("Response")}},
    }


def _statuses() -> str:
    others = " and ".join(f"{int(status)} for `{why}`" for why, status in REFUSAL_STATUS.items())
    return f"The HTTP status is 409, except {others}."


def _reasons_page() -> str:
    unreachable = {reason for reasons in UNREACHABLE.values() for reason in reasons}
    lines = [
        "# Reasons",
        "",
        "<!-- Generated by `python -m servocell.control.reference`. -->",
        "",
        "A refusal's `error` starts with one of these labels, or is a free-form diagnostic.",
        _statuses(),
        f"The `{wire.EXPLANATION_HEADER}` header names the axis and the gate.",
        "Some labels are not refusals: they appear in Status, end rt-control as it starts, explain",
        "a failed TLS handshake in its log, or stand for a WebSocket close code.",
        "",
        "| Reason | Meaning | What to do |",
        "|---|---|---|",
        *(f"| `{r}` | {r.meaning} | {r.remedy} |" for r in Reason if r not in unreachable),
        "",
        "## Labels that cannot occur",
        "",
        "| Reasons | Why not |",
        "|---|---|",
        *(f"| `{'`, `'.join(reasons)}` | {why} |" for why, reasons in UNREACHABLE.items()),
    ]
    return "\n".join(lines) + "\n"


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _without_prose(schemas: Json) -> Json:
    return {
        name: {key: value for key, value in schema.items() if key not in ("title", "description")}
        for name, schema in schemas.items()
    }


def _json(document: Json) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


if __name__ == "__main__":
    for file, content in documents().items():
        file.write_bytes(content)
