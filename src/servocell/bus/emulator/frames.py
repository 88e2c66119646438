"""A frame's way down the chain and back: a function of its bytes and the time, with no I/O."""

from enum import IntEnum

from servocell.bus.emulator import application, controller, registers, sync_managers
from servocell.bus.emulator.registers import Fmmu
from servocell.bus.emulator.slave import HOP_NS, Chain, Slave
from servocell.bus.simulated import SimulatedBus, loses_frame
from servocell.contract.layout import Array
from servocell.cycle.image import read, write
from servocell.cycle.jit import compiled

ETHERTYPE = 0x88A4

_SOURCE_ADDRESS = 6
_RETURNING = 0x02  # A slave sets this bit of the source address.
_ETHERTYPE_AT = 12
_HEADER_AT = 14
_FIRST_DATAGRAM = 16
_OF_DATAGRAMS = 1  # the type in the frame's header

# Within a datagram, which ends in a working counter of two bytes.
_STATION = 2
_OFFSET = 4
_LENGTH = 6
_DATA = 10
_OVERHEAD = 12
_LENGTH_MASK = 0x07FF
_MORE = 0x8000

_READ = 1  # These two are an FMMU's directions, and what a combined command adds to the counter.
_WRITE = 2


class Command(IntEnum):
    """From APRD to LRW, each way of addressing has a read, a write and both, in that order."""

    NOP = 0
    APRD = 1
    APWR = 2
    APRW = 3
    FPRD = 4
    FPWR = 5
    FPRW = 6
    BRD = 7
    BWR = 8
    BRW = 9
    LRD = 10
    LWR = 11
    LRW = 12
    ARMW = 13
    FRMW = 14


@compiled
def answer(chain: Chain, bus: SimulatedBus, size: int, now_ns: int) -> bool:
    """Turn `chain.frame[:size]` into its reply; False if none returns. Size 0 only passes time."""
    chain.now_ns = max(chain.now_ns, now_ns)
    connected = min(chain.connected, chain.count)
    _pass_time(chain, bus, connected)
    frame = chain.frame
    if size < _FIRST_DATAGRAM or connected == 0:
        return False
    if frame[_ETHERTYPE_AT] << 8 | frame[_ETHERTYPE_AT + 1] != ETHERTYPE:
        return False
    sound, cyclic = _survey(frame, size)
    if not sound:
        chain.malformed_frames += 1
        counters = chain.slaves[0].memory
        counters[registers.MALFORMED_FRAMES] = min(0xFF, counters[registers.MALFORMED_FRAMES] + 1)
        return False
    if cyclic and loses_frame(bus):
        return False

    at, more = _FIRST_DATAGRAM, True
    while more:
        word = read(frame, at + _LENGTH, 2)
        _carry(chain, connected, at, word & _LENGTH_MASK)
        at, more = at + _OVERHEAD + (word & _LENGTH_MASK), word & _MORE != 0
    frame[_SOURCE_ADDRESS] |= _RETURNING
    chain.frames += 1
    _pass_time(chain, bus, connected)
    return True


@compiled
def _pass_time(chain: Chain, bus: SimulatedBus, connected: int) -> None:
    for position in range(chain.count):
        slave = chain.slaves[position]
        slave.cut_off = position >= connected
        slave.has_next = position + 1 < connected
        slave.return_ns = 2 * (connected - 1 - position) * HOP_NS
        if application.pass_time(slave, bus, chain.now_ns + position * HOP_NS):
            chain.has_mail = True


@compiled
def _survey(frame: Array[int], size: int) -> tuple[bool, bool]:
    """Whether every datagram lies within the frame, and whether any carries process data."""
    header = read(frame, _HEADER_AT, 2)
    at, cyclic = _FIRST_DATAGRAM, False
    while header >> 12 == _OF_DATAGRAMS and at + _OVERHEAD <= size:
        cyclic |= Command.LRD <= frame[at] <= Command.LRW
        word = read(frame, at + _LENGTH, 2)
        at += _OVERHEAD + (word & _LENGTH_MASK)
        if not word & _MORE:
            return at <= size, cyclic
    return False, False


@compiled
def _carry(chain: Chain, connected: int, at: int, size: int) -> None:
    """Take one datagram past every slave."""
    frame = chain.frame
    command, data = frame[at] + 0, at + _DATA
    if not Command.APRD <= command <= Command.FRMW:
        return
    directions = (command - 1) % 3 + 1
    logical = Command.LRD <= command <= Command.LRW
    broadcast = Command.BRD <= command <= Command.BRW
    by_position = command <= Command.APRW or command == Command.ARMW
    station, offset = read(frame, at + _STATION, 2), read(frame, at + _OFFSET, 2)
    counter = read(frame, data + size, 2)

    for position in range(chain.count if logical and chain.frozen else connected):
        slave = chain.slaves[position]
        if logical:
            done = _exchange(slave, directions, offset << 16 | station, frame, data, size)
        else:
            addressed = broadcast or (station == 0 if by_position else _is_called(slave, station))
            if by_position or broadcast:
                station = station + 1 & 0xFFFF
            if command >= Command.ARMW:
                directions = _READ if addressed else _WRITE
            elif not addressed:
                continue
            done = _access(chain, slave, directions, offset, data, size, broadcast)
        counter += done if directions == _READ | _WRITE else done != 0
    write(frame, at + _STATION, 2, station)
    write(frame, data + size, 2, counter)


@compiled
def _is_called(slave: Slave, station: int) -> bool:
    if slave.memory[registers.DL_ALIAS_ENABLE] & 1:  # noqa: SIM102
        if station == read(slave.memory, registers.ALIAS, 2):
            return True
    return station == read(slave.memory, registers.STATION, 2)


@compiled
def _access(
    chain: Chain, slave: Slave, directions: int, address: int, data: int, size: int, merge: bool
) -> int:
    done = 0
    if directions & _WRITE:
        sync_managers.move(chain.incoming, 0, chain.frame, data, size)
    if directions & _READ and controller.fetch(slave, address, size, chain.frame, data, merge):
        done |= _READ
    if directions & _WRITE and controller.store(slave, address, size, chain.incoming, 0):
        done |= _WRITE
    return done


@compiled
def _exchange(
    slave: Slave, directions: int, address: int, frame: Array[int], data: int, size: int
) -> int:
    """Process data, through the FMMUs. Writes come first, as a read may replace their bytes."""
    combined = directions == _READ | _WRITE
    if combined and slave.no_lrw:
        return 0
    done, written_at = 0, -1
    for direction in range(_WRITE, _READ - 1, -1):
        if not directions & direction or (slave.cut_off and direction == _WRITE):
            continue
        for number in range(registers.FMMUS):
            fmmu = registers.FMMU + number * registers.FMMU_BYTES
            memory = slave.memory
            if not (memory[fmmu + Fmmu.ACTIVE] & 1 and memory[fmmu + Fmmu.DIRECTIONS] & direction):
                continue
            logical = read(memory, fmmu + Fmmu.LOGICAL, 4)
            if direction == _WRITE:
                written_at = logical
            elif combined and slave.needs_overlap and logical != written_at:
                continue
            if _map(slave, fmmu, direction == _WRITE, logical - address, frame, data, size):
                done |= direction
    return 0 if slave.cut_off else done


@compiled
def _map(
    slave: Slave, fmmu: int, writing: bool, lead: int, frame: Array[int], data: int, size: int
) -> bool:
    """Copy what the FMMU, which starts `lead` bytes into the datagram, has in common with it."""
    memory = slave.memory
    last_byte = lead + read(memory, fmmu + Fmmu.LENGTH, 2) - 1
    first = 8 * lead + (memory[fmmu + Fmmu.FIRST_BIT] & 7)  # From here on, places are in bits.
    end = min(8 * last_byte + (memory[fmmu + Fmmu.LAST_BIT] & 7) + 1, 8 * size)
    physical = 8 * read(memory, fmmu + Fmmu.PHYSICAL, 2) + (memory[fmmu + Fmmu.PHYSICAL_BIT] & 7)
    physical, first = physical + max(0, -first), max(0, first)
    if first >= end:
        return False
    bits, address = end - first, physical // 8
    span = (physical + bits + 7) // 8 - address
    if (first | physical | bits) % 8 == 0:
        if writing:
            return controller.store(slave, address, span, frame, data + first // 8)
        return controller.fetch(slave, address, span, frame, data + first // 8, False)
    if not controller.admit(slave, address, span, writing):
        return False
    if not writing:
        _copy_bits(frame, 8 * data + first, memory, physical, bits)
    elif address >= registers.RAM:
        _copy_bits(memory, physical, frame, 8 * data + first, bits)
    sync_managers.complete(slave, address, span, writing)
    return True


@compiled
def _copy_bits(target: Array[int], to: int, source: Array[int], start: int, bits: int) -> None:
    for bit in range(bits):
        level = source[(start + bit) // 8] >> (start + bit) % 8 & 1
        byte, place = divmod(to + bit, 8)
        target[byte] = target[byte] & ~(1 << place) | level << place
