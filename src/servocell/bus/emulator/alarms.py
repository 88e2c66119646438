"""Alarms that a reset does not clear, and the profile's recipe for clearing the encoder's."""

from servocell.bus.drive import Drive
from servocell.bus.emulator.slave import Slave
from servocell.bus.firmware import Status
from servocell.bus.objects import ObjectDictionary
from servocell.bus.simulation import listed_alarm
from servocell.config.compiled import Alarm, Axis
from servocell.contract.codes import AlState


class Alarms:
    def __init__(self, axis: Axis, drive: Drive, slave: Slave, objects: ObjectDictionary) -> None:
        self.recovery_fails = False
        self._axis, self._drive, self._slave, self._objects = axis, drive, slave, objects
        self._only_latched = False
        self._steps_done = 0
        self._ready_ns = 0

    def holds(self, cause_remains: bool) -> bool:
        """Take note of an injection. True if the alarm outlasts its cause, until a power cycle."""
        alarm = self._last_alarm()
        stubborn = self._drive.alarm_active and alarm is not None and not alarm.resettable
        self._only_latched = stubborn and not cause_remains
        return self._only_latched

    def power_cycle(self) -> None:
        """An alarm of the encoder's outlasts even this, where there is a recipe to clear it."""
        self._steps_done = 0
        if self._only_latched and not (self._is_encoders() and self._axis.profile.encoder_recovery):
            self._drive.alarm_active = self._only_latched = False

    def written(self, index: int, subindex: int, value: int) -> None:
        """Follow the recipe, which counts only in PREOP, in order, and with its waits kept."""
        steps = self._axis.profile.encoder_recovery
        writes = [(step.index, step.subindex, step.value) for step in steps]
        if (index, subindex) not in (write[:2] for write in writes):
            return
        now_ns = self._slave.clock.now_ns
        in_turn = writes[self._steps_done] == (index, subindex, value) and now_ns >= self._ready_ns
        if not in_turn:
            self._steps_done = 0
        step = steps[self._steps_done]
        if writes[self._steps_done] != (index, subindex, value):
            return
        failed = self.recovery_fails or self._slave.state != AlState.PREOP
        self._objects.alter(index, subindex, (step.failure_value or 0) if failed else 0)
        self._steps_done = 0 if failed else (self._steps_done + 1) % len(steps)
        self._ready_ns = now_ns + step.wait_ms * 1_000_000
        if not failed and (step.clear_within_ms or step is steps[-1]):
            self._reset_encoder()

    def _reset_encoder(self) -> None:
        """The turn count is erased, and with it the reference."""
        drive = self._drive
        drive.encoder_origin = -round(drive.shaft)
        drive.reference_valid = drive.encoder_invalid = False
        drive.warning_code = drive.warning_aux_code = 0
        if drive.state & Status.FAULT and self._is_encoders():
            drive.alarm_active = self._only_latched = False
            self._slave.alarm_clears += 1

    def _is_encoders(self) -> bool:
        alarm = self._last_alarm()
        return alarm is not None and alarm.invalidates_home

    def _last_alarm(self) -> Alarm | None:
        ticket = self._drive.alarm_ticket
        return listed_alarm(self._axis.profile, ticket & 0xFFFF, ticket >> 16 & 0xFFFF)
