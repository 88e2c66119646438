"""Replies made into values or refusals. Nothing here reads or writes."""

from collections.abc import Iterable, Iterator
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec

from servocell.client.errors import Refused, TransportError
from servocell.client.transport import Reply
from servocell.contract.codes import JogReason
from servocell.contract.reasons import Refusal
from servocell.contract.wire import Event, RawResponse, Response
from servocell.contract.wire.ext import EXPLANATION_HEADER

T = TypeVar("T")


def body_of(reply: Reply) -> bytes:
    """The body of an accepted request. A refusal is raised."""
    body = reply.take_body()
    if reply.status == HTTPStatus.OK:
        return body
    response = _decode(msgspec.json.Decoder(RawResponse), body)
    refusal = Refusal(response.error)
    reason = refusal.reason or response.error
    if not refusal.reason and response.native_jog_result:
        reason = JogReason(response.native_jog_result.control_reason).name.lower()
    explanation = unquote(reply.headers.get(EXPLANATION_HEADER.lower().encode(), b""))
    raise Refused(str(reason), explanation or refusal.explanation, response=response)


def response_of(reply: Reply, data: type[T]) -> Response[T]:
    response: Response[T] = _decode(_response_decoder(data), body_of(reply))  # type: ignore[arg-type]
    return response


def data_of(response: Response[T]) -> T:
    if response.data is None:
        raise TransportError(f"The cell's reply to {response.operation} has no data.")
    return response.data


def events_of(chunks: Iterable[bytes]) -> Iterator[Event]:
    """Server-sent events. Each `data` line is one whole Event, which repeats the other fields."""
    decoder = msgspec.json.Decoder(Event)
    unfinished = b""
    for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield _decode(decoder, line.removeprefix(b"data:"))


@cache
def _response_decoder(data: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(Response[data])


def _decode(decoder: msgspec.json.Decoder[T], text: bytes) -> T:
    try:
        return decoder.decode(text)
    except msgspec.DecodeError as error:
        message = f"The reply is not one of rt-control's: {error}. It starts with {text[:60]!r}."
        raise TransportError(message, uncertain=True) from None
