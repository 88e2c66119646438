"""A slave's SDO server (ETG.1000.6): one mailbox message in, at most one out."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from servocell.bus.emulator.registers import MAILBOX_BYTES
from servocell.bus.mailbox import SdoAbort
from servocell.bus.objects import Abort

MAX_DOWNLOAD_BYTES = 4096

_HEADER = struct.Struct("<HHBB")  # length, station, channel, then type | counter << 4
_SDO = struct.Struct("<BHB")  # command, index, subindex
_ERROR, _COE = 0, 3
_REQUEST, _RESPONSE = 2, 3
_SHORTEST = 10  # the CoE header and one SDO
_FIRST_ROOM = MAILBOX_BYTES - _HEADER.size - _SHORTEST
_SEGMENT_ROOM = _FIRST_ROOM + 7

# Bits of the command.
_SIZED = _LAST = 0x01
_EXPEDITED = 0x02
_COMPLETE = _TOGGLE = 0x10


class _Asked(IntEnum):
    DOWNLOAD_SEGMENT = 0x00
    DOWNLOAD = 0x20
    UPLOAD = 0x40
    UPLOAD_SEGMENT = 0x60
    ABORT = 0x80


class _Answer(IntEnum):
    UPLOAD_SEGMENT = 0x00
    DOWNLOAD_SEGMENT = 0x20
    UPLOAD = 0x40
    DOWNLOAD = 0x60


class MailboxError(IntEnum):
    UNSUPPORTED_PROTOCOL = 2
    UNSUPPORTED_SERVICE = 4
    TOO_SHORT = 6
    INVALID_SIZE = 8


class Objects(Protocol):
    def upload(self, index: int, subindex: int, complete: bool) -> bytes: ...

    def download(self, index: int, subindex: int, data: bytes, complete: bool) -> None: ...


@dataclass
class _Transfer:
    """One that takes more than a single message."""

    segments: _Asked
    index: int
    subindex: int
    data: bytes  # still to be sent, or received so far
    complete: bool = False
    size: int = 0
    toggle: int = 0


class SdoServer:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._counter = 0
        self._transfer: _Transfer | None = None

    def answer(self, message: bytes) -> bytes | None:
        length, _, _, kind = _HEADER.unpack_from(message)
        counter = kind >> 4 & 7
        if counter and counter == self._counter:
            return None  # The master sent it again, having missed the frame that took it.
        self._counter = counter
        body = message[_HEADER.size :][:length]
        if len(body) < length:
            return _error(MailboxError.INVALID_SIZE)
        if kind & 0x0F != _COE:
            return _error(MailboxError.UNSUPPORTED_PROTOCOL)
        if length >= 2 and body[1] >> 4 != _REQUEST:
            return _error(MailboxError.UNSUPPORTED_SERVICE)
        if length < _SHORTEST:
            return _error(MailboxError.TOO_SHORT)

        command, index, subindex = _SDO.unpack_from(body, 2)
        transfer, self._transfer = self._transfer, None
        try:
            match command & 0xE0:
                case _Asked.UPLOAD:
                    return self._upload(command, index, subindex)
                case _Asked.DOWNLOAD:
                    return self._download(command, index, subindex, body[6:])
                case _Asked.ABORT:
                    return None
                case asked if transfer and asked == transfer.segments:
                    index, subindex = transfer.index, transfer.subindex
                    return self._continue(transfer, command, body[3:])
            raise SdoAbort(Abort.BAD_COMMAND, index, subindex)
        except SdoAbort as abort:
            sdo = _SDO.pack(_Asked.ABORT, index, subindex) + struct.pack("<I", abort.code)
            return _coe(sdo, _REQUEST)

    def _upload(self, command: int, index: int, subindex: int) -> bytes:
        data = self._objects.upload(index, subindex, bool(command & _COMPLETE))
        reply = _Answer.UPLOAD | _SIZED | command & _COMPLETE
        if 0 < len(data) <= 4:
            return _coe(_SDO.pack(reply | _EXPEDITED | 4 - len(data) << 2, index, subindex) + data)
        if rest := data[_FIRST_ROOM:]:
            self._transfer = _Transfer(_Asked.UPLOAD_SEGMENT, index, subindex, rest)
        size = struct.pack("<I", len(data))
        return _coe(_SDO.pack(reply, index, subindex) + size + data[:_FIRST_ROOM])

    def _download(self, command: int, index: int, subindex: int, payload: bytes) -> bytes:
        complete = bool(command & _COMPLETE)
        if command & _EXPEDITED:
            size, data = 4 - (command >> 2 & 3), payload
        else:
            size, data = int.from_bytes(payload[:4], "little"), payload[4:]
        if size > MAX_DOWNLOAD_BYTES:
            raise SdoAbort(Abort.OUT_OF_MEMORY, index, subindex)
        if len(data) < size:
            segments = _Asked.DOWNLOAD_SEGMENT
            self._transfer = _Transfer(segments, index, subindex, data, complete, size)
        else:
            self._objects.download(index, subindex, data[:size], complete)
        return _coe(_SDO.pack(_Answer.DOWNLOAD | command & _COMPLETE, index, subindex))

    def _continue(self, transfer: _Transfer, command: int, payload: bytes) -> bytes:
        index, subindex, toggle = transfer.index, transfer.subindex, transfer.toggle
        if command & _TOGGLE != toggle:
            raise SdoAbort(Abort.TOGGLE, index, subindex)
        transfer.toggle ^= _TOGGLE
        if transfer.segments == _Asked.UPLOAD_SEGMENT:
            segment, transfer.data = transfer.data[:_SEGMENT_ROOM], transfer.data[_SEGMENT_ROOM:]
            self._transfer = transfer if transfer.data else None
            flags = toggle | max(0, 7 - len(segment)) << 1 | (0 if transfer.data else _LAST)
            return _coe(bytes([_Answer.UPLOAD_SEGMENT | flags]) + segment)

        transfer.data += payload[: 7 - (command >> 1 & 7)] if len(payload) == 7 else payload
        missing = transfer.size - len(transfer.data)
        if missing < 0 or (missing and command & _LAST):
            raise SdoAbort(Abort.TOO_LONG if missing < 0 else Abort.TOO_SHORT, index, subindex)
        if command & _LAST:
            self._objects.download(index, subindex, transfer.data, transfer.complete)
        else:
            self._transfer = transfer
        return _coe(bytes([_Answer.DOWNLOAD_SEGMENT | toggle]))


def _coe(sdo: bytes, service: int = _RESPONSE) -> bytes:
    body = (struct.pack("<H", service << 12) + sdo).ljust(_SHORTEST, b"\0")
    return _HEADER.pack(len(body), 0, 0, _COE) + body


def _error(detail: MailboxError) -> bytes:
    return _HEADER.pack(4, 0, 0, _ERROR) + struct.pack("<HH", 1, detail)
