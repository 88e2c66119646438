"""The numbers of a slave controller (ETG.1000.4 and .6). The master has its own, on purpose."""

from enum import IntEnum

RAM = 0x1000  # the registers end and the process memory starts
MEMORY_BYTES = 0x2000
EEPROM_BYTES = 2048
FMMUS = 8
FMMU_BYTES = 16
SYNC_MANAGERS = 16
SYNC_MANAGER_BYTES = 8

# Where our slaves want their buffers.
MAILBOX_BYTES = 128
PROCESS_BYTES = 1024
REQUEST_BUFFER = 0x1000
REPLY_BUFFER = 0x1080
OUTPUT_BUFFER = 0x1100
INPUT_BUFFER = 0x1800

# Addresses are plain numbers, because compiled code cannot index with an enum.
TYPE = 0x0000
FMMU_COUNT = 0x0004
SYNC_MANAGER_COUNT = 0x0005
RAM_KIB = 0x0006
PORTS = 0x0007
FEATURES = 0x0008
STATION = 0x0010
ALIAS = 0x0012
DL_CONTROL = 0x0100
DL_ALIAS_ENABLE = 0x0103
DL_STATUS = 0x0110
AL_CONTROL = 0x0120
AL_STATUS = 0x0130
AL_STATUS_CODE = 0x0134
PDI_CONTROL = 0x0140
EVENT_MASK = 0x0200
ERROR_COUNTERS = 0x0300
MALFORMED_FRAMES = 0x030C
ERROR_COUNTERS_END = 0x030E
WATCHDOG_DIVIDER = 0x0400
WATCHDOG_PDI = 0x0410
WATCHDOG_TIME = 0x0420
WATCHDOG_STATUS = 0x0440
WATCHDOG_TRIPS = 0x0442
EEPROM_OWNER = 0x0500
EEPROM_STATUS = 0x0502
EEPROM_COMMAND = 0x0503
EEPROM_ADDRESS = 0x0504
EEPROM_DATA = 0x0508
FMMU = 0x0600
SYNC_MANAGER = 0x0800
PORT_TIMES = 0x0900
SYSTEM_TIME = 0x0910
RECEIVE_TIME = 0x0918
TIME_OFFSET = 0x0920
TIME_DELAY = 0x0928
TIME_DIFFERENCE = 0x092C
SPEED_START = 0x0930
FILTER_DEPTHS = 0x0934
SYNC_UNIT = 0x0980
SYNC_ACTIVATION = 0x0981
SYNC0_START = 0x0990
SYNC0_CYCLE = 0x09A0
CLOCK_END = 0x0A00

# Start and size of the registers that keep what the master writes, beside the sync managers'.
WRITABLE = (
    (STATION, 2),
    (DL_CONTROL, 4),
    (AL_CONTROL, 2),
    (EVENT_MASK, 2),
    (WATCHDOG_DIVIDER, 2),
    (WATCHDOG_PDI, 2),
    (WATCHDOG_TIME, 2),
    (EEPROM_OWNER, 1),
    (EEPROM_ADDRESS, 12),
    (FMMU, FMMUS * FMMU_BYTES),
    (TIME_OFFSET, 12),
    (SPEED_START, 2),
    (FILTER_DEPTHS, 2),
    (SYNC_UNIT, 2),
    (SYNC0_START, 8),
    (SYNC0_CYCLE, 8),
)


class Link(IntEnum):
    """Parts of DL_STATUS."""

    ALWAYS = 0x5213  # running, with port 0 open and ports 2 and 3 closed
    PORT_1_OPEN = 0x0820
    PORT_1_CLOSED = 0x0400


class EepromCommand(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2
    RELOAD = 4


class Feature(IntEnum):
    CLOCK = 0x000C  # distributed clocks, 64 bits wide
    NO_LRW = 0x0200


class Fmmu(IntEnum):
    """Offsets within one FMMU's registers."""

    LOGICAL = 0
    LENGTH = 4
    FIRST_BIT = 6
    LAST_BIT = 7
    PHYSICAL = 8
    PHYSICAL_BIT = 10
    DIRECTIONS = 11
    ACTIVE = 12


class Sync(IntEnum):
    """Offsets within one sync manager's registers."""

    START = 0
    LENGTH = 2
    CONTROL = 4
    STATUS = 5
    ACTIVATE = 6
    PDI = 7


class SyncBit(IntEnum):
    MAILBOX = 0x02  # in CONTROL
    MASTER_WRITES = 0x04
    KIND = 0x0F
    INTERRUPT = 0x20
    WATCHDOG = 0x40
    FULL = 0x08  # in STATUS


class Switch(IntEnum):
    """Bits of a sync manager's ACTIVATE, which the same bits of its PDI answer."""

    ON = 0x01  # in PDI: the slave holds it off
    REPEAT = 0x02


AL_STATE_MASK = 0x0F
AL_ERROR = 0x10  # in AL_CONTROL: acknowledge it
AL_BOOT = 3


class AlCode(IntEnum):
    NONE = 0x0000
    INVALID_STATE_CHANGE = 0x0011
    UNKNOWN_STATE = 0x0012
    NO_BOOTSTRAP = 0x0013
    INVALID_MAILBOX = 0x0016
    NO_VALID_OUTPUTS = 0x0019
    SYNC_ERROR = 0x001A
    WATCHDOG = 0x001B
    INVALID_OUTPUTS = 0x001D
    INVALID_INPUTS = 0x001E
    SYNC_STOPPED = 0x002C
    NO_SYNC = 0x002D
    INVALID_SYNC_SETUP = 0x0030
    INVALID_SYNC0_CYCLE = 0x0036
