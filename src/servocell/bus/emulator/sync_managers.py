"""Sync managers: the gates on a slave's mailboxes and process data."""

from servocell.bus.emulator import registers
from servocell.bus.emulator.registers import (
    OUTPUT_BUFFER,
    PROCESS_BYTES,
    SYNC_MANAGER_BYTES,
    SYNC_MANAGERS,
    Switch,
    Sync,
    SyncBit,
)
from servocell.bus.emulator.slave import Slave
from servocell.contract.layout import Array
from servocell.cycle.image import read
from servocell.cycle.jit import compiled

REQUESTS = 0
REPLIES = 1


@compiled
def register(number: int, offset: int) -> int:
    return registers.SYNC_MANAGER + SYNC_MANAGER_BYTES * number + offset


@compiled
def has(slave: Slave, number: int, offset: int, bit: int) -> bool:
    return slave.memory[register(number, offset)] & bit != 0


@compiled
def mark(slave: Slave, number: int, offset: int, bit: int, on: bool) -> None:
    at = register(number, offset)
    slave.memory[at] = slave.memory[at] & (0xFF - bit) | bit * on


@compiled
def is_full(slave: Slave, number: int) -> bool:
    return has(slave, number, Sync.STATUS, SyncBit.FULL)


@compiled
def set_full(slave: Slave, number: int, full: bool) -> None:
    mark(slave, number, Sync.STATUS, SyncBit.FULL, full)


@compiled
def is_set_up(slave: Slave, number: int, start: int, size: int, kind: int) -> bool:
    """Whether the master has given it just this buffer. For no data, it must be off or empty."""
    on = has(slave, number, Sync.ACTIVATE, Switch.ON)
    length = read(slave.memory, register(number, Sync.LENGTH), 2)
    if size == 0:
        return not on or length == 0
    return (
        on
        and length == size
        and read(slave.memory, register(number, Sync.START), 2) == start
        and slave.memory[register(number, Sync.CONTROL)] & SyncBit.KIND == kind
    )


@compiled
def admit(slave: Slave, address: int, size: int, writing: bool) -> bool:
    """Whether the master may have this part of the process memory just now."""
    for number in range(SYNC_MANAGERS):
        start, end = _buffer(slave, number)
        if max(start, address) < min(end, address + size):
            if has(slave, number, Sync.CONTROL, SyncBit.MASTER_WRITES) != writing:
                return False
            held_off = has(slave, number, Sync.PDI, Switch.ON)
            if has(slave, number, Sync.CONTROL, SyncBit.MAILBOX):
                if held_off or is_full(slave, number) == writing:
                    return False
            elif held_off and not slave.counts_outside_op:
                return False
    return True


@compiled
def complete(slave: Slave, address: int, size: int, writing: bool) -> None:
    """A buffer changes hands when an access reaches its last byte."""
    for number in range(SYNC_MANAGERS):
        start, end = _buffer(slave, number)
        if start == end or not address < end <= address + size:
            continue
        if has(slave, number, Sync.CONTROL, SyncBit.MAILBOX):
            set_full(slave, number, writing)
        elif writing and number == slave.output_sync:
            move(slave.outputs, 0, slave.memory, OUTPUT_BUFFER, min(end - start, PROCESS_BYTES))
            slave.outputs_ns = slave.clock.now_ns
            slave.has_outputs = True
            slave.new_outputs += 1


@compiled
def move(target: Array[int], to: int, source: Array[int], start: int, size: int) -> None:
    for byte in range(size):
        target[to + byte] = source[start + byte]


@compiled
def _buffer(slave: Slave, number: int) -> tuple[int, int]:
    if not has(slave, number, Sync.ACTIVATE, Switch.ON):
        return 0, 0
    start = read(slave.memory, register(number, Sync.START), 2)
    return start, start + read(slave.memory, register(number, Sync.LENGTH), 2)
