"""Setting up slaves' controllers: sync managers, FMMUs, watchdogs, clocks and states. It blocks.

SOEM's own mapping would also map held slaves, and could not differ from slave to slave.
"""

import struct
import time
from collections.abc import Sequence
from contextlib import suppress

from servocell.bus.ethercat.datagram import FIRST_STATION, Datagram, Register, Verb
from servocell.bus.ethercat.port import NoAnswer, Port
from servocell.bus.ethercat.routing import Device, Route
from servocell.bus.ethercat.sii import Sii, SyncManager
from servocell.bus.ethercat.slave import BusError
from servocell.contract.codes import AlState
from servocell.cycle.image import wrap

SYNC_LEAD_NS = 100_000_000  # from programming SYNC0 to its first pulse

_DIRECTION, _MASTER_WRITES, _TRIGGERS_WATCHDOG = 0x0C, 0x04, 0x40
_FMMU_READS, _FMMU_WRITES = 1, 2
_WATCHDOG_TICK_NS, _WATCHDOG_DIVIDER = 100_000, 2498
_SYNC1 = 0x0400
_SYNC_TRIES = 5
_DRIFT_FRAMES, _DRIFT_BURST, _DRIFT_TIMEOUT_S = 15_000, 500, 2.0
_IN_STEP_NS = 200
_LEAVE_TIMEOUT_S = 0.5


def map_process_data(port: Port, device: Device, sii: Sii, route: Route, watchdog_ns: int) -> None:
    """Outputs trigger the watchdog, whatever the EEPROM says. A `watchdog_ns` of 0 turns it off."""
    bus, position = device.ethercat, device.position
    for number, (sync, size, logical, writes) in enumerate(
        [
            (bus.rx_sync, bus.output_bytes, route.outputs, True),
            (bus.tx_sync, bus.input_bytes, route.inputs, False),
        ]
    ):
        manager = sii.sync_managers[sync] if sync < len(sii.sync_managers) else None
        if not manager or (manager.control & _DIRECTION == _MASTER_WRITES) != writes:
            key, kind = ("rx_sync", "outputs") if writes else ("tx_sync", "inputs")
            raise BusError(
                f"{device} has no sync manager {sync} for {kind} in its EEPROM; "
                f"correct {key} in its profile"
            )
        control = manager.control | (_TRIGGERS_WATCHDOG if writes and watchdog_ns else 0)
        _set_sync_manager(port, position, sync, manager._replace(size=size, control=control))
        access = _FMMU_WRITES if writes else _FMMU_READS
        fmmu = struct.pack("<IHBBHBBB3x", logical, size, 0, 7, manager.start, 0, access, 1)
        port.write(position, Register.FMMU + 16 * number, fmmu)
        if port.read(position, Register.FMMU + 16 * number, 16)[:13] != fmmu[:13]:
            raise BusError(f"{device} did not keep the settings of FMMU {number}; power-cycle it")
    ticks = min(-(-watchdog_ns // _WATCHDOG_TICK_NS), 0xFFFF)
    port.write_number(position, Register.WATCHDOG_DIVIDER, 2, _WATCHDOG_DIVIDER)
    port.write_number(position, Register.WATCHDOG_TIME, 2, ticks)


def drop_watchdog_trigger(port: Port, device: Device, sii: Sii) -> bool:
    """Give the outputs the EEPROM's own control byte, and say whether they had another.

    Some slaves, such as those built on SOES, accept no other.
    """
    sync = device.ethercat.rx_sync
    own = sii.sync_managers[sync]._replace(size=device.ethercat.output_bytes)
    if port.read_number(device.position, Register.SYNC_MANAGER + 8 * sync + 4, 1) == own.control:
        return False
    _set_sync_manager(port, device.position, sync, own)
    return True


def _set_sync_manager(port: Port, position: int, sync: int, manager: SyncManager) -> None:
    register = Register.SYNC_MANAGER + 8 * sync
    port.write_number(position, register + 6, 1, 0)  # Its settings are locked while it is on.
    settings = struct.pack("<HHBBBB", manager.start, manager.size, manager.control, 0, 1, 0)
    port.write(position, register, settings)


def compensate_drift(port: Port, clocks: Sequence[int]) -> None:
    """Hand the first clock's time to the others in quick succession, until they keep step."""
    address = Register.SYSTEM_TIME << 16 | FIRST_STATION + clocks[0]
    deadline = time.monotonic() + _DRIFT_TIMEOUT_S
    calm = 0
    for sent in range(1, _DRIFT_FRAMES if clocks[1:] else 0):
        if not port.transfer(Datagram(Verb.FRMW, address, bytes(8)))[1]:
            raise NoAnswer(clocks[0], Register.SYSTEM_TIME)
        if sent % _DRIFT_BURST == 0:
            gaps = [port.read_number(each, Register.TIME_DIFFERENCE, 4) for each in clocks[1:]]
            # The top bit is the sign. One calm look could be a swing through zero.
            calm = calm + 1 if max(gap & 0x7FFFFFFF for gap in gaps) < _IN_STEP_NS else 0
        if calm == 2 or time.monotonic() > deadline:
            return


def start_sync(port: Port, device: Device, cycle_ns: int, reference_ns: int) -> None:
    """`reference_ns` is a recent reading of the reference clock, as the cycle counts it."""
    position, bus = device.position, device.ethercat
    unit, activation = bus.dc_assign_activate.to_bytes(2, "little")
    for _ in range(_SYNC_TRIES):
        port.write_number(position, Register.SYNC_ACTIVATION, 1, 0)
        port.write_number(position, Register.SYNC_UNIT, 1, unit)
        own_ns = port.read_number(position, Register.SYSTEM_TIME, 8)
        now_ns = reference_ns + wrap(own_ns - reference_ns, 32)  # Either may have only 32 bits.
        lead_ns = SYNC_LEAD_NS
        lead_ns += (cycle_ns // 2 + bus.sync0_shift_ns - now_ns - lead_ns) % cycle_ns
        port.write_number(position, Register.SYNC_START, 8, (own_ns + lead_ns) % 2**64)
        port.write_number(position, Register.SYNC0_CYCLE, 4, cycle_ns)
        if bus.dc_assign_activate & _SYNC1:
            port.write_number(position, Register.SYNC1_CYCLE, 4, 0)  # together with SYNC0
        port.write_number(position, Register.SYNC_ACTIVATION, 1, activation)
        # A start that has already passed would never come.
        if wrap(port.read_number(position, Register.SYSTEM_TIME, 8) - own_ns, 32) < lead_ns:
            return
    raise BusError(f"{device}: the host is too slow to start its SYNC0; run 'rtctl hostcheck'")


def leave_op(port: Port, members: Sequence[Device]) -> None:
    """Step down to PREOP, and only then stop SYNC0, so that no drive raises a sync alarm."""
    count = port.count_slaves()
    positions = [device.position for device in members if device.position < count]
    with suppress(NoAnswer):
        for state in AlState.SAFEOP, AlState.PREOP:
            above = [position for position in positions if port.status(position).state > state]
            for position in above:
                port.request(position, state, acknowledge=True)
            deadline = time.monotonic() + _LEAVE_TIMEOUT_S
            for position in above:
                while port.status(position).state > state and time.monotonic() < deadline:
                    time.sleep(0.002)
        for device in members:
            if device.position < count and device.ethercat.dc_assign_activate:
                port.write_number(device.position, Register.SYNC_ACTIVATION, 1, 0)
