"""The one path by which power is taken away, whatever the cause."""

from servocell.contract.codes import (
    Cause,
    CommandReason,
    Commissioning,
    Gate,
    JogReason,
    MotionMode,
    MotionPhase,
)
from servocell.cycle.jit import compiled
from servocell.cycle.motion import end_motion, retire_prepared
from servocell.cycle.notices import answer, notify, set_power
from servocell.cycle.terminal import disarm_io
from servocell.ipc.messages import News
from servocell.ipc.state import Cell


@compiled
def inhibit(cell: Cell) -> None:
    """Carry out `cell.pending`. Nothing that was asked for before it can act afterwards."""
    cause = cell.pending
    cell.pending = Cause.NONE
    cell.generation += 1
    powered = cell.armed or cell.enable_mask != 0 or cell.home.phase == Commissioning.ACTIVE
    if powered or cause != Cause.STOP:  # A Stop that only tidies up must not hide the real cause.
        cell.cause, cell.cause_axis, cell.cause_ns = cause, cell.pending_axis, cell.now_ns

    if cause == Cause.CLOCK_REGRESSION:
        cell.jog.end_reason = JogReason.CLOCK_RESET
    else:
        cell.jog.end_reason = JogReason.NOT_READY if cell.grant.active else JogReason.AUTHORITY_LOST
    if cause == Cause.FAULT:
        end_motion(cell, MotionPhase.FAULTED)
    elif cell.motion.mode != MotionMode.IDLE:
        cell.motion.stale_command = not cell.grant.active
        end_motion(cell, MotionPhase.ABORTED)
    retire_prepared(cell)
    cell.motion.paused = False

    set_power(cell, 0, False)
    disarm_io(cell)
    if cell.home.phase == Commissioning.ACTIVE:
        cell.home.phase = Commissioning.DRAINING
        cell.home.service_mask = 0
    if cell.reset.active:
        cell.reset.active = False
        cell.culprit = -1
        answer(cell, cell.reset.command, CommandReason.NOT_READY, Gate.STALE_GENERATION)
    notice = notify(cell, News.FENCED)
    notice.reason, notice.axis = cause, cell.pending_axis
