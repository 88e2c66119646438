"""A path carries sealed datagrams both ways. It may lose, repeat and reorder, but never waits."""

from typing import Any, Protocol

MAX_DATAGRAM_BYTES = 1200  # With its headers, this fits the smallest packet that IPv6 allows.

DDS_SCHEME = "dds:"
MEMORY_SCHEME = "shm:"


class Slot:
    """One receive buffer."""

    def __init__(self) -> None:
        self.buffer = memoryview(bytearray(MAX_DATAGRAM_BYTES))
        self.clear()

    @property
    def datagram(self) -> memoryview:
        return self.buffer[: self.size]

    def fill(self, size: int, source: object) -> bool:
        self.pending, self.size, self.source = True, size, source
        return True

    def clear(self) -> None:
        self.pending, self.size, self.source = False, 0, None


class Path(Protocol):
    name: str
    hung_up: bool  # It stays readable, and nothing more will come.
    peer: Any  # where `send` goes: a slot's `source`, or None while that is unknown

    def fileno(self) -> int:
        """Readable when `poll` may find something."""

    def poll(self, slot: Slot) -> bool:
        """Fill the slot, if a datagram is waiting."""

    def send(self, datagram: memoryview) -> None: ...

    def close(self) -> None: ...
