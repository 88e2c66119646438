"""A slave's EEPROM (SII): its identity, its sync managers and its default PDOs."""

import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from servocell.bus.ethercat.datagram import Register
from servocell.bus.ethercat.port import Port
from servocell.bus.ethercat.slave import BusError, Identity

OUTPUTS, INPUTS = 3, 4  # kinds of sync manager

_IDENTITY, _PROTOCOLS, _CATEGORIES = 0x08, 0x1C, 0x40
_GENERAL, _SYNC_MANAGERS, _TX_PDOS, _RX_PDOS, _END = 30, 41, 50, 51, 0xFFFF
_MAX_CATEGORIES = 64
_COE = 0x04
_NO_LRW = 0x02
_READ, _BUSY, _FAILED = 0x0100, 0x8000, 0x2000
_TAKE, _MASTER, _SLAVE = 2, 0, 1
_TIMEOUT_S = 0.5


class Unreadable(BusError):
    def __init__(self, position: int) -> None:
        super().__init__(f"the EEPROM of slave {position} cannot be read; switch it off and on")


class SyncManager(NamedTuple):
    start: int
    size: int
    control: int
    kind: int


class Sii(NamedTuple):
    has_coe: bool = False
    refuses_lrw: bool = False
    sync_managers: tuple[SyncManager, ...] = ()

    def default_bytes(self, kind: int) -> int | None:
        return sum(each.size for each in self.sync_managers if each.kind == kind) or None


class Eeprom:
    def __init__(self, port: Port, position: int) -> None:
        self._port, self._position = port, position

    def identity(self) -> Identity | None:
        try:
            with self._borrowed():
                found = Identity(*struct.unpack("<3I", self._read(_IDENTITY, 6)))
        except Unreadable:
            return None
        return None if found[:2] in ((0, 0), (0xFFFFFFFF, 0xFFFFFFFF)) else found

    def sii(self) -> Sii:
        with self._borrowed():
            has_coe = bool(self._read(_PROTOCOLS, 1)[0] & _COE)
            general, managers = self._categories(_GENERAL, _SYNC_MANAGERS)
        return Sii(
            has_coe,
            len(general) > 11 and bool(general[11] & _NO_LRW),
            tuple(
                SyncManager(*struct.unpack_from("<HHBxxB", managers, at))
                for at in range(0, len(managers) - 7, 8)
            ),
        )

    def pdo_bits(self, sync: int) -> int:
        """What the default PDOs put in a sync manager. Without CoE there are no others."""
        with self._borrowed():
            data = b"".join(self._categories(_TX_PDOS, _RX_PDOS))
        bits = at = 0
        while at + 8 <= len(data):
            end = at + 8 + 8 * data[at + 2]
            if data[at + 3] == sync:
                bits += sum(data[at + 13 : end : 8])
            at = end
        return bits

    def _categories(self, *kinds: int) -> list[bytes]:
        found, word = dict.fromkeys(kinds, b""), _CATEGORIES
        for _ in range(_MAX_CATEGORIES):
            kind, words = struct.unpack("<HH", self._read(word, 2))
            if kind == _END or word + words > 0xFFFF:
                break
            if kind in found:
                found[kind] += self._read(word + 2, words)
            word += 2 + words
        return list(found.values())

    def _read(self, word: int, words: int) -> bytes:
        port, position, data = self._port, self._position, b""
        for at in range(word, word + words, 2):
            deadline = time.monotonic() + _TIMEOUT_S
            status = _FAILED
            while status & (_BUSY | _FAILED):
                if time.monotonic() > deadline:
                    raise Unreadable(position)
                if not status & _BUSY:
                    port.write(position, Register.EEPROM_CONTROL, struct.pack("<HI", _READ, at))
                status = port.read_number(position, Register.EEPROM_CONTROL, 2)
            data += port.read(position, Register.EEPROM_DATA, 4)
        return data[: 2 * words]

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        """Some slaves read their own EEPROM when they change state, so they get it back."""
        for owner in _TAKE, _MASTER:
            self._port.write_number(self._position, Register.EEPROM_OWNER, 1, owner)
        try:
            yield
        finally:
            self._port.write_number(self._position, Register.EEPROM_OWNER, 1, _SLAVE)
