"""How any motion begins and ends."""

from servocell.contract.codes import (
    NO_POINT,
    HaltKind,
    JogReason,
    MotionEvent,
    MotionMode,
    MotionPhase,
)
from servocell.cycle.jit import compiled
from servocell.cycle.notices import notify, notify_jog, set_power
from servocell.cycle.scaling import NS_PER_S
from servocell.ipc.messages import Command, News
from servocell.ipc.state import PLAN_SLOTS, Cell, Plan


@compiled
def begin_motion(cell: Cell, mode: MotionMode, mask: int, command: Command) -> None:
    motion = cell.motion
    motion.mode = mode
    motion.phase = MotionPhase.EXECUTING
    motion.last_event = MotionEvent.NONE
    motion.mask = mask
    motion.sequence = command.sequence
    motion.start_ns = cell.now_ns
    motion.point = NO_POINT
    motion.handle = motion.points_left = 0
    motion.done = motion.stale_command = False
    motion.halt = HaltKind.NONE


@compiled
def end_motion(cell: Cell, phase: MotionPhase) -> None:
    """Every axis holds where it is. The power that a commissioning jog brought goes with it."""
    motion = cell.motion
    if motion.mode == MotionMode.TRAJECTORY:
        cell.plans[motion.slot].handle = 0
        notice = notify(cell, News.PLAN_ENDED)
        notice.handle, notice.sequence = motion.handle, motion.sequence
        notice.reason, notice.value = phase, cell.fault_bits
    elif motion.mode == MotionMode.JOG:
        jog = cell.jog
        jog.open = jog.has_input = jog.ramping = False
        jog.state_reason = jog.end_reason
        notify_jog(cell, News.JOG_ENDED)
        jog.mask = jog.deadline_ns = 0
        jog.end_reason = JogReason.NONE
        if jog.commissioning:
            jog.commissioning = False
            set_power(cell, 0, False)
    if phase == MotionPhase.FAULTED:
        motion.last_event = MotionEvent.TRAJECTORY_FAULTED
    elif phase == MotionPhase.ABORTED:
        motion.last_event = MotionEvent.TRAJECTORY_ABORTED
        motion.point = NO_POINT
    elif motion.mode == MotionMode.TRAJECTORY:
        motion.last_event = MotionEvent.TRAJECTORY_COMPLETED
    motion.mode = MotionMode.IDLE
    motion.phase = phase
    motion.mask = motion.points_left = motion.ramp_end_ns = 0
    motion.done = True
    for axis in cell.axes[: cell.axis_count]:
        axis.velocity = axis.acceleration = axis.request = 0.0


@compiled
def plan_ramp(cell: Cell, seconds: float) -> None:
    """A stop ramp starts from the last cycle's command, and has one cycle to spare."""
    last_cycle_ns = cell.now_ns - cell.elapsed_ns
    cell.motion.ramp_end_ns = last_cycle_ns + int(min(seconds, 1e6) * NS_PER_S) + cell.cycle_ns


@compiled
def take_step(cell: Cell) -> bool:
    """Command the step in `next_position` and `next_velocity`. True if it is a standstill."""
    still = True
    for axis in cell.axes[: cell.axis_count]:
        if cell.motion.mask & axis.bit:
            axis.position, axis.velocity = axis.next_position, axis.next_velocity
            still &= axis.velocity == 0
    return still


@compiled
def is_running(cell: Cell, slot: int) -> bool:
    return cell.motion.mode == MotionMode.TRAJECTORY and cell.motion.slot == slot


@compiled
def retire_plan(cell: Cell, plan: Plan) -> None:
    notify(cell, News.PLAN_RETIRED).handle = plan.handle
    plan.handle = 0


@compiled
def retire_prepared(cell: Cell) -> None:
    for slot in range(PLAN_SLOTS):
        if cell.plans[slot].handle and not is_running(cell, slot):
            retire_plan(cell, cell.plans[slot])
