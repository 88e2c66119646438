"""The final output permit, and the frame that it lets out."""

from servocell.contract.codes import BrakeState, DriveMode, DriveState
from servocell.cycle.cia402 import (
    DISABLE_VOLTAGE,
    ENABLE_OPERATION,
    FAULT_RESET,
    START_HOMING,
    enabling_word,
    is_off,
)
from servocell.cycle.encoder import position_state
from servocell.cycle.gate import readiness
from servocell.cycle.image import Image, write
from servocell.cycle.jit import compiled
from servocell.cycle.reset import wants_reset_bit
from servocell.cycle.scaling import INT32_MAX, limits_in_force, points_outward, rounded, to_logical
from servocell.cycle.terminal import write_terminal
from servocell.ipc.state import UNMAPPED, Axis, Cell


@compiled
def send(cell: Cell, image: Image) -> None:
    """Whatever the rest of the step decided, nothing is powered or moved without the permit."""
    leased = cell.grant.active and cell.now_ns < cell.grant.deadline_ns
    permit = leased and not cell.fault_mask
    may_move = permit and cell.armed
    for axis in cell.axes[: cell.axis_count]:
        axis.mode = DriveMode.CSP
        if permit and cell.home.service_mask & axis.bit:
            _serve_home(cell, axis)
        elif permit and cell.enable_mask & axis.bit:
            _enable(axis)
        else:
            _disable(axis)
            if leased and wants_reset_bit(cell, axis):
                axis.controlword = FAULT_RESET
        if not (may_move and axis.powered and cell.enable_mask & axis.bit):
            _stand_still(axis)
        _encode(cell, axis, image)
        axis.readiness = readiness(cell, axis)
        axis.encoder.position_state = position_state(cell, axis)
    if cell.io.configured:
        write_terminal(cell, image, permit)


@compiled
def _disable(axis: Axis) -> None:
    axis.powering = axis.powered = axis.released = False
    axis.waiting_ns, axis.lagging_ns = 0, -1
    axis.watchdog.armed = False
    axis.controlword = DISABLE_VOLTAGE
    if axis.fresh and is_off(axis.feedback.state):
        axis.sent_target = axis.feedback.position


@compiled
def _enable(axis: Axis) -> None:
    """The target is where the shaft stands, before the drive has any torque."""
    state = axis.feedback.state
    # A drive that is still on, or a shaft that its brake is still stopping, has no pose to hold.
    at_rest = (
        state != DriveState.OPERATION_ENABLED and axis.brake.state != BrakeState.WAIT_HOLD_DELAY
    )
    if not axis.powering and axis.fresh and at_rest:
        axis.powering = True
        axis.sent_target = axis.feedback.position
        axis.watchdog.torque_cycles = axis.watchdog.error_cycles = 0
    elif not axis.powered and not axis.brake.present and axis.fresh and is_off(state):
        axis.sent_target = axis.feedback.position  # Under a brake, gravity would drag it along.
    axis.controlword = enabling_word(state) if axis.powering else DISABLE_VOLTAGE


@compiled
def _serve_home(cell: Cell, axis: Axis) -> None:
    axis.mode, axis.controlword = cell.home.mode, cell.home.controlword
    if axis.brake.state != BrakeState.RELEASED:
        axis.controlword &= ~START_HOMING
    axis.powering = axis.controlword & ENABLE_OPERATION == ENABLE_OPERATION
    axis.powered &= axis.powering
    # Back in CSP with torque on, following the feedback any longer would let the axis creep.
    if not (axis.powered and axis.mode == axis.feedback.mode == DriveMode.CSP):
        axis.sent_target = axis.feedback.position


@compiled
def _stand_still(axis: Axis) -> None:
    axis.target = axis.sent_target
    axis.position, axis.velocity = to_logical(axis, axis.target), 0.0
    axis.rate_credit = 1.0


@compiled
def _encode(cell: Cell, axis: Axis, image: Image) -> None:
    pdo, outputs = axis.pdo, image.outputs
    outward = points_outward(limits_in_force(cell, axis), axis.position, axis.velocity)
    velocity = 0.0 if outward else axis.velocity
    axis.target_velocity = max(-INT32_MAX, min(rounded(velocity * axis.limits.scale), INT32_MAX))
    axis.sent_target = axis.target
    write(outputs, pdo.cw, 2, axis.controlword)
    write(outputs, pdo.target_pos, 4, axis.target)
    if pdo.mode != UNMAPPED:
        write(outputs, pdo.mode, 1, axis.mode)
    if pdo.target_vel != UNMAPPED:
        write(outputs, pdo.target_vel, 4, axis.target_velocity)
    if pdo.max_profile_vel != UNMAPPED:
        write(outputs, pdo.max_profile_vel, 4, axis.limits.speed_cap_counts_per_s)
