"""A path over UDP."""

import ctypes
import socket
import struct
from contextlib import suppress
from typing import Any

from servocell.contract.address import join_address, resolve, split_address
from servocell.teleop.paths import Slot

_SO_ATTACH_FILTER = 26
_LOAD_WORD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_UDP_HEADER_BYTES = 8


class UdpPath:
    hung_up = False

    def __init__(self, family: socket.AddressFamily, local: Any, peer: Any) -> None:
        # Not connected: a host with several addresses may answer from any of them.
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        try:
            self._socket.setblocking(False)
            self._socket.bind(local)
        except OSError:
            self._socket.close()
            raise
        self.peer = peer
        self.name = join_address(*(peer or self._socket.getsockname())[:2])

    @classmethod
    def listening(cls, address: str) -> "UdpPath":
        return cls(*resolve(*split_address(address), socket.SOCK_DGRAM), None)

    @classmethod
    def to(cls, address: str) -> "UdpPath":
        """HOST:PORT, or HOST:PORT@LOCAL to send from one of this machine's addresses."""
        remote, _, local = address.partition("@")
        family, peer = resolve(*split_address(remote), socket.SOCK_DGRAM)
        return cls(family, (local.strip("[]"), 0), peer)

    def fileno(self) -> int:
        return self._socket.fileno()

    def poll(self, slot: Slot) -> bool:
        try:
            return slot.fill(*self._socket.recvfrom_into(slot.buffer))
        except OSError:  # Besides an empty queue, Windows reports here that a peer was away.
            return False

    def send(self, datagram: memoryview) -> None:
        with suppress(OSError):  # A link that is down or full loses it.
            self._socket.sendto(datagram, self.peer)

    def close(self) -> None:
        self._socket.close()

    def accept_only(self, prefix: bytes) -> None:
        """Have Linux drop what starts otherwise, before it can crowd out a command."""
        steps: list[tuple[int, int, int, int]] = []
        for place, (word,) in enumerate(struct.iter_unpack(">I", prefix)):
            steps += [
                (_LOAD_WORD, 0, 0, _UDP_HEADER_BYTES + 4 * place),
                (_JUMP_IF_EQUAL, 1, 0, word),
                (_RETURN, 0, 0, 0),
            ]
        steps.append((_RETURN, 0, 0, 0xFFFF))
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
