"""Fault reset: give faulted drives their edge, then clear everything selected or nothing."""

from servocell.contract.codes import (
    FAULT_COUNT,
    RECOVERY,
    CommandReason,
    DriveMode,
    DriveState,
    Fault,
    Gate,
    MotionEvent,
    MotionPhase,
    Recovery,
)
from servocell.cycle.cia402 import is_faulted
from servocell.cycle.gate import authority_gate, is_busy, is_valid_mask
from servocell.cycle.intrinsics import copy
from servocell.cycle.jit import compiled
from servocell.cycle.notices import answer, notify
from servocell.cycle.receive import forget_verification
from servocell.cycle.watchdog import is_clear
from servocell.ipc.messages import Command, News
from servocell.ipc.state import AlarmVerdict, Axis, Cell

# The bit is held low first, so that a drive that samples slowly sees an edge on every attempt.
_LOW_CYCLES = 8
_PULSE_END = _LOW_CYCLES + 20
_MAX_DELAY_NS = 3_000_000_000
_NEVER_CLEARS = sum(1 << f for f, rule in RECOVERY.items() if rule == Recovery.RESTART_REQUIRED)
_ALWAYS_CLEARS = sum(1 << f for f, rule in RECOVERY.items() if rule == Recovery.RESET_CLEARS) | (
    1 << Fault.POSITION_RATE
)


@compiled
def begin_reset(cell: Cell, command: Command) -> Gate:
    """Where this passes, `advance_reset` gives the answer."""
    gate = authority_gate(cell, command)
    if gate != Gate.READY:
        return gate
    if not is_valid_mask(cell, command.mask):
        return Gate.INVALID_MASK
    if is_busy(cell):
        return Gate.BUSY
    if cell.armed:
        return Gate.STILL_POWERED
    cell.reset.active = True
    cell.reset.cycles = cell.reset.delayed_ns = cell.reset.waited_ns = cell.reset.pulse_mask = 0
    copy(cell.reset.command, command)
    return Gate.READY


@compiled
def wants_reset_bit(cell: Cell, axis: Axis) -> bool:
    reset = cell.reset
    pulsing = reset.active and _LOW_CYCLES < reset.cycles <= _PULSE_END
    in_fault = axis.fresh and axis.feedback.state == DriveState.FAULT
    return pulsing and in_fault and not axis.alarm.undecided and reset.pulse_mask & axis.bit != 0


@compiled
def advance_reset(cell: Cell) -> None:
    reset = cell.reset
    if reset.cycles == _LOW_CYCLES and not _choose_pulses(cell):
        reset.delayed_ns += cell.witnessed_ns
        return
    reset.cycles += 1
    if reset.cycles > _PULSE_END:
        reset.waited_ns += cell.witnessed_ns
    cell.culprit = -1
    for axis in cell.axes[: cell.axis_count]:
        if reset.command.mask & axis.bit:
            unsettled = is_faulted(axis.feedback.state) or axis.alarm.undecided
            if unsettled and reset.waited_ns <= axis.leave_fault_ns:
                return
            if cell.culprit < 0 and _persists(cell, axis):
                cell.culprit = axis.index

    reset.active = False
    reset.sequence = reset.command.sequence
    reset.refused = cell.culprit >= 0
    for fault in range(FAULT_COUNT):
        reset.masks[fault] = cell.latches[fault].mask & reset.command.mask
        reset.rehome_masks[fault] = cell.latches[fault].rehome_mask & reset.command.mask
    if not reset.refused:
        _clear(cell)
    reason = CommandReason.NOT_READY if reset.refused else CommandReason.NONE
    answer(cell, reset.command, reason, Gate.FAULT_PERSISTS)


@compiled
def _choose_pulses(cell: Cell) -> bool:
    """False while it is worth waiting for an alarm's name, or for a pause between tries."""
    reset, mask = cell.reset, 0
    for axis in cell.axes[: cell.axis_count]:
        alarm = axis.alarm
        if not reset.command.mask & axis.bit or alarm.verdict == AlarmVerdict.BARRED:
            continue
        if not alarm.faulted or (not alarm.undecided and cell.now_ns >= alarm.next_reset_ns):
            mask |= axis.bit
        elif reset.delayed_ns < _MAX_DELAY_NS:
            return False
    reset.pulse_mask = mask
    for axis in cell.axes[: cell.axis_count]:
        if mask & axis.bit and axis.alarm.faulted:
            axis.alarm.next_reset_ns = cell.now_ns + axis.alarm.reset_interval_ns
    return True


@compiled
def _persists(cell: Cell, axis: Axis) -> bool:
    if is_faulted(axis.feedback.state):
        return True
    for fault in range(FAULT_COUNT):
        if not cell.latches[fault].mask & axis.bit or _ALWAYS_CLEARS >> fault & 1:
            continue
        if _NEVER_CLEARS >> fault & 1 or not axis.fresh:
            return True
        if fault == Fault.DRIVE_READINESS:
            if axis.alarm.active or axis.feedback.mode != DriveMode.CSP:
                return True
        elif (
            fault != Fault.BUS_TRANSPORT and axis.encoder.present and not axis.encoder.source_valid
        ):
            return True
        if fault == Fault.COLLISION_WATCHDOG and not is_clear(axis):
            return True
    return False


@compiled
def _clear(cell: Cell) -> None:
    masks = cell.reset.masks
    if masks[Fault.DRIVE_READINESS] or masks[Fault.BUS_TRANSPORT]:
        forget_verification(cell)
    cell.fault_bits = cell.fault_mask = 0
    for fault in range(FAULT_COUNT):
        latch = cell.latches[fault]
        if masks[fault]:
            latch.mask &= ~masks[fault]
            latch.rehome_mask &= ~masks[fault]
            notice = notify(cell, News.FAULT_CLEARED)
            notice.reason, notice.mask = fault, masks[fault]
        if latch.mask:
            cell.fault_bits |= 1 << fault
            cell.fault_mask |= latch.mask
    if not cell.fault_mask:
        cell.motion.phase = MotionPhase.IDLE
        cell.motion.last_event = MotionEvent.DISARMED
