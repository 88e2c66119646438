"""A machine's simulated slaves, as seen from outside the cycle: set-up, mailbox and injection."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from typing import assert_never

from servocell.bus import terminal
from servocell.bus.drive import Drive, build, put_shaft, switch_on
from servocell.bus.mailbox import SdoAbort
from servocell.bus.objects import ObjectDictionary, drive_objects, terminal_objects
from servocell.bus.simulated import SimulatedBus
from servocell.bus.state_file import kept_record
from servocell.config.compiled import Alarm, DriveProfile, Machine
from servocell.contract.codes import AlState
from servocell.contract.injection import (
    Collision,
    DriveAlarm,
    Injection,
    LostFrames,
    PowerLoss,
    Push,
    SetInput,
)
from servocell.cycle.placement import place

SDO_TIMEOUT_S = 0.1


class Simulation:
    """Only `exchange` may run in another thread. Unless `connected`, no slave ever answers."""

    def __init__(
        self, machine: Machine, state_file: Path | None = None, connected: bool = True
    ) -> None:
        self.sdo_delay_s = 0.0
        self._machine = machine
        self._file_lock = ExitStack()
        self.bus = SimulatedBus()
        self._build(connected)
        for axis, drive in zip(machine.axes, self.bus.drives, strict=False):
            switch_on(drive, axis)
        if state_file:
            self.bus, self._file_lock = kept_record(state_file, self.bus, _hardware(machine))
            self._build(connected)  # Limits and PDOs may have changed since the file was made.
            self._resume()

        self._slaves: dict[int, tuple[Drive | terminal.Terminal, ObjectDictionary]] = {
            axis.slave_position: (drive, drive_objects(axis, drive))
            for axis, drive in zip(machine.axes, self.bus.drives, strict=False)
        }
        if io := machine.io:
            self._slaves[io.slave_position] = self.bus.terminal, terminal_objects(io)

    def close(self) -> None:
        self._file_lock.close()

    async def upload(self, slave_position: int, index: int, subindex: int) -> bytes:
        objects = await self._reach(slave_position, index, subindex)
        return objects.upload(index, subindex)

    async def download(self, slave_position: int, index: int, subindex: int, data: bytes) -> None:
        objects = await self._reach(slave_position, index, subindex)
        objects.download(index, subindex, data)

    def inject(self, injection: Injection) -> None:
        """It acts in the next exchange. ValueError names an axis or input that the cell lacks."""
        match injection:
            case DriveAlarm(axis, error_code, aux_code, active):
                drive = self._drive(axis)
                listed = listed_alarm(self._machine.axes[axis].profile, error_code, aux_code)
                if not active:
                    drive.alarm_active = False
                    drive.warning_code = drive.warning_aux_code = 0
                elif listed and listed.warning:
                    drive.warning_aux_code, drive.warning_code = aux_code, error_code
                else:
                    drive.alarm_active = True
                    alarm = aux_code << 16 | error_code
                    drive.alarm_ticket = next_ticket(drive.alarm_ticket, 48, alarm)
            case Collision(axis, active):
                self._drive(axis).blocked = active
            case PowerLoss(axis, active):
                for index in range(self.bus.drive_count) if axis is None else [axis]:
                    drive = self._drive(index)
                    drive.power_off = active
                    drive.power_cuts += active
            case LostFrames(count):
                self.bus.loss_ticket = next_ticket(self.bus.loss_ticket, 32, count)
            case Push(axis, distance):
                drive, geometry = self._drive(axis), self._machine.axes[axis]
                drive.push_total += distance * geometry.counts_per_unit * geometry.sign
            case SetInput(name, value):
                terminal.force(self.bus.terminal, self._machine.io, name, value)
            case _:
                assert_never(injection)

    def set_position(self, axis: int, counts: int) -> None:
        """Put the shaft where the drive reads `counts`, as if moved while the core was down."""
        put_shaft(self._drive(axis), counts)

    def alter_object(self, slave_position: int, index: int, subindex: int, value: int) -> None:
        """Change what an SDO reads, even from a read-only object such as a PDO mapping entry."""
        _, objects = self._slaves[slave_position]
        objects.alter(index, subindex, value)

    def _build(self, connected: bool) -> None:
        bus, machine = self.bus, self._machine
        placement = place(machine)
        bus.connected = connected
        bus.drive_count = len(machine.axes)
        for index, axis in enumerate(machine.axes):
            build(bus.drives[index], axis, placement, index)
        bus.has_terminal = machine.io is not None
        bus.terminal = terminal.wire(machine.io) if machine.io else terminal.Terminal()
        bus.terminal_output = placement.terminal_output
        bus.terminal_input = placement.terminal_input

    def _resume(self) -> None:
        """However soon a core returns, the watchdogs have run out and injected faults are over."""
        self.inject(LostFrames(0))
        for drive in self.bus.drives[: self.bus.drive_count]:
            drive.silence_ns = drive.watchdog_ns
            drive.alarm_active = drive.power_off = drive.blocked = False

    def _drive(self, axis: int) -> Drive:
        if not 0 <= axis < self.bus.drive_count:
            raise ValueError(f"no axis {axis}: the cell has axes 0 to {self.bus.drive_count - 1}")
        return self.bus.drives[axis]

    async def _reach(self, slave_position: int, index: int, subindex: int) -> ObjectDictionary:
        await asyncio.sleep(self.sdo_delay_s)
        if self.bus.connected and slave_position in self._slaves:
            slave, objects = self._slaves[slave_position]
            if slave.al_state >= AlState.PREOP:
                return objects
        await asyncio.sleep(SDO_TIMEOUT_S)
        raise SdoAbort(SdoAbort.TIMED_OUT, index, subindex)


def listed_alarm(profile: DriveProfile, error_code: int, aux_code: int) -> Alarm | None:
    for alarm in profile.alarms:
        if alarm.error_code == error_code and alarm.aux_code in (None, aux_code & 0xFFFF):
            return alarm
    return None


def next_ticket(ticket: int, payload_bits: int, payload: int) -> int:
    """A word that differs from the last one, even where the payload is the same."""
    serial = (ticket >> payload_bits) + 1 & 0x7FFF
    return serial << payload_bits | payload


def _hardware(machine: Machine) -> str:
    """What makes these the same drives on the same axes. Limits and tuning do not."""
    return repr(
        [
            (
                axis.name,
                axis.slave_position,
                axis.profile.ethercat.vendor_id,
                axis.profile.ethercat.product_code,
                axis.counts_per_unit * axis.sign,
                axis.home_position,
            )
            for axis in machine.axes
        ]
    )
