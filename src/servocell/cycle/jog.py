"""The jog session: who may give it input, and for how long each input counts.

A stream is a jog whose inputs are positions.
"""

import math

from servocell.contract.codes import (
    MAX_AXES,
    UNSCALED_PPM,
    CommandReason,
    Gate,
    JogReason,
    MotionEvent,
    MotionMode,
    Op,
)
from servocell.cycle.commissioning import begin_commissioning
from servocell.cycle.gate import authority_gate, steering_gate
from servocell.cycle.jit import compiled
from servocell.cycle.jog_ramp import stopping_time
from servocell.cycle.motion import begin_motion, plan_ramp
from servocell.cycle.notices import notify_jog
from servocell.cycle.scaling import limits_in_force, points_outward
from servocell.cycle.stream import adopt_target, target_refusal
from servocell.ipc.messages import Command, News
from servocell.ipc.state import Cell


@compiled
def begin_jog(cell: Cell, command: Command) -> tuple[JogReason, Gate]:
    jog = cell.jog
    gate = steering_gate(cell, command)
    if gate == Gate.BUSY or gate == Gate.STILL_POWERED or gate == Gate.PAUSED:
        return JogReason.CLOSED if jog.ramping else JogReason.MODE_CONFLICT, gate
    if gate == Gate.NO_LEASE:
        return JogReason.AUTHORITY_LOST, gate
    if gate == Gate.STALE_GENERATION:
        return JogReason.WRONG_IDENTITY, gate
    if gate != Gate.READY:
        return JogReason.NOT_READY, gate
    if not _is_timely(cell, command) or cell.now_ns >= command.deadline_ns:
        return JogReason.INVALID_TIMING, gate
    _open(cell, command, False)
    if command.operation == Op.BEGIN_COMMISSIONING_JOG:
        begin_commissioning(cell)
    jog.generation += 1
    jog.source_sequence = 0
    notify_jog(cell, News.JOG_BEGAN)
    return JogReason.NONE, gate


@compiled
def end_jog(cell: Cell, command: Command) -> JogReason:
    reason = _session_refusal(cell, command)
    if reason == JogReason.NONE:
        close_jog(cell, JogReason.CLOSED)
    return reason


@compiled
def take_input(cell: Cell, command: Command) -> None:
    """A refused input changes nothing: the last good one runs to its own deadline."""
    jog = cell.jog
    jog.observed_sequence, jog.observed_origin_ns = command.source_sequence, command.origin_ns
    jog.observed_ns = cell.now_ns
    jog.update_reason = _input_refusal(cell, command)
    if jog.open:
        jog.state_reason = jog.update_reason
    if jog.update_reason == JogReason.NONE:
        jog.source_sequence = command.source_sequence
        _adopt(cell, command)


@compiled
def legacy_jog(cell: Cell, command: Command) -> tuple[CommandReason, Gate]:
    """The test-only jog: one command begins a session, or carries on the one it began."""
    jog = cell.jog
    goes_on = cell.motion.mode == MotionMode.JOG and jog.legacy and not cell.motion.halt
    gate = authority_gate(cell, command) if goes_on else steering_gate(cell, command)
    if goes_on and command.mask & ~jog.mask:
        gate = Gate.BUSY
    if gate != Gate.READY:
        return CommandReason.NOT_READY, gate
    reason = _vector_refusal(cell, command)
    if reason == JogReason.OUTSIDE_LIMITS_OUTWARD:
        return CommandReason.NOT_READY, Gate.OUTSIDE_LIMITS_OUTWARD
    lasts = cell.now_ns < command.deadline_ns <= cell.now_ns + cell.max_input_age_ns
    if reason != JogReason.NONE or _speed_scale(cell, command) < 1 or not lasts:
        return CommandReason.INVALID_COMMAND, gate
    if goes_on:
        command.mask = jog.mask
    _open(cell, command, True)
    _adopt(cell, command)
    return CommandReason.NONE, gate


@compiled
def check_jog_deadline(cell: Cell) -> None:
    jog = cell.jog
    if jog.open and cell.now_ns >= jog.deadline_ns:
        jog.state_reason = JogReason.EXPIRED
        notify_jog(cell, News.JOG_EXPIRED)
        close_jog(cell, JogReason.EXPIRED)
        if jog.legacy:
            cell.motion.last_event = MotionEvent.JOG_TIMEOUT
            cell.motion.stale_command = True


@compiled
def close_jog(cell: Cell, reason: JogReason) -> None:
    """No more input. The axes stay reserved until the ramp is over."""
    jog = cell.jog
    jog.open, jog.ramping = False, True
    jog.state_reason, jog.end_reason = JogReason.RAMPING, reason
    for axis in cell.axes[: cell.axis_count]:
        axis.request = 0.0
    plan_ramp(cell, stopping_time(cell))
    notify_jog(cell, News.JOG_RAMPING)


@compiled
def _open(cell: Cell, command: Command, legacy: bool) -> None:
    jog = cell.jog
    start_ns = cell.motion.start_ns if cell.motion.mode == MotionMode.JOG else cell.now_ns
    begin_motion(cell, MotionMode.JOG, command.mask, command)
    cell.motion.start_ns, cell.motion.ramp_end_ns = start_ns, 0
    jog.open, jog.ramping, jog.legacy = True, False, legacy
    jog.stream = command.operation == Op.BEGIN_STREAM
    jog.mask, jog.origin_ns, jog.deadline_ns = command.mask, command.origin_ns, command.deadline_ns
    jog.state_reason = jog.update_reason = JogReason.NONE
    jog.speed_scale, jog.scale_ppm = 1.0, UNSCALED_PPM


@compiled
def _adopt(cell: Cell, command: Command) -> None:
    jog = cell.jog
    jog.has_input = True
    jog.origin_ns, jog.deadline_ns = command.origin_ns, command.deadline_ns
    if jog.stream:
        adopt_target(cell, command)
        return
    jog.speed_scale = _speed_scale(cell, command)
    for axis in cell.axes[: cell.axis_count]:
        wanted = command.velocity[axis.index] if command.mask & axis.bit else 0.0
        axis.request = wanted * jog.speed_scale


@compiled
def _speed_scale(cell: Cell, command: Command) -> float:
    """One factor for the whole vector, so that too fast an input keeps its direction."""
    scale = 1.0
    for axis in cell.axes[: cell.axis_count]:
        speed, limit = abs(command.velocity[axis.index]), limits_in_force(cell, axis).max_velocity
        if speed > limit:
            scale = min(scale, limit / speed)
    return scale


@compiled
def _session_refusal(cell: Cell, command: Command) -> JogReason:
    if not cell.grant.active:
        return JogReason.AUTHORITY_LOST
    if authority_gate(cell, command) != Gate.READY:
        return JogReason.WRONG_IDENTITY
    if not command.handle or command.handle != cell.jog.generation:
        return JogReason.INVALID_GENERATION
    if not cell.jog.open or cell.jog.legacy:
        return JogReason.CLOSED
    return JogReason.NONE


@compiled
def _input_refusal(cell: Cell, command: Command) -> JogReason:
    jog = cell.jog
    reason = _session_refusal(cell, command)
    if reason != JogReason.NONE:
        return reason
    if command.source_sequence <= jog.source_sequence:
        return JogReason.STALE_SEQUENCE
    if not command.mask or command.mask & ~jog.mask:
        return JogReason.INVALID_VECTOR
    if cell.now_ns >= command.deadline_ns:
        return JogReason.EXPIRED
    same_capture = jog.has_input and command.origin_ns == jog.origin_ns
    stretched = same_capture and command.deadline_ns > jog.deadline_ns
    if not _is_timely(cell, command) or command.origin_ns < jog.origin_ns or stretched:
        return JogReason.INVALID_TIMING
    return target_refusal(cell, command) if jog.stream else _vector_refusal(cell, command)


@compiled
def _is_timely(cell: Cell, command: Command) -> bool:
    return (
        0 < command.origin_ns <= cell.now_ns
        and command.deadline_ns <= command.origin_ns + cell.max_input_age_ns
        and command.deadline_ns <= cell.grant.deadline_ns
    )


@compiled
def _vector_refusal(cell: Cell, command: Command) -> JogReason:
    for index in range(MAX_AXES):
        velocity = command.velocity[index]
        if not math.isfinite(velocity) or (velocity != 0 and not command.mask >> index & 1):
            return JogReason.INVALID_VECTOR
    for axis in cell.axes[: cell.axis_count]:
        if points_outward(limits_in_force(cell, axis), axis.position, command.velocity[axis.index]):
            cell.culprit = axis.index
            return JogReason.OUTSIDE_LIMITS_OUTWARD
    return JogReason.NONE
