"""How a stream moves: each axis by itself, to its target in the least time that its limits allow.

An axis heads for full speed until matching the target's velocity would just bring it onto the
target, and then matches it. With a target that stands still, that is the time-optimal move.
"""

import math

from servocell.contract.codes import JogReason
from servocell.cycle.jit import compiled
from servocell.cycle.s_curve import Effort, State, after, change, state_of, stops_inside
from servocell.cycle.scaling import NS_PER_S, one_count
from servocell.ipc.messages import Command
from servocell.ipc.state import Axis, Cell

_CLOSE_COUNTS = 0.01  # It aims to end short of the target, by no more than this.
_MAX_TRIES = 24


@compiled
def target_refusal(cell: Cell, command: Command) -> JogReason:
    if command.mask != cell.jog.mask:
        return JogReason.INVALID_VECTOR
    for axis in cell.axes[: cell.axis_count]:
        if command.mask & axis.bit:
            position, limits = command.position[axis.index], axis.limits
            if not (math.isfinite(position) and math.isfinite(command.velocity[axis.index])):
                return JogReason.INVALID_VECTOR
            if not limits.min_position <= position <= limits.max_position:
                return JogReason.OUTSIDE_LIMITS_OUTWARD
            if not cell.jog.has_input and abs(position - axis.position) > limits.stream_tolerance:
                return JogReason.NOT_READY
    return JogReason.NONE


@compiled
def adopt_target(cell: Cell, command: Command) -> None:
    for axis in cell.axes[: cell.axis_count]:
        limits = axis.limits
        axis.goal = command.position[axis.index]
        if command.mask & axis.bit:
            top = limits.max_velocity
            axis.request = min(max(command.velocity[axis.index], -top), top)
        axis.braking, axis.braking_jerk = limits.halt_acceleration, limits.max_jerk


@compiled
def advance_stream(cell: Cell, seconds: float) -> None:
    age_s = (cell.now_ns - cell.jog.origin_ns) / NS_PER_S - seconds  # when this step begins
    for axis in cell.axes[: cell.axis_count]:
        if cell.jog.mask & axis.bit:
            follow(axis, axis.goal + axis.request * age_s, axis.request, seconds)


@compiled
def follow(axis: Axis, position: float, velocity: float, seconds: float) -> None:
    """One step after a target that is now at `position`. Only a moving one can lead outside."""
    limits = axis.limits
    effort = Effort(limits.halt_acceleration, limits.max_jerk)
    step = _pursue(axis, effort, position, velocity, seconds)
    if velocity != 0 and not stops_inside(axis, limits, step, effort):
        inside = min(max(position, limits.min_position), limits.max_position)
        step = _pursue(axis, effort, inside, 0.0, seconds)
    axis.position, axis.velocity, axis.acceleration = step


@compiled
def _pursue(axis: Axis, effort: Effort, position: float, velocity: float, seconds: float) -> State:
    """Find the moment within the step at which to stop closing in, by the Illinois method."""
    start = step = state_of(axis)
    gap = position - start.position - change(start, velocity, effort).lead
    sign, slack = math.copysign(1.0, gap), _CLOSE_COUNTS / 2 * one_count(axis)
    early_s, early_miss, was_early = 0.0, abs(gap) - slack, False
    late_s, late_miss, moment_s = seconds, 0.0, seconds
    for _ in range(_MAX_TRIES if early_miss > slack else 0):
        tried = after(start, sign * axis.limits.max_velocity, effort, moment_s)
        gap = position + velocity * moment_s - tried.position - change(tried, velocity, effort).lead
        miss = sign * gap - slack
        if miss < -slack:
            late_s, late_miss = moment_s, miss
            early_miss *= 1.0 if was_early else 0.5
        elif moment_s == seconds:
            return tried
        else:
            step, early_s, early_miss = tried, moment_s, miss
            late_miss *= 0.5 if was_early else 1.0
            if miss <= slack:
                break
        was_early = miss > 0
        moment_s = early_s + (late_s - early_s) * early_miss / (early_miss - late_miss)
    return after(step, velocity, effort, seconds - early_s)
