"""One axis in Status, which shows each twice: in logical units, and with its drive's evidence."""

from ctypes import c_int32
from typing import Any, TypeVar

import msgspec

from servocell.config.compiled import Machine
from servocell.contract import wire
from servocell.contract.codes import (
    AuditReason,
    CoordinateReason,
    Gate,
    PositionState,
    TripQuantity,
)
from servocell.control.evidence import drive_alarms, labels
from servocell.ipc.state import UNMAPPED, Axis, Cell, DriveFacts, Encoder, Watchdog

S = TypeVar("S", bound=msgspec.Struct)

_GATES, _TRIPS, _AUDITS = labels(Gate), labels(TripQuantity), labels(AuditReason)
_POSITION_STATES, _POSITION_REASONS = labels(PositionState), labels(CoordinateReason)
_NO_AUDIT_FAILURE = AuditReason.NONE, AuditReason.MISSING


class AxisView:
    """Both structs are made once and then overwritten, which takes half the time.

    They must therefore be encoded before the loop's next turn.
    """

    def __init__(self, machine: Machine, index: int, cell: Cell) -> None:
        config, axis = machine.axes[index], cell.axes[index]
        source, ethercat = config.encoder, config.profile.ethercat
        self._machine = machine
        self._index = index
        self._scale = axis.limits.scale
        self._require_home = config.require_home
        self._has_velocity = axis.pdo.velocity_actual != UNMAPPED
        self._has_following_error = axis.pdo.following_error != UNMAPPED
        self._has_inputs = axis.pdo.di != UNMAPPED
        self._servo_on_mask = axis.external_enable_mask
        self._servo_on_bits = axis.external_enable_mask * axis.external_enable_high
        self._watchdog = _unfilled(wire.CollisionWatchdogStatus)
        self.logical = _unfilled(wire.LogicalAxisStatus, collision_watchdog=self._watchdog)
        self.native = _unfilled(
            wire.AxisStatus,
            collision_watchdog=self._watchdog,
            vendor_id=ethercat.vendor_id,
            product_code=ethercat.product_code,
            slave_position=config.slave_position,
            coordinate_identity=config.coordinate_identity,
            coordinate_identity_sha256=config.coordinate_identity_sha256,
            anchor_period_counts=(1 << source.bits) & 0xFFFFFFFF if source else 0,
            anchor_tolerance_counts=source.maximum_anchor_error_counts if source else 0,
        )
        if source:
            self.native.independent_anchor_source = _unfilled(
                wire.IndependentAnchorSource, maximum_age_ns=source.maximum_acquisition_age_ns
            )

    def show(self, cell: Cell, anchor_refusal: tuple[str, str]) -> None:
        axis, facts = cell.axes[self._index], cell.facts[self._index]
        self._show_feedback(cell, axis)
        self._show_coordinate(cell, axis, axis.encoder)
        self._show_drive(cell, facts)
        self._show_watchdog(axis.watchdog)
        self.native.anchor_reason, self.native.anchor_identity_changed_field = anchor_refusal

    def _show_feedback(self, cell: Cell, axis: Axis) -> None:
        a, b, feedback, fresh = self.native, self.logical, axis.feedback, axis.fresh
        valid = fresh and cell.verified_mask >> self._index & 1 == 1
        velocity, inputs = feedback.velocity * valid, feedback.inputs * valid
        a.time_ns = b.time_ns = cell.now_ns
        a.pdo_fresh = 1 if fresh else 0
        a.error_code = feedback.error_code
        a.pos_counts = b.position_counts = feedback.position
        a.readiness = b.readiness = _GATES[axis.readiness]
        a.statusword = b.statusword = feedback.statusword
        a.brake_state = b.brake_state = axis.brake.state
        a.torque_raw = b.torque_raw = feedback.torque * valid
        a.velocity_actual_counts_per_s = b.velocity_actual_counts_per_s = velocity
        a.velocity_actual_valid = b.velocity_actual_valid = measured = valid and self._has_velocity
        a.logical_velocity = b.logical_velocity = velocity / self._scale if measured else None
        a.following_error_counts = b.following_error_counts = feedback.following_error * valid
        a.following_error_valid = b.following_error_valid = valid and self._has_following_error
        a.di_bits = b.di_bits = inputs
        a.di_valid = b.di_valid = valid and self._has_inputs
        watched = valid and self._servo_on_mask != 0
        servo_on = inputs & self._servo_on_mask == self._servo_on_bits
        a.external_enable_valid = b.external_enable_valid = watched
        a.external_enable_active = b.external_enable_active = watched and servo_on

    def _show_coordinate(self, cell: Cell, axis: Axis, encoder: Encoder) -> None:
        a, b, trusted = self.native, self.logical, encoder.reason == CoordinateReason.NONE
        a.home_valid = b.home_valid = homed = cell.home_mask >> self._index & 1 == 1
        a.calibration_valid = b.calibration_valid = calibrated = encoder.calibrated
        referenced = (homed or not self._require_home) and (trusted or not calibrated)
        a.native_home_position_offset = offset = axis.home_offset
        a.logical_position = b.logical_position = (a.pos_counts + offset) / self._scale
        a.logical_valid = b.logical_valid = a.pdo_fresh == 1 and referenced
        a.logical_target = b.logical_target = axis.position
        a.coordinate_counts, a.coordinate_valid = (a.pos_counts, 1) if trusted else (0, 0)
        a.coordinate_source_valid = 1 if encoder.source_valid else 0
        a.coordinate_reason = reason = encoder.reason
        a.position_reason = b.position_reason = _POSITION_REASONS[reason]
        a.position_state = b.position_state = _POSITION_STATES[encoder.position_state]
        a.audit_last_verified_ns = b.audit_last_verified_ns = verified_ns = (
            encoder.audit_verified_ns
        )
        audit, counts, source = encoder.audit_reason, encoder.counts, a.independent_anchor_source
        a.audit_reason = b.audit_reason = _AUDITS[audit]
        if source and audit in _NO_AUDIT_FAILURE:
            a.audit_status = b.audit_status = "verified" if trusted and verified_ns else "pending"
        else:
            a.audit_status = b.audit_status = "unavailable"
        a.absolute_source_counts = c_int32(counts).value
        if source:
            source.valid = a.coordinate_source_valid == 1
            source.encoder_counts, source.completed_ns = counts, encoder.read_ns

    def _show_drive(self, cell: Cell, facts: DriveFacts) -> None:
        a, b = self.native, self.logical
        a.observed_revision_no, a.serial_no = facts.revision, facts.serial
        a.revision_readback_valid = 1 if facts.revision_valid else 0
        a.serial_readback_valid = 1 if facts.serial_valid else 0
        a.restored_anchor_home_epoch = facts.restored_home_epoch
        codes = texts = ""
        if a.error_code:
            alarms = drive_alarms(self._machine, cell, self._index)
            codes = "|".join(alarm.code for alarm in alarms)
            texts = "|".join(alarm.text for alarm in alarms)
        named = a.error_code != 0 and facts.alarm_error_code == a.error_code
        a.drive_alarm = b.drive_alarm = codes
        a.drive_alarm_text = b.drive_alarm_text = texts
        a.drive_alarm_aux_valid = b.drive_alarm_aux_valid = named
        a.drive_alarm_aux_code = b.drive_alarm_aux_code = facts.alarm_aux if named else 0

    def _show_watchdog(self, dog: Watchdog) -> None:
        a, b, shown = self.native, self.logical, self._watchdog
        velocity, error = dog.peak_drive_velocity, dog.peak_drive_error_counts
        a.max_abs_velocity_actual_counts_per_s = b.max_abs_velocity_actual_counts_per_s = velocity
        a.max_abs_following_error_counts = b.max_abs_following_error_counts = error
        shown.armed = dog.armed
        shown.samples = dog.samples
        shown.torque_cycles = dog.torque_cycles
        shown.following_error_cycles = dog.error_cycles
        shown.peak_torque_raw = dog.peak_torque
        shown.peak_following_error_counts = dog.peak_error_counts
        shown.trip_count = dog.trips
        shown.trip_sustained_cycles = dog.trip_cycles
        shown.last_trip_quantity = _TRIPS[dog.trip_quantity]
        shown.last_trip_peak_torque_raw = dog.trip_peak_torque
        shown.last_trip_peak_following_error_counts = dog.trip_peak_error_counts


def _unfilled(kind: type[S], **fixed: Any) -> S:
    return kind(**dict.fromkeys(kind.__struct_fields__) | fixed)
