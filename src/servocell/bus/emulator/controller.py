"""A slave controller's memory as the master sees it: what may be written, and what that does."""

from servocell.bus.emulator import clock, registers, states, sync_managers
from servocell.bus.emulator.registers import EepromCommand, Feature, Link, Switch, Sync
from servocell.bus.emulator.slave import Slave
from servocell.bus.emulator.sync_managers import move
from servocell.contract.codes import AlState
from servocell.contract.layout import Array
from servocell.cycle.image import read, write
from servocell.cycle.jit import compiled

_EEPROM_READS_8_BYTES = 0x40
_EEPROM_WRITE_ENABLE = 0x01
_EEPROM_COMMAND_ERROR = 0x20
_EEPROM_WRITE_ERROR = 0x40
_ALIAS_IN_EEPROM = 8
_TWO_MII_PORTS = 0x0F
_ET1100 = 0x11
_TICK_OF_100_US = 2498
_WATCHDOG_TICKS = 1000


@compiled
def power_on(slave: Slave) -> None:
    memory = slave.memory
    for byte in range(registers.MEMORY_BYTES):
        memory[byte] = 0
    memory[registers.TYPE] = _ET1100
    memory[registers.FMMU_COUNT] = registers.FMMUS
    memory[registers.SYNC_MANAGER_COUNT] = registers.SYNC_MANAGERS
    memory[registers.RAM_KIB] = (registers.MEMORY_BYTES - registers.RAM) // 1024
    memory[registers.PORTS] = _TWO_MII_PORTS
    memory[registers.EEPROM_STATUS] = _EEPROM_READS_8_BYTES
    move(memory, registers.PDI_CONTROL, slave.eeprom, 0, 2)
    move(memory, registers.ALIAS, slave.eeprom, _ALIAS_IN_EEPROM, 2)
    write(memory, registers.WATCHDOG_DIVIDER, 2, _TICK_OF_100_US)
    write(memory, registers.WATCHDOG_TIME, 2, _WATCHDOG_TICKS)
    slave.clock.origin_ns = slave.clock.now_ns
    slave.clock.gained_ns = slave.clock.trim = 0.0
    slave.clock.pulsing = False
    states.enter(slave, AlState.INIT.value, 0)


@compiled
def admit(slave: Slave, address: int, size: int, writing: bool) -> bool:
    """Whether the access takes place, and so adds to the working counter."""
    if size == 0 or address + size > registers.MEMORY_BYTES:
        return False
    if address + size > registers.RAM:
        return sync_managers.admit(slave, address, size, writing)
    return slave.has_clock or not registers.SYSTEM_TIME <= address < registers.CLOCK_END


@compiled
def fetch(slave: Slave, address: int, size: int, data: Array[int], at: int, merge: bool) -> bool:
    """Read into `data[at:]`. A broadcast merges each slave's bits with those already there."""
    if not admit(slave, address, size, False):
        return False
    if address < registers.RAM:
        _refresh(slave)
    for byte in range(size):
        data[at + byte] = slave.memory[address + byte] | (data[at + byte] if merge else 0)
    sync_managers.complete(slave, address, size, False)
    return True


@compiled
def store(slave: Slave, address: int, size: int, data: Array[int], at: int) -> bool:
    if not admit(slave, address, size, True):
        return False
    for byte in range(size):
        if _is_writable(slave, address + byte):
            slave.memory[address + byte] = data[at + byte]
    if address < registers.RAM:
        _react(slave, address, address + size, data, at - address)
    sync_managers.complete(slave, address, size, True)
    return True


@compiled
def _refresh(slave: Slave) -> None:
    """Bring up to date the registers that change by themselves."""
    features = Feature.CLOCK * slave.has_clock | Feature.NO_LRW * slave.no_lrw
    write(slave.memory, registers.FEATURES, 2, features)
    onward = Link.PORT_1_OPEN if slave.has_next else Link.PORT_1_CLOSED
    write(slave.memory, registers.DL_STATUS, 2, Link.ALWAYS | onward)
    if slave.has_clock:
        write(slave.memory, registers.SYSTEM_TIME, 8, clock.system_time(slave))


@compiled
def _is_writable(slave: Slave, address: int) -> bool:
    if address >= registers.RAM:
        return True
    number, offset = divmod(address - registers.SYNC_MANAGER, registers.SYNC_MANAGER_BYTES)
    if 0 <= number < registers.SYNC_MANAGERS:
        locked = sync_managers.has(slave, number, Sync.ACTIVATE, Switch.ON)
        return offset == Sync.ACTIVATE or (offset <= Sync.CONTROL and not locked)
    for start, size in registers.WRITABLE:  # noqa: SIM110 (Numba has no generators)
        if start <= address < start + size:
            return True
    return False


@compiled
def _react(slave: Slave, start: int, end: int, data: Array[int], origin: int) -> None:
    """`data[origin + register]` is what was written there, even where that is not kept."""
    memory = slave.memory
    if start <= registers.AL_CONTROL < end:
        states.request(slave)
    if start < registers.ERROR_COUNTERS_END and end > registers.ERROR_COUNTERS:
        for byte in range(registers.ERROR_COUNTERS, registers.ERROR_COUNTERS_END):
            memory[byte] = 0
    if start <= registers.EEPROM_COMMAND < end:
        enabling = data[origin + registers.EEPROM_STATUS] if start < registers.EEPROM_COMMAND else 0
        _work_eeprom(slave, data[origin + registers.EEPROM_COMMAND] & 7, enabling)
    if start < registers.PORT_TIMES and end > registers.SYNC_MANAGER:
        states.check_buffers(slave)
    if start <= registers.PORT_TIMES < end:
        clock.latch_ports(slave)
    if start <= registers.SYSTEM_TIME <= end - 4:
        clock.steer(slave, read(data, origin + registers.SYSTEM_TIME, 4))
    if start <= registers.SPEED_START < end:
        slave.clock.trim = 0.0
        write(memory, registers.TIME_DIFFERENCE, 4, 0)
    if start <= registers.SYNC_ACTIVATION < end:
        clock.activate(slave)


@compiled
def _work_eeprom(slave: Slave, command: int, enabling: int) -> None:
    """It is never busy: a command is done before the next frame."""
    memory, error = slave.memory, 0
    at = 2 * read(memory, registers.EEPROM_ADDRESS, 4) % registers.EEPROM_BYTES
    if command == EepromCommand.READ:
        for byte in range(8):
            memory[registers.EEPROM_DATA + byte] = slave.eeprom[
                (at + byte) % registers.EEPROM_BYTES
            ]
    elif command == EepromCommand.WRITE:
        if enabling & _EEPROM_WRITE_ENABLE:
            move(slave.eeprom, at, memory, registers.EEPROM_DATA, 2)
        else:
            error = _EEPROM_WRITE_ERROR
    elif command != EepromCommand.NONE and command != EepromCommand.RELOAD:
        error = _EEPROM_COMMAND_ERROR
    memory[registers.EEPROM_COMMAND] = error
