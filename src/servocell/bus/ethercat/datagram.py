"""EtherCAT frames, and the registers of a slave's controller that we use."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

ETHERTYPE = 0x88A4
FRAME_HEADER_BYTES = 16  # Ethernet's, then EtherCAT's
HEADER_BYTES = 10
COUNTER_BYTES = 2
MAX_FRAME_BYTES = 1514
INDEX_OFFSET = FRAME_HEADER_BYTES + 1
FIRST_CYCLIC_INDEX = 128  # Lower ones are the mailbox thread's.
AL_STATE_MASK = 0x0F
AL_ERROR = 0x10  # in the status; in the control register it acknowledges the error
FIRST_STATION = 0x1001  # SOEM's address for position 0
# The source is no group address, and leaves clear the bit by which slaves mark a returning frame.
ETHERNET_HEADER = b"\xff" * 6 + b"\x00\x01\x01\x01\x01\x01" + ETHERTYPE.to_bytes(2)

_OF_DATAGRAMS = 0x1000
_MORE_FOLLOW = 0x8000


class Verb(IntEnum):
    APRD = 1
    APWR = 2
    FPRD = 4
    FPWR = 5
    BRD = 7
    LRD = 10
    LWR = 11
    LRW = 12
    FRMW = 14


class Register(IntEnum):
    FEATURES = 0x0008
    STATION = 0x0010
    AL_CONTROL = 0x0120
    AL_STATUS = 0x0130
    WATCHDOG_DIVIDER = 0x0400
    WATCHDOG_TIME = 0x0420
    EEPROM_OWNER = 0x0500
    EEPROM_CONTROL = 0x0502
    EEPROM_DATA = 0x0508
    FMMU = 0x0600
    SYNC_MANAGER = 0x0800
    SYSTEM_TIME = 0x0910
    TIME_DIFFERENCE = 0x092C
    SYNC_UNIT = 0x0980
    SYNC_ACTIVATION = 0x0981
    SYNC_START = 0x0990
    SYNC0_CYCLE = 0x09A0
    SYNC1_CYCLE = 0x09A4


class Datagram(NamedTuple):
    verb: Verb
    address: int  # logical, or else the register << 16 | the slave
    data: bytes

    @property
    def size(self) -> int:
        return HEADER_BYTES + len(self.data) + COUNTER_BYTES


def frame(datagrams: Sequence[Datagram], index: int = 0) -> bytes:
    """Unpadded, as that is the interface's job. A reply is then never shorter."""
    body = b""
    for number, (verb, address, data) in enumerate(datagrams, 1):
        length = len(data) | (_MORE_FOLLOW if number < len(datagrams) else 0)
        body += struct.pack("<BBIHH", verb, index, address, length, 0) + data + bytes(COUNTER_BYTES)
    return ETHERNET_HEADER + struct.pack("<H", _OF_DATAGRAMS | len(body)) + body
