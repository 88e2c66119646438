"""One axis in Status, which shows each twice: in logical units, and with its drive's evidence."""

from collections.abc import Mapping
from ctypes import c_int32
from typing import Any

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
from servocell.ipc.state import UNMAPPED, Cell, Encoder, Watchdog

_GATES, _TRIPS, _AUDITS = labels(Gate), labels(TripQuantity), labels(AuditReason)
_POSITION_STATES, _POSITION_REASONS = labels(PositionState), labels(CoordinateReason)


def axis_status(
    machine: Machine, cell: Cell, index: int, anchor_refusals: Mapping[int, tuple[str, str]]
) -> tuple[wire.AxisStatus, wire.LogicalAxisStatus]:
    config, axis, facts = machine.axes[index], cell.axes[index], cell.facts[index]
    feedback, pdo, encoder, dog = axis.feedback, axis.pdo, axis.encoder, axis.watchdog
    source, ethercat, scale = config.encoder, config.profile.ethercat, axis.limits.scale
    valid = axis.fresh and bool(cell.verified_mask >> index & 1)
    homed = bool(cell.home_mask >> index & 1)
    referenced = (homed or not config.require_home) and (encoder.trusted or not encoder.calibrated)
    velocity_valid = valid and pdo.velocity_actual != UNMAPPED
    watched = valid and axis.external_enable_mask != 0
    servo_on = bool(feedback.inputs & axis.external_enable_mask) == axis.external_enable_high
    error_code = feedback.error_code
    alarms = drive_alarms(machine, cell, index) if error_code else ()
    aux_valid = error_code != 0 and facts.alarm_error_code == error_code
    anchor_reason, changed_field = anchor_refusals.get(index, ("", ""))
    shared: dict[str, Any] = {
        "time_ns": cell.now_ns,
        "logical_position": (feedback.position + axis.home_offset) / scale,
        "logical_valid": axis.fresh and referenced,
        "logical_target": axis.position,
        "logical_velocity": feedback.velocity / scale if velocity_valid else None,
        "readiness": _GATES[axis.readiness],
        "statusword": feedback.statusword,
        "brake_state": axis.brake.state,
        "home_valid": homed,
        "drive_alarm": "|".join([alarm.code for alarm in alarms]) if alarms else "",
        "drive_alarm_text": "|".join([alarm.text for alarm in alarms]) if alarms else "",
        "drive_alarm_aux_code": facts.alarm_aux if aux_valid else 0,
        "drive_alarm_aux_valid": aux_valid,
        "velocity_actual_counts_per_s": feedback.velocity * valid,
        "following_error_counts": feedback.following_error * valid,
        "velocity_actual_valid": velocity_valid,
        "following_error_valid": valid and pdo.following_error != UNMAPPED,
        "max_abs_velocity_actual_counts_per_s": dog.peak_drive_velocity,
        "max_abs_following_error_counts": dog.peak_drive_error_counts,
        "di_bits": feedback.inputs * valid,
        "di_valid": valid and pdo.di != UNMAPPED,
        "external_enable_active": watched and servo_on,
        "external_enable_valid": watched,
        "torque_raw": feedback.torque * valid,
        "collision_watchdog": _watchdog(dog),
        "calibration_valid": encoder.calibrated,
        "position_state": _POSITION_STATES[encoder.position_state],
        "position_reason": _POSITION_REASONS[encoder.reason],
        "audit_status": _audit_status(encoder),
        "audit_reason": _AUDITS[encoder.audit_reason],
        "audit_last_verified_ns": encoder.audit_verified_ns,
    }
    native = wire.AxisStatus(
        **shared,
        pos_counts=feedback.position,
        error_code=error_code,
        pdo_fresh=int(axis.fresh),
        vendor_id=ethercat.vendor_id,
        product_code=ethercat.product_code,
        slave_position=config.slave_position,
        observed_revision_no=facts.revision,
        revision_readback_valid=int(facts.revision_valid),
        serial_no=facts.serial,
        serial_readback_valid=int(facts.serial_valid),
        native_home_position_offset=axis.home_offset,
        coordinate_counts=feedback.position * encoder.trusted,
        coordinate_valid=int(encoder.trusted),
        coordinate_source_valid=int(encoder.source_valid),
        coordinate_reason=encoder.reason,
        coordinate_identity_sha256=config.coordinate_identity_sha256,
        coordinate_identity=config.coordinate_identity,
        absolute_source_counts=c_int32(encoder.counts).value,
        independent_anchor_source=wire.IndependentAnchorSource(
            encoder.source_valid, encoder.counts, encoder.read_ns, source.maximum_acquisition_age_ns
        )
        if source
        else None,
        anchor_period_counts=(1 << source.bits) & 0xFFFFFFFF if source else 0,
        anchor_tolerance_counts=source.maximum_anchor_error_counts if source else 0,
        anchor_identity_changed_field=changed_field,
        anchor_reason=anchor_reason,
        restored_anchor_home_epoch=facts.restored_home_epoch,
    )
    return native, wire.LogicalAxisStatus(**shared, position_counts=feedback.position)


def _audit_status(encoder: Encoder) -> str:
    if not encoder.present or encoder.audit_reason not in (AuditReason.NONE, AuditReason.MISSING):
        return "unavailable"
    return "verified" if encoder.trusted and encoder.audit_verified_ns else "pending"


def _watchdog(dog: Watchdog) -> wire.CollisionWatchdogStatus:
    return wire.CollisionWatchdogStatus(
        armed=dog.armed,
        torque_cycles=dog.torque_cycles,
        following_error_cycles=dog.error_cycles,
        peak_torque_raw=dog.peak_torque,
        peak_following_error_counts=dog.peak_error_counts,
        last_trip_quantity=_TRIPS[dog.trip_quantity],
        trip_sustained_cycles=dog.trip_cycles,
        trip_count=dog.trips,
        samples=dog.samples,
        last_trip_peak_torque_raw=dog.trip_peak_torque,
        last_trip_peak_following_error_counts=dog.trip_peak_error_counts,
    )
