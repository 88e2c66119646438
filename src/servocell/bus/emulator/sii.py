"""The content of a slave's EEPROM, the Slave Information Interface (ETG.2010)."""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from servocell.bus.emulator import registers
from servocell.bus.emulator.registers import SyncBit
from servocell.bus.emulator.slave import Slave
from servocell.config.compiled import EtherCat, PdoMapping


class Category(IntEnum):
    STRINGS = 10
    GENERAL = 30
    FMMU = 40
    SYNC_MANAGERS = 41
    TX_PDOS = 50
    RX_PDOS = 51
    CLOCK = 60
    END = 0xFFFF


class Use(IntEnum):
    """Of a sync manager, here and in object 0x1C00."""

    NONE = 0
    REQUESTS = 1
    REPLIES = 2
    OUTPUTS = 3
    INPUTS = 4


class Buffer(NamedTuple):
    use: Use = Use.NONE
    start: int = 0
    size: int = 0
    control: int = 0


_SPI = 0x0005
_COE = 0x0004
_SDO, _PDO_ASSIGNMENT, _PDO_MAPPING, _COMPLETE_ACCESS = 0x01, 0x04, 0x08, 0x20
_NO_LRW = 0x02
_TWO_MII_PORTS = 0x0011
_FMMU_USES = bytes([1, 2, 3, 0xFF])  # outputs, inputs, mailbox state, none
_FIXED = 0x0010
_UNASSIGNED = 0xFF
_DATA_TYPES = {1: 0x01, 8: 0x05, 16: 0x06, 32: 0x07, 64: 0x1B}
_NAME = 1  # its place among the strings


def buffers(slave: Slave) -> list[Buffer]:
    """By sync manager, with the sizes of the present mapping."""
    wanted = {}
    if slave.has_mailbox:
        size, control = registers.MAILBOX_BYTES, SyncBit.MAILBOX | SyncBit.INTERRUPT
        written = control | SyncBit.MASTER_WRITES
        wanted[0] = Buffer(Use.REQUESTS, registers.REQUEST_BUFFER, size, written)
        wanted[1] = Buffer(Use.REPLIES, registers.REPLY_BUFFER, size, control)
    if slave.output_sync != slave.input_sync:
        watched = SyncBit.MASTER_WRITES | SyncBit.INTERRUPT | SyncBit.WATCHDOG
        outputs = Buffer(Use.OUTPUTS, registers.OUTPUT_BUFFER, slave.output_bytes, watched)
        inputs = Buffer(Use.INPUTS, registers.INPUT_BUFFER, slave.input_bytes, SyncBit.INTERRUPT)
        wanted |= {slave.output_sync: outputs, slave.input_sync: inputs}
    return [wanted.get(number, Buffer()) for number in range(max(wanted, default=-1) + 1)]


def image(
    slave: Slave,
    name: str,
    serial: int,
    ethercat: EtherCat,
    pdos: Iterable[tuple[Category, PdoMapping, int | None]],
) -> bytes:
    """`pdos` come with the sync manager that has them from the factory, if any."""
    setup = struct.pack("<H12x", _SPI)
    words = setup + struct.pack("<H", checksum(setup))
    words += struct.pack(
        "<4I16x", ethercat.vendor_id, ethercat.product_code, ethercat.revision_no, serial
    )
    if slave.has_mailbox:
        size = registers.MAILBOX_BYTES
        words += struct.pack(
            "<5H", registers.REQUEST_BUFFER, size, registers.REPLY_BUFFER, size, _COE
        )
    words = words.ljust(0x7C, b"\0") + struct.pack("<HH", registers.EEPROM_BYTES // 128 - 1, 1)
    for category, data in _categories(slave, name, ethercat, list(pdos)):
        if data:
            padded = data + bytes(len(data) % 2)
            words += struct.pack("<HH", category, len(padded) // 2) + padded
    return (words + struct.pack("<H", Category.END)).ljust(registers.EEPROM_BYTES, b"\xff")


def checksum(data: bytes) -> int:
    """CRC-8 with the polynomial x⁸ + x² + x + 1, starting from 0xFF."""
    crc = 0xFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ (0x07 if crc & 0x80 else 0)) & 0xFF
    return crc


def _categories(
    slave: Slave, name: str, ethercat: EtherCat, pdos: list[tuple[Category, PdoMapping, int | None]]
) -> Iterator[tuple[Category, bytes]]:
    text = name.encode("ascii", "replace")[:255]
    yield Category.STRINGS, bytes([1, len(text)]) + text

    coe = _SDO | _COMPLETE_ACCESS * ethercat.complete_access
    coe |= _PDO_ASSIGNMENT * (not ethercat.fixed_assignment)
    coe |= _PDO_MAPPING * any(not pdo.fixed for _, pdo, _ in pdos)
    details = _NAME, _NAME, coe * slave.has_mailbox, _NO_LRW * slave.no_lrw, _TWO_MII_PORTS
    yield Category.GENERAL, struct.pack("<2xBBxB5xB4xH14x", *details)

    yield Category.FMMU, _FMMU_USES if pdos else b""
    yield (
        Category.SYNC_MANAGERS,
        b"".join(
            struct.pack("<HHBxBB", start, size, control, use != Use.NONE, use)
            for use, start, size, control in buffers(slave)
        ),
    )
    for category in Category.TX_PDOS, Category.RX_PDOS:
        yield category, b"".join(_pdo(pdo, sync) for kind, pdo, sync in pdos if kind == category)
    if ethercat.dc_assign_activate:
        yield Category.CLOCK, struct.pack("<14xHh6x", ethercat.dc_assign_activate, 1)


def _pdo(pdo: PdoMapping, sync: int | None) -> bytes:
    owner = _UNASSIGNED if sync is None else sync
    return struct.pack(
        "<HBB2xH", pdo.index, len(pdo.entries), owner, _FIXED * pdo.fixed
    ) + b"".join(
        struct.pack("<HBxBB2x", each.index, each.subindex, _DATA_TYPES.get(each.bits, 0), each.bits)
        for each in pdo.entries
    )
