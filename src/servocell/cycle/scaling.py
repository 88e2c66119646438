"""Between logical positions and drive counts."""

from servocell.cycle.jit import compiled
from servocell.ipc.state import Axis, Cell, Limits

INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1
NS_PER_S = 1e9
_EXACT = 2.0**52


@compiled
def rounded(value: float) -> int:
    """Halves go away from zero. Anything absurd, NaN too, comes out far beyond 32 bits."""
    if not abs(value) < _EXACT:
        return int(_EXACT)
    return int(value + 0.5) if value >= 0 else int(value - 0.5)


@compiled
def to_counts(axis: Axis, position: float) -> int:
    return rounded(position * axis.limits.scale - axis.home_offset)


@compiled
def to_logical(axis: Axis, counts: int) -> float:
    return (counts + axis.home_offset) / axis.limits.scale


@compiled
def one_count(axis: Axis) -> float:
    return 1 / abs(axis.limits.scale)


@compiled
def limits_in_force(cell: Cell, axis: Axis) -> Limits:
    """The travel and the speed that motion is held to just now."""
    return axis.commissioning_limits if is_commissioning_jog(cell, axis) else axis.limits


@compiled
def is_commissioning_jog(cell: Cell, axis: Axis) -> bool:
    return cell.jog.commissioning and cell.jog.mask == axis.bit


@compiled
def points_outward(limits: Limits, position: float, velocity: float) -> bool:
    """Whether the velocity leads further out from a position at or past a limit."""
    if velocity > 0:
        return position >= limits.max_position
    return velocity < 0 and position <= limits.min_position


@compiled
def steps_outward(limits: Limits, start: float, end: float, margin: float) -> bool:
    """Whether the step ends beyond both its start and the travel, widened by the margin."""
    lowest = min(start, limits.min_position - margin)
    highest = max(start, limits.max_position + margin)
    return not lowest <= end <= highest
