"""What must hold before anything is powered or started. Each gate names its first failure."""

from servocell.contract.codes import (
    BrakeState,
    Commissioning,
    CoordinateReason,
    DriveMode,
    DriveState,
    Gate,
    MotionMode,
    Op,
)
from servocell.cycle.cia402 import is_faulted
from servocell.cycle.jit import compiled
from servocell.cycle.lease import holds_grant
from servocell.ipc.messages import Command
from servocell.ipc.state import Axis, Cell


@compiled
def readiness(cell: Cell, axis: Axis) -> Gate:
    """The first failure, in the order of `Gate`, of the drive or of its position."""
    drive, position = drive_gate(cell, axis), position_gate(cell, axis)
    return drive if position == Gate.READY or Gate.READY < drive < position else position


@compiled
def position_gate(cell: Cell, axis: Axis) -> Gate:
    """Whether the position, and so the travel, means anything."""
    encoder = axis.encoder
    if axis.require_home and not cell.home_mask & axis.bit:
        return Gate.HOME_REQUIRED
    doubted = encoder.calibrated and encoder.reason != CoordinateReason.NONE
    if doubted or (encoder.cyclic and not encoder.source_valid):
        return Gate.COORDINATE_INVALID
    return Gate.READY


@compiled
def drive_gate(cell: Cell, axis: Axis) -> Gate:
    feedback = axis.feedback
    if cell.fault_mask & axis.bit or is_faulted(feedback.state) or axis.alarm.active:
        return Gate.FAULTED
    if feedback.mode != DriveMode.CSP:
        return Gate.MODE_MISMATCH
    if not cell.enable_mask & axis.bit:
        return Gate.NOT_ENABLED
    if not (axis.fresh and axis.powered and feedback.state == DriveState.OPERATION_ENABLED):
        return Gate.NOT_OPERATION_ENABLED
    if axis.brake.state != BrakeState.RELEASED:
        return Gate.BRAKE_WAIT
    return Gate.READY


@compiled
def start_gate(cell: Cell, command: Command, mask: int) -> Gate:
    """For a trajectory or a jog. Where the motion would go is judged after this."""
    if is_busy(cell):
        return Gate.BUSY
    gate = cell_gate(cell, command, mask)
    if gate != Gate.READY:
        return gate
    if not cell.armed:
        return Gate.NOT_ARMED
    if not cell.bus.fresh:
        return Gate.BUS_NOT_READY
    return axes_gate(cell, mask, Gate.BRAKE_WAIT)


@compiled
def steering_gate(cell: Cell, command: Command) -> Gate:
    """For any jog or stream. A pause could not hold one, so none may begin during it."""
    if command.operation == Op.BEGIN_COMMISSIONING_JOG:
        gate = _commissioning_gate(cell, command)
    else:
        gate = start_gate(cell, command, command.mask)
    return Gate.PAUSED if gate == Gate.READY and cell.motion.paused else gate


@compiled
def _commissioning_gate(cell: Cell, command: Command) -> Gate:
    """For a commissioning jog, which powers its one axis and moves once `drive_gate` passes."""
    if is_busy(cell):
        return Gate.BUSY
    gate = cell_gate(cell, command, command.mask)
    if gate != Gate.READY:
        return gate
    if command.mask & command.mask - 1:
        return Gate.INVALID_MASK
    if cell.armed or cell.enable_mask:
        return Gate.STILL_POWERED
    return axes_gate(cell, command.mask, Gate.MODE_MISMATCH)


@compiled
def power_gate(cell: Cell, command: Command, mask: int) -> Gate:
    """For Enable, Arm and Prepare, which need no drive to be on yet."""
    gate = cell_gate(cell, command, mask)
    if gate != Gate.READY:
        return gate
    if is_commissioning(cell):
        return Gate.BUSY
    return axes_gate(cell, mask, Gate.COORDINATE_INVALID)


@compiled
def cell_gate(cell: Cell, command: Command, mask: int) -> Gate:
    gate = authority_gate(cell, command)
    if gate != Gate.READY:
        return gate
    if not cell.bus.ready:
        return Gate.BUS_NOT_READY
    if cell.fault_mask:
        return Gate.FAULT_LATCHED
    if not is_valid_mask(cell, mask):
        return Gate.INVALID_MASK
    for axis in cell.axes[: cell.axis_count]:
        if mask & axis.bit & ~cell.verified_mask:
            cell.culprit = axis.index
            return Gate.NOT_VERIFIED
    return Gate.READY


@compiled
def authority_gate(cell: Cell, command: Command) -> Gate:
    if not cell.grant.active:
        return Gate.NO_LEASE
    if command.generation != cell.generation or not holds_grant(cell, command):
        return Gate.STALE_GENERATION
    return Gate.READY


@compiled
def axes_gate(cell: Cell, mask: int, last: Gate) -> Gate:
    """The readiness of the masked axes, up to and including the gate `last`."""
    for axis in cell.axes[: cell.axis_count]:
        if mask & axis.bit:
            gate = readiness(cell, axis)
            if Gate.READY < gate <= last:
                cell.culprit = axis.index
                return gate
    return Gate.READY


@compiled
def is_valid_mask(cell: Cell, mask: int) -> bool:
    return mask != 0 and mask & ~cell.all_axes == 0


@compiled
def is_commissioning(cell: Cell) -> bool:
    return cell.home.phase != Commissioning.IDLE or cell.reset.active or cell.jog.commissioning


@compiled
def is_busy(cell: Cell) -> bool:
    return cell.motion.mode != MotionMode.IDLE or is_commissioning(cell)
