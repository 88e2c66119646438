"""The checks on every enabled axis in every cycle. They trust no planner, ours included."""

from servocell.contract.codes import Fault, Gate, MotionMode
from servocell.cycle.faults import trip
from servocell.cycle.gate import drive_gate, readiness
from servocell.cycle.jit import compiled
from servocell.cycle.scaling import (
    INT32_MAX,
    INT32_MIN,
    NS_PER_S,
    is_commissioning_jog,
    limits_in_force,
    one_count,
    steps_outward,
    to_counts,
    to_logical,
)
from servocell.cycle.watchdog import watch_for_collision
from servocell.ipc.state import Axis, Cell

_ROUNDING = 1e-3  # counts


@compiled
def guard(cell: Cell) -> None:
    """Turn the commanded positions into targets, and latch whatever is out of bounds."""
    for axis in cell.axes[: cell.axis_count]:
        axis.watchdog.armed = False
        if not cell.enable_mask & axis.bit:
            continue
        axis.target = to_counts(axis, axis.position)
        if cell.motion.mask & axis.bit:
            _guard_step(cell, axis)
        if axis.powered:
            _guard_following(cell, axis)
            watch_for_collision(cell, axis)
        homed = not axis.require_home or cell.home_mask & axis.bit != 0
        entitled = homed or is_commissioning_jog(cell, axis)
        if not (entitled and cell.verified_mask & axis.bit) and not cell.fault_mask:
            trip(cell, Fault.TARGET_LEAD, axis.index, 0.0, 0.0)


@compiled
def _guard_step(cell: Cell, axis: Axis) -> None:
    limits, unit = limits_in_force(cell, axis), one_count(axis)
    step = abs(axis.target - axis.sent_target)
    allowed = limits.max_velocity / unit * cell.elapsed_ns / NS_PER_S + axis.rate_credit
    axis.rate_credit = min(1.0, max(0.0, allowed - step))
    before, after = to_logical(axis, axis.sent_target), to_logical(axis, axis.target)
    lead = abs(axis.target - axis.feedback.position)
    lead_bound = limits.target_lead_counts + _lag_allowance(axis)
    ramping = cell.motion.ramp_end_ns != 0
    gate = drive_gate(cell, axis) if is_commissioning_jog(cell, axis) else readiness(cell, axis)

    if not INT32_MIN <= axis.target <= INT32_MAX:
        trip(cell, Fault.COORDINATE_REFERENCE, axis.index, after, to_logical(axis, INT32_MAX))
    elif step > allowed + _ROUNDING:
        trip(cell, Fault.POSITION_RATE, axis.index, step * unit, allowed * unit)
    elif steps_outward(limits, before, after, (0.5 + _ROUNDING) * unit):
        limit = limits.max_position if after > before else limits.min_position
        trip(cell, Fault.TARGET_LEAD, axis.index, after, limit)
    elif axis.fresh and gate != Gate.READY:
        trip(cell, Fault.DRIVE_READINESS, axis.index, float(axis.feedback.error_code), 0.0)
    elif axis.fresh and lead > lead_bound and (ramping or cell.motion.mode == MotionMode.JOG):
        trip(cell, Fault.TARGET_LEAD, axis.index, lead * unit, lead_bound * unit)
    elif ramping and axis.velocity != 0 and cell.now_ns > cell.motion.ramp_end_ns:
        trip(cell, Fault.TARGET_LEAD, axis.index, abs(axis.velocity), 0.0)


@compiled
def _guard_following(cell: Cell, axis: Axis) -> None:
    error = abs(axis.sent_target - axis.feedback.position)
    bound = axis.limits.following_error_counts + _lag_allowance(axis)
    if not axis.fresh or error <= bound:
        axis.lagging_ns = -1
        return
    axis.lagging_ns = 0 if axis.lagging_ns < 0 else axis.lagging_ns + cell.witnessed_ns
    if axis.lagging_ns >= axis.limits.following_error_timeout_ns:
        unit = one_count(axis)
        trip(cell, Fault.FOLLOWING_ERROR, axis.index, error * unit, bound * unit)


@compiled
def _lag_allowance(axis: Axis) -> float:
    return abs(axis.velocity * axis.limits.scale) * axis.limits.lag_allowance_s
