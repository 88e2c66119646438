"""An operation's outcome or refusal, as the bytes of its reply."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec
from aiohttp import web

from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    EXPLANATION_HEADER,
    RESPONSE_SCHEMA,
    CommandResult,
    Response,
    encode_explanation,
)

REFUSAL_STATUS: dict[Reason | None, HTTPStatus] = {
    Reason.BODY_TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    Reason.RESOURCE_UNKNOWN: HTTPStatus.NOT_FOUND,
}
_JSON = {"Content-Type": "application/json"}


class Outcome(NamedTuple):
    data: object = None
    sequence: int = 0
    handle: int = 0
    native_result: CommandResult | None = None


class Reply(NamedTuple):
    """Unlike a response, it can be sent again."""

    status: HTTPStatus
    headers: dict[str, str]
    body: bytes

    def response(self) -> web.Response:
        return web.Response(status=self.status, headers=self.headers, body=self.body)


def accepted(operation: str, outcome: Outcome) -> Reply:
    response = Response(
        RESPONSE_SCHEMA,
        operation,
        sequence=outcome.sequence,
        handle=outcome.handle,
        native_result=outcome.native_result,
        data=outcome.data,
    )
    return Reply(HTTPStatus.OK, _JSON, msgspec.json.encode(response) + b"\n")


def refused(operation: str, refusal: Refusal) -> Reply:
    response = Response(
        RESPONSE_SCHEMA,
        operation,
        sequence=refusal.sequence,
        error=refusal.error,
        native_result=refusal.native_result,
        native_jog_result=refusal.native_jog_result,
        data=refusal.data,
    )
    headers = {**_JSON, EXPLANATION_HEADER: encode_explanation(refusal.explanation)}
    if refusal.reason == Reason.TELEMETRY_BUSY:
        headers["Retry-After"] = "1"
    status = REFUSAL_STATUS.get(refusal.reason, HTTPStatus.CONFLICT)
    return Reply(status, headers, msgspec.json.encode(response) + b"\n")
