"""Watching that each drive has power exactly when it was asked to."""

from servocell.contract.codes import BrakeState, Cause, DriveMode, DriveState, Fault
from servocell.cycle.cia402 import SHUTDOWN, is_faulted
from servocell.cycle.faults import demand_inhibit, trip
from servocell.cycle.jit import compiled
from servocell.ipc.state import Axis, Cell


@compiled
def supervise_power(cell: Cell) -> None:
    for axis in cell.axes[: cell.axis_count]:
        enabled = cell.enable_mask & axis.bit != 0
        if not axis.fresh or not (enabled or cell.home.service_mask & axis.bit):
            continue
        feedback = axis.feedback
        operating = feedback.state == DriveState.OPERATION_ENABLED
        if is_faulted(feedback.state) or (enabled and feedback.mode != DriveMode.CSP):
            trip(cell, Fault.DRIVE_READINESS, axis.index, float(feedback.error_code), 0.0)
        elif axis.powered and not operating:
            demand_inhibit(cell, Cause.POWER_LOST, axis.index)
        else:
            if axis.powering and operating and not axis.powered:
                axis.powered, axis.waiting_ns = True, 0
            if enabled or _keeps_home_waiting(axis):
                _time_enabling(cell, axis)


@compiled
def _keeps_home_waiting(axis: Axis) -> bool:
    """Home's own waits are long, and may begin at any step of switching on."""
    asked = axis.controlword & SHUTDOWN == SHUTDOWN
    refusing = asked and axis.feedback.state == DriveState.SWITCH_ON_DISABLED
    return refusing or (axis.powering and not axis.powered)


@compiled
def _time_enabling(cell: Cell, axis: Axis) -> None:
    """Power that comes late comes unasked: an E-stop may have been released meanwhile."""
    brake = axis.brake
    if axis.powered and brake.state == BrakeState.RELEASED:
        axis.released = True
        return
    axis.waiting_ns += cell.witnessed_ns
    if not axis.powered:
        if axis.waiting_ns > cell.enable_timeout_ns + brake.hold_delay_ns:
            demand_inhibit(cell, Cause.ENABLE_TIMEOUT, axis.index)
    elif axis.released or axis.waiting_ns > brake.release_delay_ns + cell.release_slack_ns:
        demand_inhibit(cell, Cause.BRAKE_RELEASE_TIMEOUT, axis.index)
