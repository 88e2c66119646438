"""Taking rt-control's commands. Each is copied before it is looked at, and answered once."""

from servocell.contract.codes import CommandReason, Gate, HaltKind, JogReason, MotionMode, Op
from servocell.cycle.gate import (
    authority_gate,
    axes_gate,
    cell_gate,
    is_busy,
    power_gate,
    start_gate,
)
from servocell.cycle.halt import begin_halt
from servocell.cycle.home import begin_home
from servocell.cycle.intrinsics import copy, fence
from servocell.cycle.jit import compiled
from servocell.cycle.jog import begin_jog, close_jog, end_jog, legacy_jog, take_input
from servocell.cycle.lease import grant_or_renew, holds_grant
from servocell.cycle.motion import is_running, retire_plan
from servocell.cycle.notices import answer, set_power
from servocell.cycle.reset import begin_reset
from servocell.cycle.terminal import arm_io, disarm_io, keep_outputs, set_outputs
from servocell.cycle.trajectory import find_plan, start
from servocell.cycle.watchdog import forget_peaks
from servocell.cycle.workspace import Workspace
from servocell.ipc.messages import COMMAND_SLOTS, Command, Inbox
from servocell.ipc.state import Cell

_MAX_PER_CYCLE = 8

Outcome = tuple[CommandReason, Gate]


@compiled
def take_commands(cell: Cell, work: Workspace, inbox: Inbox) -> None:
    """Whatever was issued after this cycle woke is left for the next, so its times make sense."""
    command = work.command
    head, jog_head = inbox.commands.head, inbox.jog.head
    fence()
    for _ in range(_MAX_PER_CYCLE):
        if cell.commands_taken >= head or cell.pending:
            break
        copy(command, inbox.commands.entries[cell.commands_taken % COMMAND_SLOTS])
        if command.issued_ns > cell.now_ns:
            break
        cell.commands_taken += 1
        cell.culprit = -1
        _execute(cell, work, command)
    if jog_head != cell.jog_inputs_taken:
        copy(command, inbox.jog.entries[(jog_head - 1) % COMMAND_SLOTS])
        intact = inbox.jog.head - jog_head < COMMAND_SLOTS - 1
        if intact and command.issued_ns <= cell.now_ns:
            cell.jog_inputs_taken = jog_head
            take_input(cell, command)


@compiled
def reason_for(gate: Gate) -> CommandReason:
    if gate == Gate.READY:
        return CommandReason.NONE
    if gate == Gate.BUSY or gate == Gate.PAUSED:
        return CommandReason.MODE_CONFLICT
    if gate == Gate.STALE_GENERATION or gate == Gate.INVALID_MASK:
        return CommandReason.INVALID_COMMAND
    if gate == Gate.OUTSIDE_LIMITS_OUTWARD:
        return CommandReason.OUTSIDE_LIMITS_OUTWARD
    if gate == Gate.DISCONTINUITY:
        return CommandReason.INVALID_TRAJECTORY
    return CommandReason.NOT_READY


@compiled
def _execute(cell: Cell, work: Workspace, command: Command) -> None:
    operation = command.operation
    reason, gate = 0, Gate.READY
    if operation == Op.ACQUIRE or operation == Op.RENEW:
        reason = grant_or_renew(cell, command)
    elif (
        operation == Op.BEGIN_JOG
        or operation == Op.BEGIN_COMMISSIONING_JOG
        or operation == Op.BEGIN_STREAM
        or operation == Op.END_JOG
    ):
        reason, gate = _control_jog(cell, command)
    elif operation == Op.TRAJECTORY_START or operation == Op.TRAJECTORY_DISCARD:
        reason, gate = _control_plan(cell, work, command)
    elif operation == Op.HALT:
        reason, gate = _halt(cell, work, command)
    elif operation == Op.SET_SPEED or operation == Op.PAUSE or operation == Op.RESUME:
        reason, gate = _retime(cell, command)
    elif operation == Op.IO_ARM or operation == Op.SET_OUTPUTS:
        reason, gate = _control_io(cell, command)
    elif operation == Op.IO_DISARM:
        disarm_io(cell)
    elif operation == Op.JOG:
        reason, gate = legacy_jog(cell, command)
        reason = reason if gate == Gate.READY else reason_for(gate)
    else:
        if operation == Op.AXIS_ENABLE or operation == Op.ARM:
            gate = _power(cell, command)
        elif operation == Op.NATIVE_HOME:
            gate = begin_home(cell, command)
        elif operation == Op.FAULT_RESET:
            gate = begin_reset(cell, command)
            if gate == Gate.READY:
                return
        elif operation != Op.TELEMETRY_MARK:
            gate = Gate.STALE_GENERATION
        elif not holds_grant(cell, command):
            gate = Gate.NO_LEASE
        reason = reason_for(gate)
    answer(cell, command, reason, gate)


@compiled
def _power(cell: Cell, command: Command) -> Gate:
    arming = command.operation == Op.ARM
    if arming:
        command.mask = cell.enable_mask or cell.all_axes
    gate = power_gate(cell, command, command.mask)
    if gate == Gate.READY and arming:
        set_power(cell, cell.enable_mask, True)
        for axis in cell.axes[: cell.axis_count]:
            forget_peaks(axis.watchdog)
    elif gate == Gate.READY:
        set_power(cell, cell.enable_mask | command.mask, cell.armed)
    return gate


@compiled
def _control_jog(cell: Cell, command: Command) -> tuple[JogReason, Gate]:
    jog = cell.jog
    if command.operation != Op.END_JOG:
        reason, gate = begin_jog(cell, command)
        command.handle = jog.generation
    else:
        reason, gate = end_jog(cell, command), Gate.READY
    jog.ticket = command.sequence
    jog.control_reason, jog.control_accepted = reason, reason == JogReason.NONE
    return reason, gate


@compiled
def _control_plan(cell: Cell, work: Workspace, command: Command) -> Outcome:
    index = find_plan(cell, command.handle)
    if index < 0:
        return CommandReason.UNKNOWN_HANDLE, Gate.READY
    plan = cell.plans[index]
    command.mask = plan.mask
    if command.operation == Op.TRAJECTORY_DISCARD:
        gate = Gate.BUSY if is_running(cell, index) else authority_gate(cell, command)
        if gate == Gate.READY:
            plan.handle = 0
        return reason_for(gate), gate
    gate = start_gate(cell, command, plan.mask)
    if gate == Gate.READY and plan.has_markers and not cell.io.armed:
        return CommandReason.IO_NOT_ARMED, gate
    if gate == Gate.READY:
        gate = start(cell, work.slots[index], index, command)
    if gate == Gate.STALE_GENERATION or gate == Gate.OUTSIDE_LIMITS_OUTWARD:
        retire_plan(cell, plan)
    return reason_for(gate), gate


@compiled
def _halt(cell: Cell, work: Workspace, command: Command) -> Outcome:
    motion = cell.motion
    gate = authority_gate(cell, command)
    if gate == Gate.READY:
        motion.paused = False
    if gate == Gate.READY and motion.mode == MotionMode.IDLE:
        if not cell.armed:
            gate = Gate.NOT_ARMED
        elif not cell.enable_mask:
            gate = Gate.NOT_ENABLED
        elif cell.bus.fresh:
            gate = axes_gate(cell, cell.enable_mask, Gate.BRAKE_WAIT)
    elif gate == Gate.READY and motion.halt == HaltKind.NONE:
        if motion.mode == MotionMode.TRAJECTORY:
            begin_halt(cell, work.slots[motion.slot])
        else:
            motion.halt = HaltKind.ON_PATH
            if cell.jog.open:
                close_jog(cell, JogReason.CLOSED)
    return _named_reason(gate), gate


@compiled
def _retime(cell: Cell, command: Command) -> Outcome:
    """These also hold for plans yet to start, so that none can slip past a pause."""
    motion = cell.motion
    gate = authority_gate(cell, command)
    if gate != Gate.READY:
        return _named_reason(gate), gate
    if command.operation == Op.SET_SPEED:
        if not 0 <= command.speed <= 1:
            return CommandReason.INVALID_COMMAND, gate
        motion.speed = command.speed
    elif command.operation == Op.RESUME:
        motion.paused = False
    elif is_busy(cell) and motion.mode != MotionMode.TRAJECTORY:
        return CommandReason.MODE_CONFLICT, Gate.BUSY  # It would go on moving.
    else:
        motion.paused = True
    return CommandReason.NONE, gate


@compiled
def _control_io(cell: Cell, command: Command) -> Outcome:
    gate = cell_gate(cell, command, cell.all_axes)
    if gate != Gate.READY and gate != Gate.NOT_VERIFIED:
        return _named_reason(gate), gate
    cell.culprit = -1
    if command.operation == Op.IO_ARM:
        return arm_io(cell), Gate.READY
    keep_outputs(cell, command.values & ~command.mask)
    return set_outputs(cell, command.mask, command.values), Gate.READY


@compiled
def _named_reason(gate: Gate) -> CommandReason:
    """Halt and cell I/O tell the three kinds of refusal apart."""
    if gate == Gate.READY:
        return CommandReason.NONE
    if gate == Gate.NO_LEASE:
        return CommandReason.NO_GRANT
    if gate == Gate.STALE_GENERATION:
        return CommandReason.WRONG_GENERATION
    return CommandReason.INHIBITED
