"""The commissioning jog: a jog that needs no Home, and so has one axis, little speed and room.

It is an ordinary jog session under narrower limits. It brings the power that it needs, and
`end_motion` takes that away however it ends, so no other command finds an unhomed axis powered.
"""

from servocell.contract.codes import Gate
from servocell.cycle.gate import drive_gate, position_gate
from servocell.cycle.jit import compiled
from servocell.cycle.jog_ramp import advance_jog
from servocell.cycle.notices import set_power
from servocell.cycle.scaling import INT32_MAX, INT32_MIN, to_logical
from servocell.cycle.watchdog import forget_peaks
from servocell.ipc.state import Axis, Cell

_REST_NS = 30_000_000
_MAX_SETTLING_NS = 1_000_000_000


@compiled
def begin_commissioning(cell: Cell) -> None:
    """Turn the jog that has just been opened into one."""
    jog, motion = cell.jog, cell.motion
    jog.commissioning = True
    motion.mask = 0  # until the drive is on and its brake open
    motion.settling_ns = jog.resting_ns = 0
    axis = _axis(cell)
    _narrow_travel(cell, axis)
    forget_peaks(axis.watchdog)
    set_power(cell, jog.mask, True)


@compiled
def advance_commissioning(cell: Cell) -> bool:
    """One step. True once the jog is over and power may go."""
    jog, motion, axis = cell.jog, cell.motion, _axis(cell)
    if not motion.mask and drive_gate(cell, axis) != Gate.READY:
        jog.scale_ppm = 0
        return jog.ramping
    motion.mask = jog.mask
    return advance_jog(cell) and _has_settled(cell, axis)


@compiled
def _narrow_travel(cell: Cell, axis: Axis) -> None:
    """So far either way from here, and within the travel if there is a Home to measure it from."""
    lowest, highest = axis.limits.min_position, axis.limits.max_position
    if position_gate(cell, axis) != Gate.READY and not axis.encoder.trusted:
        one_end, other_end = to_logical(axis, INT32_MIN), to_logical(axis, INT32_MAX)
        lowest, highest = min(one_end, other_end), max(one_end, other_end)
    here, limits = to_logical(axis, axis.feedback.position), axis.commissioning_limits
    below, above = here - axis.commissioning_distance, here + axis.commissioning_distance
    limits.min_position = min(max(lowest, below), above)
    limits.max_position = max(min(highest, above), below)


@compiled
def _has_settled(cell: Cell, axis: Axis) -> bool:
    """The shaft trails its target, and would coast if power went as soon as that stood still."""
    jog, motion = cell.jog, cell.motion
    arrived = abs(axis.sent_target - axis.feedback.position) <= axis.limits.completion_counts
    jog.resting_ns = jog.resting_ns + cell.witnessed_ns if arrived and axis.fresh else 0
    motion.settling_ns += cell.witnessed_ns
    return jog.resting_ns >= _REST_NS or motion.settling_ns >= _MAX_SETTLING_NS


@compiled
def _axis(cell: Cell) -> Axis:
    index = 0
    while cell.axes[index].bit != cell.jog.mask:
        index += 1
    return cell.axes[index]
