"""Between logical positions and drive counts."""

from servocell.cycle.jit import compiled
from servocell.ipc.state import Axis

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
def points_outward(axis: Axis, position: float, velocity: float) -> bool:
    """Whether the velocity leads further out from a position at or past a limit."""
    if velocity > 0:
        return position >= axis.limits.max_position
    return velocity < 0 and position <= axis.limits.min_position


@compiled
def steps_outward(axis: Axis, start: float, end: float, margin: float) -> bool:
    """Whether the step ends beyond both its start and the travel, widened by the margin."""
    lowest = min(start, axis.limits.min_position - margin)
    highest = max(start, axis.limits.max_position + margin)
    return not lowest <= end <= highest
