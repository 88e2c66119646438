"""Halting a trajectory: by slowing its clock, so that it stays on its path."""

from servocell.contract.codes import HaltKind
from servocell.cycle.curve import propose, reach
from servocell.cycle.jit import compiled
from servocell.cycle.motion import plan_ramp, take_step
from servocell.cycle.retiming import retimed
from servocell.cycle.scaling import NS_PER_S
from servocell.cycle.workspace import Slot
from servocell.ipc.state import Cell

# The path is worth keeping while that takes at most this many times as long as leaving it.
_PATIENCE = 2
_PREVIEW_STEPS = 16


@compiled
def begin_halt(cell: Cell, slot: Slot) -> None:
    """A coarse preview spots a hopeless path at once; `slow_down` holds the exact bound."""
    motion = cell.motion
    seconds = _braking_time(cell, False)
    plan_ns, rate = motion.plan_ns, motion.rate
    step_ns = max(_PATIENCE * seconds * NS_PER_S / _PREVIEW_STEPS, float(cell.cycle_ns))
    for _ in range(_PREVIEW_STEPS + 1):
        if rate > 0:
            plan_ns, rate = retimed(cell, slot, plan_ns, rate, 0.0, step_ns)
    if motion.alignment_ns or rate > 0:
        _leave_path(cell)
    else:
        motion.halt = HaltKind.ON_PATH
        motion.rate = motion.rate if seconds else 0.0
        plan_ramp(cell, _PATIENCE * seconds)


@compiled
def slow_down(cell: Cell, slot: Slot) -> bool:
    """One step of the ramp. True once it stands still."""
    motion = cell.motion
    if motion.halt == HaltKind.ON_PATH:
        if motion.rate == 0:
            return True
        step_ns = float(cell.elapsed_ns)
        plan_ns, rate = retimed(cell, slot, motion.plan_ns, motion.rate, 0.0, step_ns)
        point = propose(cell, slot, plan_ns, rate)
        seconds = _braking_time(cell, True)
        if seconds == 0 or cell.now_ns + seconds * NS_PER_S <= motion.ramp_end_ns:
            motion.rate = rate
            reach(cell, plan_ns, point)
            return take_step(cell)
        _leave_path(cell)
    _brake_each_axis(cell)
    return take_step(cell)


@compiled
def _braking_time(cell: Cell, proposed: bool) -> float:
    """How long the slowest axis would take to stop by itself."""
    seconds = 0.0
    for axis in cell.axes[: cell.axis_count]:
        if cell.motion.mask & axis.bit:
            velocity = axis.next_velocity if proposed else axis.velocity
            seconds = max(seconds, abs(velocity) / axis.limits.halt_acceleration)
    return seconds


@compiled
def _leave_path(cell: Cell) -> None:
    cell.motion.halt = HaltKind.PER_AXIS
    plan_ramp(cell, _braking_time(cell, False))


@compiled
def _brake_each_axis(cell: Cell) -> None:
    elapsed = cell.elapsed_ns / NS_PER_S
    for axis in cell.axes[: cell.axis_count]:
        limits, velocity = axis.limits, axis.velocity
        axis.next_position, axis.next_velocity = axis.position, 0.0
        if velocity != 0:
            limit = limits.max_position if velocity > 0 else limits.min_position
            # A plan may stop at a limit harder than we would; then so must we.
            by_travel = max(0.0, 2 * (limit - axis.position) / velocity)
            seconds = min(abs(velocity) / limits.halt_acceleration, by_travel)
            if elapsed < seconds:
                axis.next_velocity = velocity * (1 - elapsed / seconds)
            axis.next_position += (velocity + axis.next_velocity) / 2 * min(elapsed, seconds)
