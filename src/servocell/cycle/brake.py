"""Drive-managed holding brakes: their timers, and the check that they hold."""

from servocell.contract.codes import BrakeState, DriveState, Fault
from servocell.cycle.faults import trip
from servocell.cycle.image import Image
from servocell.cycle.jit import compiled
from servocell.cycle.scaling import NS_PER_S, one_count
from servocell.ipc.state import UNMAPPED, Axis, Cell


@compiled
def track_brake(cell: Cell, axis: Axis, image: Image) -> None:
    brake = axis.brake
    if not axis.fresh:
        if not cell.bus.ready:
            brake.state = BrakeState.UNKNOWN
        return
    powered = axis.feedback.state == DriveState.OPERATION_ENABLED
    if powered != brake.powered:
        brake.powered, brake.changed_ns = powered, cell.now_ns
    since_ns = cell.now_ns - brake.changed_ns
    was_closing = brake.state == BrakeState.WAIT_HOLD_DELAY
    if powered:
        signal = (
            brake.signal_byte == UNMAPPED or image.inputs[brake.signal_byte] & brake.signal_mask
        )
        released = since_ns >= brake.release_delay_ns and signal != 0
        brake.state = BrakeState.RELEASED if released else BrakeState.WAIT_RELEASE_DELAY
    elif brake.changed_ns and since_ns < brake.hold_delay_ns:
        brake.state = BrakeState.WAIT_HOLD_DELAY
    else:
        brake.state = BrakeState.APPLIED
    _check_hold(cell, axis, was_closing)


@compiled
def _check_hold(cell: Cell, axis: Axis, was_closing: bool) -> None:
    brake, feedback = axis.brake, axis.feedback
    if cell.home.rezeroing_mask & axis.bit:
        brake.has_reference = False  # Home moves the zero under us.
    elif brake.powered or not brake.has_reference:
        brake.has_reference, brake.reference = True, feedback.position
        measured = abs(feedback.step) * NS_PER_S / max(feedback.span_ns, cell.cycle_ns)
        coast = max(measured, abs(axis.target_velocity)) * brake.hold_delay_ns / NS_PER_S
        # Once inhibited, the drive takes a cycle or two to say so. The speed before that counts.
        brake.coast_counts = coast if axis.powered else max(coast, brake.coast_counts)
    else:
        closing = was_closing or brake.state == BrakeState.WAIT_HOLD_DELAY
        bound = brake.settling_counts + brake.coast_counts if closing else float(brake.hold_counts)
        strayed = abs(feedback.position - brake.reference)
        if strayed > bound and (closing or brake.gravity):
            unit = one_count(axis)
            trip(cell, Fault.BRAKE_HOLD, axis.index, strayed * unit, bound * unit)
        if closing and brake.state == BrakeState.APPLIED:
            brake.reference, brake.coast_counts = feedback.position, 0.0
