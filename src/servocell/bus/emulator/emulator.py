"""A machine's slaves in a chain: their set-up, their mailboxes and the orders that they take."""

import ctypes
import math
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, assert_never

from servocell.bus.drive import Drive
from servocell.bus.emulator import orders, registers, wire
from servocell.bus.emulator.device import Device
from servocell.bus.emulator.slave import FRAME_BYTES, MAX_SLAVES, Chain, Kind, Slave
from servocell.bus.mailbox import SdoAbort
from servocell.bus.objects import drive_objects, terminal_ethercat, terminal_objects
from servocell.bus.simulation import Simulation, next_ticket
from servocell.config.compiled import Axis, EtherCat, IoTerminal, Machine, UnusedSlave
from servocell.contract.injection import DriveAlarm, Injection
from servocell.cycle.image import read

# What stands at a position that the machine file skips.
_FILLER_VENDOR, _FILLER_PRODUCT = 0xFFFFFFFE, 0x0200


def _fields_before(record: type, end: str) -> set[str]:
    return set(takewhile(end.__ne__, record.__annotations__))


_SLAVE_QUIRKS = _fields_before(Slave, "power_cycles")
_DRIVE_QUIRKS = _fields_before(Drive, "alarm_ticket") - {"al_state", "watchdog_ns"}
_MAX_CLOCK_ERROR_PPM = 1000


class Emulator:
    """`run` may be in another thread. Without it, `answer` takes frames in virtual time."""

    def __init__(self, machine: Machine, extra: Sequence[UnusedSlave] = ()) -> None:
        self._machine = machine
        self._simulation = Simulation(machine)
        self.bus = self._simulation.bus
        self.chain = Chain()
        self.devices = [self._device(*each) for each in enumerate(_line_up(machine, extra))]
        self.chain.count = self.chain.connected = len(self.devices)
        self.wire = wire.Wire(virtual=True, frame_address=_address(self.chain.frame))
        self.wire.address = _address(self.wire)

    def run(self) -> bool:
        return wire.run(self.chain, self.bus, self.wire)

    def answer(self, frame: bytes, now_ns: int) -> bytes | None:
        """The frame as it returns, if it does. An empty one only lets time pass."""
        self.wire.size, self.wire.arrival_ns = min(len(frame), FRAME_BYTES), now_ns
        ctypes.memmove(self.wire.frame_address, frame, self.wire.size)
        returned = self.run()
        self.serve_mailboxes()
        return ctypes.string_at(self.wire.frame_address, self.wire.size) if returned else None

    def serve_mailboxes(self) -> None:
        for device in self.devices:
            device.serve_mailbox()

    def obey(self, order: orders.Order) -> orders.Reply:
        try:
            return self._obey(order) or orders.Done()
        except (ValueError, SdoAbort) as error:
            return orders.Refused(str(error))

    def _obey(self, order: orders.Order) -> orders.Report | None:
        match order:
            case orders.Inject(injection):
                self._inject(injection)
            case orders.Set(position, quirks):
                for name, value in quirks.items():
                    _set_quirk(self._holders(position, name), name, value)
            case orders.Unplug(position, frozen):
                self.chain.frozen = frozen
                out = len(self.devices) if position is None else self._at(position).position
                self.chain.connected = out
            case orders.PowerCycle(position):
                for device in self._chosen(position):
                    device.power_cycle()
            case orders.AlterObject(position, index, subindex, value):
                self._at(position).alter(index, subindex, value)
            case orders.ResizeObject(position, index, subindex, bits):
                self._at(position).resize(index, subindex, bits)
            case orders.RemoveObject(position, index):
                self._at(position).remove(index)
            case orders.RefuseState(position, state, code):
                self._at(position).slave.refusal = state << 16 | code if code else 0
            case orders.Drop(position, state, code):
                slave = self._at(position).slave
                slave.drop_ticket = next_ticket(slave.drop_ticket, 32, state << 16 | code)
            case orders.Look():
                slaves = [self._report(device) for device in self.devices]
                return orders.Report(self.chain.frames, self.chain.malformed_frames, slaves)
            case _:
                assert_never(order)
        return None

    def _inject(self, injection: Injection) -> None:
        if isinstance(injection, DriveAlarm):
            for device in self.devices:
                is_its = device.slave.axis == injection.axis
                if is_its and device.alarms and device.alarms.holds(injection.active):
                    return
        self._simulation.inject(injection)

    def _device(self, position: int, occupant: Axis | IoTerminal | UnusedSlave) -> Device:
        slave, bringup = self.chain.slaves[position], self._machine.bus.bringup
        # Sooner than the master gives up, as real slaves do, so that there is a code to read.
        slave.op_timeout_ns = bringup.safeop_op_timeout_ms * 800_000
        if isinstance(occupant, Axis):
            slave.axis = self._machine.axes.index(occupant)
            drive, profile = self.bus.drives[slave.axis], occupant.profile
            slave.needs_sync = bool(profile.ethercat.dc_assign_activate) and not bringup.no_dc
            objects = drive_objects(occupant, drive)
            return Device(slave, position, profile.name, profile.ethercat, objects, occupant, drive)
        if isinstance(occupant, IoTerminal):
            ethercat = terminal_ethercat(occupant)
            return Device(slave, position, occupant.profile, ethercat, terminal_objects(occupant))
        identity = EtherCat(
            vendor_id=occupant.vendor_id,
            product_code=occupant.product_code,
            revision_no=occupant.revision or 0,
            dc_assign_activate=0,
            rx_layout=(),
            tx_layout=(),
        )
        return Device(slave, position, "coupler", identity)

    def _at(self, position: int) -> Device:
        if not 0 <= position < len(self.devices):
            raise ValueError(f"no slave {position}: the bus has 0 to {len(self.devices) - 1}")
        return self.devices[position]

    def _chosen(self, position: int | None) -> list[Device]:
        return self.devices if position is None else [self._at(position)]

    def _holders(self, position: int | None, quirk: str) -> list[object]:
        """The things that have this quirk, among the chosen slaves."""
        holders: list[object] = []
        known: set[str] = set()
        for device in self._chosen(position):
            io = self.bus.terminal if device.slave.kind == Kind.TERMINAL else None
            for holder, names in (
                (device.slave, _SLAVE_QUIRKS),
                (device.drive, _DRIVE_QUIRKS),
                (device.alarms, {"recovery_fails"}),
                (device, {"boots_mapped"}),
                (io, {"stuck_inputs"}),
            ):
                if holder is not None:
                    known |= names
                    holders += [holder] * (quirk in names)
        if not holders:
            raise ValueError(f"no quirk {quirk!r} there; it has {', '.join(sorted(known))}")
        return holders

    def _report(self, device: Device) -> orders.SlaveReport:
        slave, drive, axis = device.slave, device.drive, device.axis
        report = orders.SlaveReport(
            name=device.name,
            vendor_id=device.ethercat.vendor_id,
            product_code=device.ethercat.product_code,
            connected=device.position < self.chain.connected,
            al_state=slave.state,
            al_code=read(slave.memory, registers.AL_STATUS_CODE, 2),
            syncs_without_target=slave.syncs_without_target,
            syncs_with_one_target=slave.syncs_with_one_target,
            syncs_with_several_targets=slave.syncs_with_several_targets,
            writes={f"{i:04X}:{sub:02X}": count for (i, sub), count in device.writes.items()},
            outputs=self.bus.terminal.outputs if slave.kind == Kind.TERMINAL else 0,
        )
        if drive and axis:
            report.axis = orders.AxisReport(slave.axis, axis.name, axis.unit)
            for name in "controlword", "statusword", "mode", "target_position", "position":
                setattr(report, name, getattr(drive, name))
        return report


def _line_up(
    machine: Machine, extra: Iterable[UnusedSlave]
) -> list[Axis | IoTerminal | UnusedSlave]:
    """By position. An extra slave fills a gap, or else pushes back those from its position on."""
    declared: list[Axis | IoTerminal | UnusedSlave] = [*machine.axes, *machine.bus.unused_slaves]
    line = {each.slave_position: each for each in declared + ([machine.io] if machine.io else [])}
    for slave in sorted(extra, key=lambda each: each.slave_position):
        if slave.slave_position in line:
            line = {at + (at >= slave.slave_position): each for at, each in line.items()}
        line[slave.slave_position] = slave
    if max(line) >= MAX_SLAVES:
        raise ValueError(
            f"there is a slave at position {max(line)}; the emulator has 0 to {MAX_SLAVES - 1}"
        )
    filler = UnusedSlave(0, _FILLER_VENDOR, _FILLER_PRODUCT)
    return [line.get(position, filler) for position in range(max(line) + 1)]


def _set_quirk(holders: list[object], name: str, value: float) -> None:
    kind = type(getattr(holders[0], name))
    if not math.isfinite(value) or abs(value) > 2**62 or kind(value) != value:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise ValueError(f"{name} must be {wanted}, not {value}")
    if name == "clock_error_ppm" and abs(value) > _MAX_CLOCK_ERROR_PPM:
        raise ValueError(f"{name} must be within ±{_MAX_CLOCK_ERROR_PPM}, not {value}")
    for holder in holders:
        setattr(holder, name, kind(value))


def _address(memory: Any) -> int:
    return ctypes.addressof(memory)
