"""Coordinate trust: after Home, the absolute encoder must keep agreeing with the drive."""

from servocell.contract.codes import AuditReason, CoordinateReason, Fault, PositionState
from servocell.cycle.faults import lose_home, trip
from servocell.cycle.image import Image, read, read_signed, wrap
from servocell.cycle.jit import compiled
from servocell.cycle.scaling import NS_PER_S, one_count
from servocell.ipc.state import UNMAPPED, Axis, Cell


@compiled
def track_encoder(cell: Cell, axis: Axis, image: Image) -> None:
    encoder, feedback, pdo = axis.encoder, axis.feedback, axis.pdo
    may_be_tolerated = axis.alarm.tolerates and axis.alarm.undecided and not axis.alarm.faulted
    if axis.alarm.active and not may_be_tolerated and cell.home_mask & axis.bit:
        for alarm in axis.home_alarms[: axis.home_alarm_count]:
            if alarm == feedback.error_code:
                _distrust(cell, axis, CoordinateReason.SOURCE_INVALID, 0, 0.0)
    if encoder.trusted:
        seconds = (feedback.span_ns + cell.cycle_ns) / NS_PER_S
        reach = encoder.max_speed_counts_per_s * seconds + encoder.max_error_counts
        if abs(feedback.step) > reach:
            _distrust(cell, axis, CoordinateReason.IMPOSSIBLE_MOVEMENT, abs(feedback.step), reach)
    if encoder.cyclic:
        flags = encoder.validity_value
        if pdo.continuous_valid != UNMAPPED:
            flags = read(image.inputs, pdo.continuous_valid, 2) & encoder.validity_mask
        if flags == encoder.validity_value:
            counts = read_signed(image.inputs, pdo.continuous_pos, 4)
            audit(cell, axis, counts, feedback.position, feedback.time_ns)
        else:
            encoder.source_valid = False
            encoder.audit_reason = AuditReason.UNAVAILABLE
            if encoder.trusted:
                _distrust(cell, axis, CoordinateReason.SOURCE_INVALID, 0, 0.0)


@compiled
def audit(cell: Cell, axis: Axis, counts: int, position: int, started_ns: int) -> None:
    """Take one good reading, and the drive's position at that moment."""
    encoder = axis.encoder
    encoder.source_valid = True
    encoder.counts, encoder.paired_position = counts, position
    encoder.audit_started_ns = started_ns
    encoder.read_ns = encoder.audit_completed_ns = cell.now_ns
    encoder.audit_reason = AuditReason.NONE
    if not encoder.trusted:
        return
    error = abs(wrap(counts - position - encoder.origin, encoder.bits))
    encoder.audit_error_counts = error
    if error <= encoder.max_error_counts:
        encoder.audit_verified_ns, encoder.reason = cell.now_ns, CoordinateReason.NONE
    else:
        encoder.audit_reason = AuditReason.DISCONTINUITY
        bound = float(encoder.max_error_counts)
        _distrust(cell, axis, CoordinateReason.IMPOSSIBLE_MOVEMENT, error, bound)


@compiled
def expire(cell: Cell, axis: Axis) -> None:
    """No power until a reading agrees again. Home is kept, and other axes may go on moving."""
    if axis.encoder.trusted and not cell.enable_mask & axis.bit:
        axis.encoder.reason = CoordinateReason.ACQUISITION_EXPIRED


@compiled
def position_state(cell: Cell, axis: Axis) -> PositionState:
    if not axis.encoder.calibrated:
        return PositionState.UNVERIFIED
    if axis.encoder.reason == CoordinateReason.NONE:
        return PositionState.TRUSTED
    at_rest = not cell.armed and not cell.enable_mask & axis.bit
    if at_rest and axis.fresh and not axis.alarm.active:
        return PositionState.RECOVERING
    return PositionState.LOST


@compiled
def _distrust(cell: Cell, axis: Axis, reason: CoordinateReason, counts: int, bound: float) -> None:
    lose_home(cell, axis.bit, reason)
    unit = one_count(axis)
    trip(cell, Fault.COORDINATE_REFERENCE, axis.index, counts * unit, bound * unit)
