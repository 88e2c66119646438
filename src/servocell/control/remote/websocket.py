"""The server's side of RFC 6455, cut down to whole, small frames.

The contract fixes the order of the checks and each one's close code, and refuses fragments and
padded lengths, which WebSocket libraries accept.
"""

import asyncio
import base64
import hashlib
import re
from enum import IntEnum
from http import HTTPStatus
from typing import Any, cast

from aiohttp import HttpVersion11, WSCloseCode, web

from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire.remote import MAX_WEBSOCKET_PAYLOAD_BYTES

WRITE_TIMEOUT_S = 0.02

CLOSE_CODES: dict[Reason | None, WSCloseCode] = {
    Reason.FRAGMENTATION_REJECTED: WSCloseCode.MESSAGE_TOO_BIG,
    Reason.INVALID_FRAME_FLAGS: WSCloseCode.PROTOCOL_ERROR,
    Reason.NONCANONICAL_LENGTH: WSCloseCode.PROTOCOL_ERROR,
    Reason.PAYLOAD_TOO_LARGE: WSCloseCode.MESSAGE_TOO_BIG,
    Reason.INVALID_OPCODE: WSCloseCode.PROTOCOL_ERROR,
    Reason.CONTROL_PAYLOAD_TOO_LARGE: WSCloseCode.PROTOCOL_ERROR,
    Reason.INVALID_UTF_8: WSCloseCode.INVALID_TEXT,
    Reason.INVALID_CLOSE_PAYLOAD: WSCloseCode.PROTOCOL_ERROR,
    Reason.INVALID_CLOSE_CODE: WSCloseCode.PROTOCOL_ERROR,
    Reason.INVALID_CLOSE_REASON: WSCloseCode.INVALID_TEXT,
}

_KEY = re.compile("[A-Za-z0-9+/]{22}==")  # 16 bytes
_KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_FINAL, _RESERVED, _OPCODE = 0x80, 0x70, 0x0F
_MASKED, _LENGTH = 0x80, 0x7F
_MAX_SHORT = 125
_LONG_FORMS = {126: (2, range(126, 2**16)), 127: (8, range(2**16, 2**63))}
_VALID_CLOSE_CODES = range(1000, 1004), range(1007, 1015), range(3000, 5000)


class Opcode(IntEnum):
    TEXT = 1
    BINARY = 2
    CLOSE = 8
    PING = 9
    PONG = 10


def acceptance(request: web.BaseRequest) -> web.StreamResponse:
    """The reply that would accept this upgrade."""

    def header(name: str) -> str:
        return ",".join(request.headers.getall(name, []))

    key = header("Sec-WebSocket-Key")
    if not (
        "upgrade" in map(str.strip, header("Connection").lower().split(","))
        and header("Upgrade").lower() == "websocket"
        and header("Sec-WebSocket-Version") == "13"
        and _KEY.fullmatch(key)
    ):
        raise Refusal(Reason.INVALID_WEBSOCKET_UPGRADE)
    if request.version != HttpVersion11 or request.body_exists or not request.transport:
        raise Refusal(Reason.HIJACKING_UNAVAILABLE)
    proof = base64.b64encode(hashlib.sha1((key + _KEY_SUFFIX).encode()).digest()).decode()
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Accept": proof}
    return web.StreamResponse(status=HTTPStatus.SWITCHING_PROTOCOLS, headers=headers)


async def read_frame(stream: asyncio.StreamReader) -> tuple[Opcode, bytes]:
    """Raises Refusal, with a reason in CLOSE_CODES, as soon as it has read enough to know."""
    first, second = await stream.readexactly(2)
    if not first & _FINAL or not first & _OPCODE:
        raise Refusal(Reason.FRAGMENTATION_REJECTED)
    if first & _RESERVED or not second & _MASKED:
        raise Refusal(Reason.INVALID_FRAME_FLAGS)
    if (length := second & _LENGTH) in _LONG_FORMS:
        size, canonical = _LONG_FORMS[length]
        if (length := int.from_bytes(await stream.readexactly(size))) not in canonical:
            raise Refusal(Reason.NONCANONICAL_LENGTH)
    if length > MAX_WEBSOCKET_PAYLOAD_BYTES:
        raise Refusal(Reason.PAYLOAD_TOO_LARGE)
    try:
        opcode = Opcode(first & _OPCODE)
    except ValueError:
        raise Refusal(Reason.INVALID_OPCODE) from None
    if opcode >= Opcode.CLOSE and length > _MAX_SHORT:
        raise Refusal(Reason.CONTROL_PAYLOAD_TOO_LARGE)
    masked = await stream.readexactly(4 + length)
    mask = (masked[:4] * (length // 4 + 1))[:length]
    payload = (int.from_bytes(masked[4:]) ^ int.from_bytes(mask)).to_bytes(length)
    if opcode == Opcode.TEXT:
        _check_text(payload, Reason.INVALID_UTF_8)
    elif opcode == Opcode.CLOSE and payload:
        if length == 1:
            raise Refusal(Reason.INVALID_CLOSE_PAYLOAD)
        if not any(int.from_bytes(payload[:2]) in codes for codes in _VALID_CLOSE_CODES):
            raise Refusal(Reason.INVALID_CLOSE_CODE)
        _check_text(payload[2:], Reason.INVALID_CLOSE_REASON)
    return opcode, payload


class WebSocket:
    """Takes a connection over from HTTP. Once it has ended, reading raises EOFError or OSError."""

    def __init__(self, request: web.BaseRequest) -> None:
        assert request.transport
        self._transport = request.transport
        self._request = request
        self._stream = asyncio.StreamReader(MAX_WEBSOCKET_PAYLOAD_BYTES)
        self._stream.set_transport(self._transport)
        request.protocol.set_parser(cast(Any, self))

    @property
    def open(self) -> bool:
        return not self._transport.is_closing()

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._stream.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self._stream.feed_eof()

    async def receive(self) -> tuple[Opcode, bytes]:
        return await read_frame(self._stream)

    def send(self, opcode: Opcode, payload: bytes) -> None:
        size = len(payload)
        length = bytes([size]) if size <= _MAX_SHORT else bytes([126]) + size.to_bytes(2)
        self._transport.write(bytes([_FINAL | opcode]) + length + payload)

    async def flush(self) -> None:
        """Drops a peer that does not read. It always yields, so a flood cannot starve Stop."""
        await asyncio.sleep(0)
        if self._request.protocol.writing_paused:
            try:
                async with asyncio.timeout(WRITE_TIMEOUT_S):
                    await self._request.writer.drain()
            except TimeoutError:
                self._transport.abort()
                self.drop()

    def close(self, code: WSCloseCode) -> None:
        self.send(Opcode.CLOSE, code.to_bytes(2))
        self.drop()

    def drop(self) -> None:
        """Frames that have arrived but not been read are discarded."""
        self._stream.set_exception(ConnectionAbortedError())
        self._transport.close()


def _check_text(data: bytes, invalid: Reason) -> None:
    try:
        data.decode()
    except UnicodeDecodeError:
        raise Refusal(invalid) from None
