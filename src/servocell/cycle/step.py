"""One cycle, as a pure function: it does no I/O, reads no clock and allocates nothing."""

from servocell.contract.codes import (
    Cause,
    Commissioning,
    Fault,
    GrantReason,
    HaltKind,
    MotionMode,
    MotionPhase,
)
from servocell.cycle.commands import take_commands
from servocell.cycle.commissioning import advance_commissioning
from servocell.cycle.faults import GROUP, trip
from servocell.cycle.guards import guard
from servocell.cycle.halt import slow_down
from servocell.cycle.inhibit import inhibit
from servocell.cycle.jit import compiled
from servocell.cycle.jog import check_jog_deadline
from servocell.cycle.jog_ramp import advance_jog
from servocell.cycle.lease import check_lease, revoke
from servocell.cycle.markers import fire_markers
from servocell.cycle.motion import end_motion
from servocell.cycle.permit import send
from servocell.cycle.power import supervise_power
from servocell.cycle.receive import receive
from servocell.cycle.reports import take_report
from servocell.cycle.reset import advance_reset
from servocell.cycle.terminal import read_terminal
from servocell.cycle.trajectory import play, settle
from servocell.cycle.workspace import Workspace
from servocell.ipc.messages import Inbox
from servocell.ipc.state import Cell


@compiled
def step(cell: Cell, work: Workspace, inbox: Inbox, now_ns: int, lateness_ns: int) -> None:
    """From the inputs in `work.image` to its outputs."""
    _advance_clock(cell, now_ns, lateness_ns)
    check_lease(cell, inbox)
    _check_lateness(cell)
    receive(cell, work.image)
    if cell.io.configured:
        read_terminal(cell, work.image)
    supervise_power(cell)
    if cell.pending:
        inhibit(cell)

    if work.reports_head != cell.reports_taken:
        take_report(cell, work, inbox)
    check_jog_deadline(cell)
    take_commands(cell, work, inbox)
    if cell.reset.active:
        advance_reset(cell)

    _move(cell, work)
    if cell.pending:
        inhibit(cell)
    send(cell, work.image)


@compiled
def _advance_clock(cell: Cell, now_ns: int, lateness_ns: int) -> None:
    cell.elapsed_ns = now_ns - cell.now_ns if cell.cycle else cell.cycle_ns
    if cell.elapsed_ns < 0:
        cell.elapsed_ns = 0
        cell.grant.clock_regressed = True
        cell.grant.reason = GrantReason.CLOCK_REGRESSION
        revoke(cell, Cause.CLOCK_REGRESSION)
    cell.witnessed_ns = min(cell.elapsed_ns, 2 * cell.cycle_ns)
    cell.now_ns, cell.lateness_ns = now_ns, lateness_ns
    cell.cycle += 1


@compiled
def _check_lateness(cell: Cell) -> None:
    """A cycle that ends too late makes the next one wake too late, so one check covers both."""
    powered = cell.armed or cell.enable_mask != 0 or cell.home.phase == Commissioning.ACTIVE
    if cell.lateness_ns > cell.max_lateness_ns and powered and not cell.pending:
        trip(
            cell, Fault.CYCLE_DEADLINE, GROUP, float(cell.lateness_ns), float(cell.max_lateness_ns)
        )


@compiled
def _move(cell: Cell, work: Workspace) -> None:
    """Targets, guards, markers, completion. A fault on the way beats what comes after it."""
    motion = cell.motion
    slot = work.slots[motion.slot]
    playing = motion.mode == MotionMode.TRAJECTORY and motion.halt == HaltKind.NONE
    stopped = False
    if playing:
        play(cell, slot)
    elif motion.mode == MotionMode.TRAJECTORY:
        stopped = slow_down(cell, slot)
    elif cell.jog.commissioning:
        stopped = advance_commissioning(cell)
    elif motion.mode == MotionMode.JOG:
        stopped = advance_jog(cell)
    guard(cell)
    begun = not motion.alignment_ns and (motion.rate > 0 or motion.plan_ns > 0)
    if playing and begun and not cell.pending:
        fire_markers(cell, slot)
        if not motion.points_left and not cell.pending:
            settle(cell, slot)
    elif stopped and not cell.pending:
        end_motion(cell, MotionPhase.ABORTED if motion.halt else MotionPhase.COMPLETED)
