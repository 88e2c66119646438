"""JSON bodies, decoded as strictly as the contract demands."""

import json
import re
from typing import Any, TypeVar

import msgspec

from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import MAX_COMMAND_BYTES

T = TypeVar("T")

SPACE = " \t\r\n"
_MAX_PREFIX_FIELDS = 32  # more than a request has, so the full decoding refuses the rest
_MAX_DETAIL_CHARACTERS = 200
_REQUEST_ID = re.compile("[ -~]{1,64}")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_KEY = re.compile(rf'[{SPACE}]*("(?:[^"\\]|\\.)*")[{SPACE}]*:[{SPACE}]*')
_VALUE_END = re.compile(rf"[{SPACE}]*([,}}])")


def decode_strict(body: bytes, type: type[T]) -> T:
    """One JSON object with no unknown or repeated key and nothing after it, or a Refusal.

    msgspec lets a repeated key pass, so the standard library's parser reads the body first.
    """
    text, start = _object_text(body)
    try:
        fields, end = _PARSER.raw_decode(text, start)
        if text[end:].strip(SPACE):
            raise Refusal(Reason.TRAILING_REQUEST_DATA)
        _check_texts(fields)
        return msgspec.json.decode(body, type=type)
    except (ValueError, RecursionError) as error:
        raise malformed(str(error)) from None


def envelope_prefix(first_bytes: bytes) -> dict[str, Any]:
    """The top-level fields that are complete before `points` and within the first 16384 bytes.

    Values are of any JSON type. Raises Refusal for a body that is no object, or repeats a key.
    """
    return scan_envelope(first_bytes)[0]


def scan_envelope(first_bytes: bytes) -> tuple[dict[str, Any], int | None]:
    """The envelope's prefix, and the offset of the value of `points` if it got that far."""
    text, at = _object_text(first_bytes[:MAX_COMMAND_BYTES])
    fields: dict[str, Any] = {}
    while len(fields) < _MAX_PREFIX_FIELDS and (key := _KEY.match(text, at + 1)):
        try:
            name = _PARSER.decode(key[1])
            if name in fields:
                raise _repeated(name)
            if name == "points":
                return fields, len(text[: key.end()].encode(errors="surrogateescape"))
            value, at = _PARSER.raw_decode(text, key.end())
        except (ValueError, RecursionError):
            break  # cut off or malformed; the full decoding tells which
        if not (end := _VALUE_END.match(text, at)):
            break  # a number may go on in the bytes that follow
        fields[name], at = value, end.start(1)
        if end[1] == "}":
            break
    return fields, None


def malformed(detail: str) -> Refusal:
    detail = detail[:_MAX_DETAIL_CHARACTERS]
    explanation = f"The body is not a valid request: {detail}."
    return Refusal(f"{Reason.INVALID_REQUEST_ENVELOPE}: {detail}", explanation)


def _object_text(body: bytes) -> tuple[str, int]:
    """The text, with bytes that are not UTF-8 as half characters, and where its object starts."""
    text = body.decode(errors="surrogateescape")
    content = text.lstrip(SPACE)
    if not content.startswith("{"):
        raise Refusal(Reason.INVALID_REQUEST_ENVELOPE)
    return text, len(text) - len(content)


def _check_texts(fields: dict[str, Any]) -> None:
    """Two fields have reasons of their own."""
    if "request_id" in fields:
        request_id = fields["request_id"]
        if not (isinstance(request_id, str) and _REQUEST_ID.fullmatch(request_id)):
            raise Refusal(Reason.INVALID_REQUEST_ID)
    if isinstance(label := fields.get("label"), str) and _HALF_CHARACTER.search(label):
        raise Refusal(Reason.TELEMETRY_LABEL_INVALID)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        # A dict keeps first occurrences in order, so the two lists part at the first repeat.
        kept = [*fields, None]
        raise _repeated(next(a for (a, _), b in zip(pairs, kept, strict=False) if a != b))
    return fields


def _repeated(name: str) -> Refusal:
    return Refusal(Reason.DUPLICATE_REQUEST_FIELD, f"The key {name!a:.80} appears twice.")


_PARSER = json.JSONDecoder(object_pairs_hook=_unique)
