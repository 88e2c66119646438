"""How a jog moves: all axes change speed together, and can always stop inside their travel."""

import math

from servocell.contract.codes import UNSCALED_PPM, JogReason
from servocell.cycle.jit import compiled
from servocell.cycle.notices import notify_jog
from servocell.cycle.s_curve import Effort, State, after, change, state_of, stops_inside
from servocell.cycle.scaling import NS_PER_S, limits_in_force, one_count
from servocell.cycle.stream import advance_stream
from servocell.ipc.messages import News
from servocell.ipc.state import Axis, Cell

_TINY = 1e-30  # keeps quotients finite


@compiled
def advance_jog(cell: Cell) -> bool:
    """One step. True once the stop ramp has reached a standstill."""
    jog = cell.jog
    seconds = min(cell.elapsed_ns, cell.now_ns - cell.motion.start_ns + cell.cycle_ns) / NS_PER_S
    if jog.open and jog.stream:
        if jog.has_input:
            advance_stream(cell, seconds)
        return False
    if jog.open:
        scale = _approach_scale(cell, seconds)
        _report_scale(cell, jog.speed_scale * scale)
        if _propose_toward(cell, scale, seconds) and _take_if_safe(cell):
            return False
    return _brake(cell, seconds) and jog.ramping


@compiled
def stopping_time(cell: Cell) -> float:
    seconds = 0.0
    for axis in cell.axes[: cell.axis_count]:
        stop = change(state_of(axis), 0.0, Effort(axis.braking, axis.braking_jerk))
        seconds = max(seconds, stop.rise_s + stop.level_s + stop.fall_s)
    return seconds


@compiled
def _approach_scale(cell: Cell, seconds: float) -> float:
    """The share of the request from which every axis can stop one count short of its limit."""
    level = rise = _TINY
    for axis in cell.axes[: cell.axis_count]:
        level = max(level, abs(axis.request) / axis.limits.jog_acceleration)
        rise = max(rise, abs(axis.request) / axis.limits.jog_jerk)
    scale, delay_s = 1.0, (seconds + rise / level) / 2
    for axis in cell.axes[: cell.axis_count]:
        if axis.request == 0:
            continue
        limits, speed = limits_in_force(cell, axis), abs(axis.request)
        if axis.request > 0:
            room, toward = limits.max_position - axis.position, axis.velocity
        else:
            room, toward = axis.position - limits.min_position, -axis.velocity
        room = max(0.0, room - one_count(axis) - toward * seconds / 2)
        # A stop from a share s of the request covers speed × s × (delay + s × level ÷ 2).
        if room < speed * (delay_s + level / 2):
            room_s = room / speed
            root_s = math.sqrt(delay_s * delay_s + 2 * level * room_s)
            scale = min(scale, 2 * room_s / (delay_s + root_s))
    return scale


@compiled
def _propose_toward(cell: Cell, scale: float, seconds: float) -> bool:
    """Step along the straight line to the wanted velocity. False if that is a standstill."""
    wants_motion = False
    for axis in cell.axes[: cell.axis_count]:
        axis.next_velocity, axis.next_acceleration = axis.velocity, axis.acceleration
        wants_motion |= axis.request * scale != 0
    shares = _shares(cell, scale)
    for axis in cell.axes[: cell.axis_count]:
        wanted = axis.request * scale
        axis.next_position = axis.position + wanted * seconds
        if _task(cell, axis, wanted) != 0:
            step = after(state_of(axis), wanted, _effort(cell, axis, wanted, shares), seconds)
            axis.next_position, axis.next_velocity, axis.next_acceleration = step
    return wants_motion


@compiled
def _take_if_safe(cell: Cell) -> bool:
    """A step is taken only together with a stop from it that stays inside the travel."""
    shares = _shares(cell, 0.0)
    longest_s = 1 / shares.acceleration + 3 * cell.jog.rise_s
    for axis in cell.axes[: cell.axis_count]:
        step = State(axis.next_position, axis.next_velocity, axis.next_acceleration)
        limits, braking = limits_in_force(cell, axis), _effort(cell, axis, 0.0, shares)
        room = min(limits.max_position - step.position, step.position - limits.min_position)
        near = room < _task(cell, axis, 0.0) * longest_s + one_count(axis)  # a cheap, wide bound
        if near and not stops_inside(axis, limits, step, braking):
            return False
        axis.next_braking, axis.next_braking_jerk = braking
    for axis in cell.axes[: cell.axis_count]:
        axis.position, axis.velocity = axis.next_position, axis.next_velocity
        axis.acceleration = axis.next_acceleration
        axis.braking, axis.braking_jerk = axis.next_braking, axis.next_braking_jerk
    return True


@compiled
def _brake(cell: Cell, seconds: float) -> bool:
    """Go on with the stop that came with the last step. True if it is a standstill."""
    still = True
    for axis in cell.axes[: cell.axis_count]:
        if axis.velocity != 0 or axis.acceleration != 0:
            step = after(state_of(axis), 0.0, Effort(axis.braking, axis.braking_jerk), seconds)
            axis.position, axis.velocity, axis.acceleration = step
            still &= axis.velocity == 0 and axis.acceleration == 0
    return still


@compiled
def _task(cell: Cell, axis: Axis, wanted: float) -> float:
    """How much velocity the proposed step has yet to change, with what its acceleration adds."""
    return abs(wanted - axis.next_velocity) + abs(axis.next_acceleration) * cell.jog.rise_s


@compiled
def _shares(cell: Cell, scale: float) -> Effort:
    """The effort for each unit of an axis's task, at which the hardest pressed is at its limits."""
    level = rise = _TINY
    for axis in cell.axes[: cell.axis_count]:
        task = _task(cell, axis, axis.request * scale)
        if task != 0:
            level = max(level, task / axis.limits.jog_acceleration)
            rise = max(rise, task / axis.limits.jog_jerk)
    return Effort(1 / level, 1 / rise)


@compiled
def _effort(cell: Cell, axis: Axis, wanted: float, shares: Effort) -> Effort:
    """In proportion to its task, so that all axes trace one curve.

    Only during a change of direction can one have more acceleration than its share. It gets the
    jerk to be rid of that soon, and before it passes its top speed.
    """
    task, acceleration = max(_task(cell, axis, wanted), _TINY), axis.next_acceleration
    jerk = task * shares.jerk
    if acceleration != 0:
        headroom = limits_in_force(cell, axis).max_velocity
        headroom -= axis.next_velocity if acceleration > 0 else -axis.next_velocity
        within_s = min(cell.jog.rise_s, 2 * max(headroom, _TINY) / abs(acceleration))
        jerk = max(jerk, abs(acceleration) / within_s)
    limits = axis.limits
    return Effort(
        min(task * shares.acceleration, limits.jog_acceleration), min(jerk, limits.jog_jerk)
    )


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
