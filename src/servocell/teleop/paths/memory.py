"""A path through shared memory, for a sender on the cell's own host. Linux only.

Each side writes datagrams into a ring of its own, and rings a bell with the slot's number. The
reader copies before it authenticates, so a torn or overwritten slot is only a lost datagram.
"""

import fcntl
import mmap
import os
import socket
import struct
from contextlib import ExitStack, suppress

from servocell.teleop.paths import MAX_DATAGRAM_BYTES, MEMORY_SCHEME, Slot

RING_SLOTS = 64

_SIZE = struct.Struct("<Q")
_SLOT_BYTES = _SIZE.size + MAX_DATAGRAM_BYTES
_RING_BYTES = RING_SLOTS * _SLOT_BYTES
MEMORY_BYTES = 2 * _RING_BYTES


class MemoryPath:
    """It carries nothing until it is attached, and nothing once the other side has gone."""

    def __init__(self, door: str) -> None:
        self.name = MEMORY_SCHEME + door
        self.peer: socket.socket | None = None  # the bell
        self.hung_up = False
        self._door = door
        self._sent = 0
        self._offered: tuple[int, int] | None = None

    @classmethod
    def to(cls, address: str) -> "MemoryPath":
        """The sender's side. Its first datagram goes to the cell's door, with the memory."""
        path = cls(address.removeprefix(MEMORY_SCHEME))
        memory = os.memfd_create("servocell-teleop", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(memory, MEMORY_BYTES)
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        ours, theirs = socket.socketpair()
        with ours:
            path.attach(memory, ours.fileno(), sender=True)
        path._offered = memory, theirs.detach()
        return path

    def attach(self, memory: int, bell: int, sender: bool = False) -> None:
        """The caller keeps its descriptors. Raises OSError or ValueError for unfit ones."""
        # If the other side could shrink it, our next access would be SIGBUS.
        if not fcntl.fcntl(memory, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK:
            raise ValueError("the memory is not sealed against shrinking")
        mapped = memoryview(mmap.mmap(memory, MEMORY_BYTES))
        with ExitStack() as undo:
            undo.callback(os.close, copy := os.dup(bell))
            self.peer = socket.socket(fileno=copy)
            undo.pop_all()
        self.peer.setblocking(False)
        self.hung_up = False
        commands, observations = mapped[:_RING_BYTES], mapped[_RING_BYTES:]
        self._out, self._in = (commands, observations) if sender else (observations, commands)

    def fileno(self) -> int:
        return self.peer.fileno() if self.peer else -1

    def poll(self, slot: Slot) -> bool:
        if not self.peer:
            return False
        try:
            rung = self.peer.recv(1, socket.MSG_DONTWAIT)  # The other side shares our flags.
        except BlockingIOError:
            return False
        except OSError:
            rung = b""
        if not rung:
            self.hung_up = True
            return False
        start = rung[0] % RING_SLOTS * _SLOT_BYTES + _SIZE.size
        size = min(_SIZE.unpack_from(self._in, start - _SIZE.size)[0], MAX_DATAGRAM_BYTES)
        slot.buffer[:size] = self._in[start : start + size]
        return slot.fill(size, self.peer)

    def send(self, datagram: memoryview) -> None:
        assert self.peer
        if self._offered:
            self._knock(datagram, self._offered)
            return
        place, self._sent = self._sent % RING_SLOTS, self._sent + 1
        start = place * _SLOT_BYTES + _SIZE.size
        _SIZE.pack_into(self._out, start - _SIZE.size, len(datagram))
        self._out[start : start + len(datagram)] = datagram
        with suppress(OSError):
            self.peer.send(bytes([place]), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def close(self) -> None:
        self._withdraw()
        if self.peer:
            self.peer.close()
            self.peer = None
            del self._in, self._out

    def _knock(self, datagram: memoryview, descriptors: tuple[int, int]) -> None:
        kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
        with suppress(OSError), socket.socket(socket.AF_UNIX, kind) as visitor:
            visitor.connect(self._door)
            socket.send_fds(visitor, [datagram], descriptors)
            self._withdraw()

    def _withdraw(self) -> None:
        for descriptor in self._offered or ():
            os.close(descriptor)
        self._offered = None
