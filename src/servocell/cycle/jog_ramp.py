"""How a jog moves: all axes change speed together, and can always stop inside their travel."""

import math

from servocell.contract.codes import UNSCALED_PPM, JogReason
from servocell.cycle.jit import compiled
from servocell.cycle.motion import take_step
from servocell.cycle.notices import notify_jog
from servocell.cycle.scaling import NS_PER_S, limits_in_force, one_count, steps_outward
from servocell.ipc.messages import News
from servocell.ipc.state import Cell


@compiled
def advance_jog(cell: Cell) -> bool:
    """One step. True if it is a standstill."""
    seconds = min(cell.elapsed_ns, cell.now_ns - cell.motion.start_ns + cell.cycle_ns) / NS_PER_S
    scale = _approach_scale(cell, seconds)
    if cell.jog.open:
        _report_scale(cell, cell.jog.speed_scale * scale)
    if not (_propose_toward(cell, scale, seconds) and _can_stop_inside(cell)):
        _propose_braking(cell, seconds)
    return take_step(cell)


@compiled
def stopping_time(cell: Cell, proposed: bool) -> float:
    seconds = 0.0
    for axis in cell.axes[: cell.axis_count]:
        velocity = axis.next_velocity if proposed else axis.velocity
        seconds = max(seconds, abs(velocity) / axis.limits.jog_acceleration)
    return seconds


@compiled
def _approach_scale(cell: Cell, seconds: float) -> float:
    """The share of the request from which every axis can stop one count short of its limit."""
    together = 0.0
    for axis in cell.axes[: cell.axis_count]:
        together = max(together, abs(axis.request) / axis.limits.jog_acceleration)
    scale = 1.0
    for axis in cell.axes[: cell.axis_count]:
        if axis.request == 0 or together == 0:
            continue
        limits = limits_in_force(cell, axis)
        if axis.request > 0:
            room, toward = limits.max_position - axis.position, axis.velocity
        else:
            room, toward = axis.position - limits.min_position, -axis.velocity
        braking = abs(axis.request) / together  # Slowing together, only one axis brakes fully.
        change = braking * seconds
        square = change * change + 8 * braking * (room - one_count(axis)) - 4 * change * toward
        allowed = max(0.0, (math.sqrt(max(square, 0.0)) - change) / 2)
        scale = min(scale, allowed / abs(axis.request))
    return scale


@compiled
def _propose_toward(cell: Cell, scale: float, seconds: float) -> bool:
    """Step along the straight line to the wanted velocity. False if that is a standstill."""
    needed = 0.0
    wants_motion = False
    for axis in cell.axes[: cell.axis_count]:
        wanted = axis.request * scale
        wants_motion |= wanted != 0
        needed = max(needed, abs(wanted - axis.velocity) / axis.limits.jog_acceleration)
    share = seconds / needed if needed > seconds else 1.0
    for axis in cell.axes[: cell.axis_count]:
        axis.next_velocity = axis.velocity + (axis.request * scale - axis.velocity) * share
        axis.next_position = axis.position + (axis.velocity + axis.next_velocity) / 2 * seconds
    return wants_motion


@compiled
def _can_stop_inside(cell: Cell) -> bool:
    """Holds after every step, since braking leaves the point of rest where it is."""
    seconds = stopping_time(cell, True)
    for axis in cell.axes[: cell.axis_count]:
        rest = axis.next_position + axis.next_velocity * seconds / 2
        limits, margin = limits_in_force(cell, axis), -0.5 * one_count(axis)
        if steps_outward(limits, axis.position, axis.next_position, margin):
            return False
        if steps_outward(limits, axis.next_position, rest, margin):
            return False
    return True


@compiled
def _propose_braking(cell: Cell, seconds: float) -> None:
    needed = stopping_time(cell, False)
    left = 1 - seconds / needed if needed > seconds else 0.0
    for axis in cell.axes[: cell.axis_count]:
        axis.next_velocity = axis.velocity * left
        mean = (axis.velocity + axis.next_velocity) / 2
        axis.next_position = axis.position + mean * min(seconds, needed)


@compiled
def _report_scale(cell: Cell, scale: float) -> None:
    jog = cell.jog
    was_limited = jog.scale_ppm < UNSCALED_PPM
    jog.scale_ppm = int(scale * UNSCALED_PPM)
    reason = JogReason.LIMITED if jog.scale_ppm < UNSCALED_PPM else JogReason.NONE
    if jog.update_reason == JogReason.NONE or jog.update_reason == JogReason.LIMITED:
        jog.update_reason = jog.state_reason = reason
    if reason == JogReason.LIMITED and not was_limited:
        jog.state_reason = reason
        notify_jog(cell, News.JOG_LIMITED)
