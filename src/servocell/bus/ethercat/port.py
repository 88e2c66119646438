"""Single datagrams to slaves' registers, off the cycle. Waiting for one holds no GIL."""

import itertools
import select
import socket
from contextlib import suppress

from servocell.bus.ethercat.datagram import (
    AL_ERROR,
    AL_STATE_MASK,
    FIRST_CYCLIC_INDEX,
    FRAME_HEADER_BYTES,
    HEADER_BYTES,
    MAX_FRAME_BYTES,
    Datagram,
    Register,
    Verb,
    frame,
)
from servocell.bus.ethercat.slave import AlStatus, BusError

REPLY_TIMEOUT_MS = 50  # Only a lost frame costs this much, and a busy host may need it.

_SOEM_INDICES = 16
_TRIES = 8
_DATA = FRAME_HEADER_BYTES + HEADER_BYTES


class NoAnswer(BusError):
    def __init__(self, position: int, register: int) -> None:
        super().__init__(
            f"slave {position} does not answer (register 0x{register:04X}); "
            "check its power and the cable into it"
        )


class Port:
    """Slaves are addressed by position, so one that has just been switched on is reached too."""

    def __init__(self, raw: socket.socket) -> None:
        self._socket = raw
        self._arrivals = select.poll()
        self._arrivals.register(raw, select.POLLIN)
        self._indices = itertools.cycle(range(_SOEM_INDICES, FIRST_CYCLIC_INDEX))

    def count_slaves(self) -> int:
        return self.transfer(Datagram(Verb.BRD, Register.AL_STATUS << 16, bytes(2)))[1]

    def read(self, position: int, register: int, size: int) -> bytes:
        return self._reach(Verb.APRD, position, register, bytes(size))

    def read_number(self, position: int, register: int, size: int) -> int:
        return int.from_bytes(self.read(position, register, size), "little")

    def write(self, position: int, register: int, data: bytes) -> None:
        self._reach(Verb.APWR, position, register, data)

    def write_number(self, position: int, register: int, size: int, value: int) -> None:
        self.write(position, register, value.to_bytes(size, "little"))

    def status(self, position: int) -> AlStatus:
        data = self.read(position, Register.AL_STATUS, 6)
        code = int.from_bytes(data[4:], "little")
        return AlStatus(data[0] & AL_STATE_MASK, bool(data[0] & AL_ERROR), code)

    def request(self, position: int, state: int, acknowledge: bool = False) -> None:
        self.write_number(position, Register.AL_CONTROL, 2, state | AL_ERROR * acknowledge)

    def transfer(self, datagram: Datagram) -> tuple[bytes, int]:
        """The data and the working counter, which is 0 if the frame never came back."""
        end = _DATA + len(datagram.data)
        sent = frame([datagram], next(self._indices))
        heading = slice(FRAME_HEADER_BYTES - 2, FRAME_HEADER_BYTES + 2)  # length, verb and index
        for _ in range(_TRIES):
            with suppress(OSError):  # A link that is down is one more way to get no answer.
                self._socket.send(sent)
                while self._arrivals.poll(REPLY_TIMEOUT_MS):
                    reply = self._socket.recv(MAX_FRAME_BYTES, socket.MSG_DONTWAIT)
                    if reply[heading] == sent[heading] and len(reply) >= end + 2:
                        return reply[_DATA:end], int.from_bytes(reply[end : end + 2], "little")
        return datagram.data, 0

    def _reach(self, verb: Verb, position: int, register: int, data: bytes) -> bytes:
        data, count = self.transfer(Datagram(verb, register << 16 | -position & 0xFFFF, data))
        if not count:
            raise NoAnswer(position, register)
        return data
