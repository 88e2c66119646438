"""The quickest change to a steady velocity: acceleration ramps to a peak, stays, and ramps to 0.

It is exact in continuous time, so it holds for a cycle of any length, and planning it again from
any point on the way gives the same curve. Jogs, streams and their stop ramps are all made of it.
"""

import math
from typing import NamedTuple

from servocell.cycle.jit import compiled
from servocell.cycle.scaling import one_count, steps_outward
from servocell.ipc.state import Axis, Limits


class State(NamedTuple):
    position: float
    velocity: float
    acceleration: float


class Effort(NamedTuple):
    """The most that a change may use."""

    acceleration: float
    jerk: float


class Change(NamedTuple):
    peak: float
    rise_s: float
    level_s: float
    fall_s: float
    lead: float  # how far it ends ahead of a point that had the steady velocity all along


@compiled
def change(state: State, velocity: float, effort: Effort) -> Change:
    excess, start = state.velocity - velocity, state.acceleration
    if excess == 0 and start == 0:
        return Change(0.0, 0.0, 0.0, 0.0, 0.0)
    per_jerk = 1 / effort.jerk
    sign = -1.0 if excess + start * abs(start) * per_jerk / 2 > 0 else 1.0
    reachable = math.sqrt(max(start * start / 2 - sign * excess * effort.jerk, 0.0))
    peak = sign * min(reachable, effort.acceleration)
    rise_s, fall_s = abs(peak - start) * per_jerk, abs(peak) * per_jerk
    risen = excess + (start + peak) / 2 * rise_s
    level_s = max(0.0, -risen / peak - fall_s / 2) if reachable > effort.acceleration else 0.0
    lead = (excess + (2 * start + peak) * rise_s * (1 / 6)) * rise_s
    lead += (risen + peak * level_s / 2) * level_s - peak * fall_s * fall_s * (1 / 6)
    return Change(peak, rise_s, level_s, fall_s, lead)


@compiled
def after(state: State, velocity: float, effort: Effort, seconds: float) -> State:
    """That far into the change, or past its end."""
    peak, rise_s, level_s, fall_s, lead = change(state, velocity, effort)
    if seconds >= rise_s + level_s:
        left_s = max(0.0, rise_s + level_s + fall_s - seconds)
        acceleration = math.copysign(min(effort.jerk * left_s, abs(peak)), peak)
        position = state.position + velocity * seconds + lead + acceleration * left_s**2 * (1 / 6)
        return State(position, velocity - acceleration * left_s / 2, acceleration)
    start, rising_s = state.acceleration, min(seconds, rise_s)
    reached = start + math.copysign(effort.jerk * rising_s, peak - start)
    risen, level_s = state.velocity + (start + reached) / 2 * rising_s, seconds - rising_s
    moved = (state.velocity + (2 * start + reached) * rising_s * (1 / 6)) * rising_s
    moved += (risen + reached * level_s / 2) * level_s
    return State(state.position + moved, risen + reached * level_s, reached)


@compiled
def stops_inside(axis: Axis, limits: Limits, step: State, braking: Effort) -> bool:
    """Whether the axis may take this step: it, and a stop from there, keep clear of the limits."""
    position, velocity, acceleration = step
    rest = turn = position + change(step, 0.0, braking).lead
    if velocity * acceleration < 0 and acceleration**2 > 2 * braking.jerk * abs(velocity):
        turn = position + 2 / 3 * velocity * abs(velocity / acceleration)  # It backs up, by here.
    margin = -0.5 * one_count(axis)
    return not (
        steps_outward(limits, axis.position, position, margin)
        or steps_outward(limits, position, turn, margin)
        or steps_outward(limits, position, rest, margin)
    )


@compiled
def state_of(axis: Axis) -> State:
    return State(axis.position, axis.velocity, axis.acceleration)
