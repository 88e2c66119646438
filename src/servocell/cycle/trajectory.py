"""A plan's life in the cycle: commit, Start, alignment, play and settling."""

import math

from servocell.contract.codes import (
    RESIDENT_PLANS,
    Fault,
    Gate,
    MotionEvent,
    MotionMode,
    MotionPhase,
)
from servocell.cycle.curve import propose, reach
from servocell.cycle.faults import trip
from servocell.cycle.jit import compiled
from servocell.cycle.motion import begin_motion, end_motion, take_step
from servocell.cycle.retiming import retimed
from servocell.cycle.scaling import NS_PER_S, one_count, steps_outward, to_counts, to_logical
from servocell.cycle.workspace import Slot
from servocell.ipc.messages import Command
from servocell.ipc.state import PLAN_SLOTS, Cell


@compiled
def find_plan(cell: Cell, handle: int) -> int:
    """Its slot, or −1."""
    for slot in range(PLAN_SLOTS):
        if handle and cell.plans[slot].handle == handle:
            return slot
    return -1


@compiled
def has_room(cell: Cell) -> bool:
    resident = 0
    for plan in cell.plans:
        resident += plan.handle != 0
    return resident < RESIDENT_PLANS


@compiled
def start(cell: Cell, slot: Slot, index: int, command: Command) -> Gate:
    """The last of the start gate: the first point against the held one."""
    plan = cell.plans[index]
    widest = 0
    for axis in cell.axes[: cell.axis_count]:
        if plan.mask & axis.bit:
            first = to_counts(axis, slot.positions[axis.index])
            held = to_logical(axis, axis.sent_target)
            if steps_outward(axis.limits, held, to_logical(axis, first), 0.501 * one_count(axis)):
                cell.culprit = axis.index
                return Gate.OUTSIDE_LIMITS_OUTWARD
            widest = max(widest, abs(first - axis.sent_target))
    alignment_ns = _time_alignment(cell, slot, plan.mask) if widest > 1 else 0
    if alignment_ns < 0:
        return Gate.DISCONTINUITY

    begin_motion(cell, MotionMode.TRAJECTORY, plan.mask, command)
    motion = cell.motion
    motion.handle, motion.slot = plan.handle, index
    motion.last_event = MotionEvent.TRAJECTORY_EXECUTING
    motion.alignment_ns, motion.settling_ns, motion.rate = alignment_ns, -1, 1.0
    motion.next_marker = slot.knots[0].next_marker
    reach(cell, 0.0, 0)
    for axis in cell.axes[: cell.axis_count]:
        axis.settled = False
        axis.alignment_from = axis.position
        if plan.mask & axis.bit and widest == 1:
            axis.rate_credit = 2.0  # Or that one count would use up the credit for rounding.
    return Gate.READY


@compiled
def _time_alignment(cell: Cell, slot: Slot, mask: int) -> int:
    """How long it takes to close a small gap, in whole cycles. A large one latches, giving −1."""
    seconds = 0.0
    for axis in cell.axes[: cell.axis_count]:
        if mask & axis.bit:
            limits = axis.limits
            gap = abs(slot.positions[axis.index] - axis.position)
            at_rest = not slot.knots[0].has_velocity or slot.velocities[axis.index] == 0
            bound = limits.alignment_counts * one_count(axis)
            if gap > bound or not at_rest:
                cell.culprit = axis.index
                trip(cell, Fault.START_DISCONTINUITY, axis.index, gap, bound if at_rest else 0.0)
                return -1
            by_speed = 2 * gap / limits.max_velocity
            seconds = max(seconds, max(by_speed, math.sqrt(6 * gap / limits.halt_acceleration)))
    return math.ceil(seconds * NS_PER_S / cell.cycle_ns) * cell.cycle_ns


@compiled
def play(cell: Cell, slot: Slot) -> None:
    motion = cell.motion
    if motion.alignment_ns:
        if cell.now_ns - motion.start_ns < motion.alignment_ns:
            _align(cell, slot, (cell.now_ns - motion.start_ns) / motion.alignment_ns)
            return
        motion.alignment_ns, motion.start_ns = 0, cell.now_ns
    wanted = 0.0 if motion.paused else motion.speed
    plan_ns, step_ns = motion.plan_ns, float(cell.elapsed_ns)
    if cell.now_ns == motion.start_ns:
        motion.rate = wanted
    elif motion.rate == wanted:
        plan_ns += wanted * step_ns
    else:
        plan_ns, motion.rate = retimed(cell, slot, plan_ns, motion.rate, wanted, step_ns)
    reach(cell, plan_ns, propose(cell, slot, plan_ns, motion.rate))
    take_step(cell)


@compiled
def _align(cell: Cell, slot: Slot, u: float) -> None:
    """A quintic, so that velocity and acceleration are zero at both ends."""
    seconds = cell.motion.alignment_ns / NS_PER_S
    for axis in cell.axes[: cell.axis_count]:
        if cell.motion.mask & axis.bit:
            gap = slot.positions[axis.index] - axis.alignment_from
            axis.position = axis.alignment_from + gap * u * u * u * (10 + u * (6 * u - 15))
            axis.velocity = gap * 30 * u * u * (1 - u) * (1 - u) / seconds


@compiled
def settle(cell: Cell, slot: Slot) -> None:
    """From the last point on, wait for every axis to arrive."""
    motion = cell.motion
    if motion.settling_ns < 0:
        past_end_ns = int(motion.plan_ns) - slot.knots[motion.point].time_ns
        motion.settling_ns = max(0, min(past_end_ns, cell.witnessed_ns))
    else:
        motion.settling_ns += cell.witnessed_ns
    complete = True
    for axis in cell.axes[: cell.axis_count]:
        if not motion.mask & axis.bit:
            continue
        limits = axis.limits
        error = abs(axis.target - axis.feedback.position)
        in_time = axis.settled or motion.settling_ns <= limits.completion_timeout_ns
        if not axis.fresh:
            complete = False
        elif error <= limits.completion_counts and in_time:
            axis.settled = True
        else:
            complete = False
            if motion.settling_ns >= limits.completion_timeout_ns:
                unit = one_count(axis)
                bound = limits.completion_counts * unit
                trip(cell, Fault.COMPLETION_TIMEOUT, axis.index, error * unit, bound)
    if complete:
        end_motion(cell, MotionPhase.COMPLETED)
