"""A plan as a function of its own time: cubic Hermite where it has velocities, else linear."""

from typing import NamedTuple

from servocell.cycle.jit import compiled
from servocell.cycle.scaling import NS_PER_S
from servocell.cycle.workspace import Slot
from servocell.ipc.state import Cell


class Place(NamedTuple):
    point: int  # the last one at or before this time
    fraction: float  # of the way to the next
    seconds: float  # between the two; 0 from the last point on


@compiled
def locate(cell: Cell, slot: Slot, plan_ns: float) -> Place:
    """Search onward from the current point; a dense plan must not cost a long cycle."""
    knots = slot.knots
    last = cell.plans[cell.motion.slot].points - 1
    if plan_ns >= knots[last].time_ns:
        return Place(last, 0.0, 0.0)
    point, stride = cell.motion.point, 1
    while stride:
        if point + stride < last and knots[point + stride].time_ns <= plan_ns:
            point += stride
            stride *= 2
        else:
            stride //= 2
    span_ns = knots[point + 1].time_ns - knots[point].time_ns
    return Place(point, (plan_ns - knots[point].time_ns) / span_ns, span_ns / NS_PER_S)


@compiled
def sample(cell: Cell, slot: Slot, place: Place, axis: int) -> tuple[float, float]:
    """Position and velocity."""
    here = place.point * cell.axis_count + axis
    there = here + cell.axis_count
    start, u, seconds = slot.positions[here], place.fraction, place.seconds
    if seconds == 0:
        return start, 0.0
    distance = slot.positions[there] - start
    if not (slot.knots[place.point].has_velocity and slot.knots[place.point + 1].has_velocity):
        return start + u * distance, distance / seconds
    c1, c2, c3 = hermite(distance, slot.velocities[here], slot.velocities[there], seconds)
    return start + u * (c1 + u * (c2 + u * c3)), (c1 + u * (2 * c2 + 3 * u * c3)) / seconds


@compiled
def hermite(distance: float, v0: float, v1: float, seconds: float) -> tuple[float, float, float]:
    """The coefficients of u, u² and u³."""
    return seconds * v0, 3 * distance - seconds * (2 * v0 + v1), seconds * (v0 + v1) - 2 * distance


@compiled
def propose(cell: Cell, slot: Slot, plan_ns: float, rate: float) -> int:
    """Make that moment of the plan the next step, at a rate of play. Returns its point."""
    place = locate(cell, slot, plan_ns)
    for axis in cell.axes[: cell.axis_count]:
        if cell.motion.mask & axis.bit:
            axis.next_position, velocity = sample(cell, slot, place, axis.index)
            axis.next_velocity = velocity * rate
    return place.point


@compiled
def reach(cell: Cell, plan_ns: float, point: int) -> None:
    motion = cell.motion
    motion.plan_ns, motion.point = plan_ns, point
    motion.points_left = cell.plans[motion.slot].points - 1 - point
