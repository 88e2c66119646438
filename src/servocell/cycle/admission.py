"""Checking a whole plan against the limits, off the cycle. No curve is ever clipped to fit."""

import math
from typing import Annotated

from servocell.contract.codes import MAX_AXES, CommandReason, Limit
from servocell.contract.layout import Array, Record, layout
from servocell.cycle.curve import hermite
from servocell.cycle.jit import compiled, entry
from servocell.cycle.reports import is_fault_of_point
from servocell.cycle.scaling import (
    INT32_MAX,
    INT32_MIN,
    NS_PER_S,
    points_outward,
    steps_outward,
    to_counts,
    to_logical,
)
from servocell.cycle.terminal import outputs_refusal
from servocell.cycle.workspace import Slot, Verdict
from servocell.ipc.state import Axis, Cell

# A value computed to lie on a limit may land this far past it, relatively, by rounding alone.
_SLACK = 1e-9

Finding = tuple[Limit, float, float]  # the rule, the value and its bound


@layout
class Admission(Record):
    mask: int
    points: int
    program: bool  # the .rdt rules: no slack, and the first finding of any kind is the answer
    speed_limits: Annotated[Array[float], MAX_AXES]
    verdict: Verdict


@entry
def admit(cell: Cell, slot: Slot, job: Admission) -> None:
    """Fill in the verdict, and each knot's `next_marker`."""
    marker = job.points
    for point in range(job.points - 1, -1, -1):
        marker = point if slot.knots[point].io_mask else marker
        slot.knots[point].next_marker = marker
    for point in range(job.points):
        limit = _check_knot(cell, slot, point)
        if limit != Limit.NONE and _record(job, point, -1, (limit, 0.0, 0.0)):
            return
        for axis in cell.axes[: cell.axis_count]:
            if job.mask & axis.bit:
                finding = _check_point(cell, slot, job, axis, point)
                if finding[0] == Limit.NONE and point:
                    finding = _check_segment(cell, slot, job, axis, point)
                if finding[0] != Limit.NONE and _record(job, point, axis.index, finding):
                    return


@compiled
def _record(job: Admission, point: int, axis: int, finding: Finding) -> bool:
    """True if that is final. In a trajectory, a bad point anywhere comes before a bad curve."""
    verdict = job.verdict
    final = job.program or is_fault_of_point(finding[0]) or finding[0] == Limit.MALFORMED
    if final or verdict.limit == Limit.NONE:
        verdict.limit, verdict.value, verdict.bound = finding
        verdict.point, verdict.axis = point, axis
    return final


@compiled
def _check_knot(cell: Cell, slot: Slot, point: int) -> Limit:
    knot = slot.knots[point]
    in_order = knot.time_ns > slot.knots[point - 1].time_ns if point else knot.time_ns == 0
    if not in_order or knot.io_values & knot.io_mask != knot.io_values:
        return Limit.MALFORMED
    refusal = outputs_refusal(cell, int(knot.io_mask)) if knot.io_mask else CommandReason.NONE
    if refusal == CommandReason.IO_TORCH_UNQUALIFIED:
        return Limit.TORCH_OUTPUT
    return Limit.NONE if refusal == CommandReason.NONE else Limit.UNKNOWN_OUTPUT


@compiled
def _check_point(cell: Cell, slot: Slot, job: Admission, axis: Axis, point: int) -> Finding:
    limits, at = axis.limits, point * cell.axis_count + axis.index
    position = slot.positions[at]
    velocity = slot.velocities[at] if slot.knots[point].has_velocity else 0.0
    if not (math.isfinite(position) and math.isfinite(velocity)):
        return Limit.MALFORMED, 0.0, 0.0
    counts = to_counts(axis, position)
    too_fast = _exceeds(job, abs(velocity), limits.max_velocity)
    if not INT32_MIN <= counts <= INT32_MAX and not (point and too_fast):
        upward = position * limits.scale > axis.home_offset
        return Limit.COUNT_RANGE, position, to_logical(axis, INT32_MAX if upward else INT32_MIN)
    if not point and points_outward(limits, position, velocity):
        return Limit.OUTWARD, position, _nearer_limit(axis, position)
    if too_fast:
        return Limit.VELOCITY, abs(velocity), limits.max_velocity
    if point:
        before = slot.positions[at - cell.axis_count]
        if _is_inside(axis, before) and not _is_inside(axis, position):
            return Limit.POSITION, position, _nearer_limit(axis, position)
        stepped_out = steps_outward(limits, before, position, 0.0)
        if stepped_out or points_outward(limits, position, velocity):
            return Limit.OUTWARD, position, _nearer_limit(axis, position)
    return Limit.NONE, 0.0, 0.0


@compiled
def _check_segment(cell: Cell, slot: Slot, job: Admission, axis: Axis, point: int) -> Finding:
    limits, knots = axis.limits, slot.knots
    at = point * cell.axis_count + axis.index
    before = at - cell.axis_count
    start, end = slot.positions[before], slot.positions[at]
    seconds = (knots[point].time_ns - knots[point - 1].time_ns) / NS_PER_S
    speed_limit = job.speed_limits[axis.index]
    acceleration = 0.0
    if knots[point - 1].has_velocity and knots[point].has_velocity:
        v0, v1 = slot.velocities[before], slot.velocities[at]
        finding = _check_curve(axis, start, end, v0, v1, seconds)
        if finding[0] != Limit.NONE:
            return finding
        peak = _peak_speed(end - start, v0, v1, seconds)
        if peak >= speed_limit if job.program else _exceeds(job, peak, speed_limit):
            return Limit.VELOCITY_PEAK, peak, speed_limit
        acceleration = abs(v1 - v0) / seconds
    else:
        slope = (end - start) / seconds
        if _exceeds(job, abs(slope), speed_limit):
            return Limit.SEGMENT_VELOCITY, abs(slope), speed_limit
        if limits.max_acceleration and (knots[point - 1].has_velocity or knots[point].has_velocity):
            return Limit.MIXED_VELOCITIES, 0.0, 0.0
        if point > 1:
            earlier = (knots[point - 1].time_ns - knots[point - 2].time_ns) / NS_PER_S
            earlier_slope = (start - slot.positions[before - cell.axis_count]) / earlier
            acceleration = abs(slope - earlier_slope) / ((seconds + earlier) / 2)
    if limits.max_acceleration and _exceeds(job, acceleration, limits.max_acceleration):
        return Limit.ACCELERATION, acceleration, limits.max_acceleration
    return Limit.NONE, 0.0, 0.0


@compiled
def _check_curve(
    axis: Axis, start: float, end: float, v0: float, v1: float, seconds: float
) -> Finding:
    """Between its ends a Hermite segment can only go wrong at a turning point."""
    limits = axis.limits
    c1, c2, c3 = hermite(end - start, v0, v1, seconds)
    reach = abs(c1) + abs(c2) + abs(c3)
    if limits.min_position < start - reach and start + reach < limits.max_position:
        return Limit.NONE, 0.0, 0.0
    inside = _is_inside(axis, start)
    if not inside and _is_inside(axis, end):
        crossing = _nearer_limit(axis, start)
        share = (crossing - start) / (end - start)
        if points_outward(limits, crossing, v0 * (1 - share) + v1 * share):
            return Limit.OUTWARD, start, crossing
    slack = _SLACK * (limits.max_position - limits.min_position)
    early, late = _turning_points(c1, c2, c3)
    last = lowest = highest = start
    for u in (early, late, 1.0):
        if 0 < u <= 1:
            position = start + u * (c1 + u * (c2 + u * c3))
            lowest, highest = min(lowest, position), max(highest, position)
            if (
                not inside
                and abs(position - last) > slack
                and steps_outward(limits, last, position, slack)
            ):
                return Limit.OUTWARD, position, _nearer_limit(axis, position)
            last = position
    if inside and lowest < limits.min_position - slack:
        return Limit.POSITION_PEAK, lowest, limits.min_position
    if inside and highest > limits.max_position + slack:
        return Limit.POSITION_PEAK, highest, limits.max_position
    return Limit.NONE, 0.0, 0.0


@compiled
def _turning_points(c1: float, c2: float, c3: float) -> tuple[float, float]:
    """The roots of 3·c3·u² + 2·c2·u + c1 in order, with −1 for none; exact also as c3 → 0."""
    discriminant = c2 * c2 - 3 * c3 * c1
    if discriminant <= 0:
        return -1.0, -1.0
    q = -(c2 + math.copysign(math.sqrt(discriminant), c2))
    one, other = c1 / q, q / (3 * c3) if c3 != 0 else -1.0
    return min(one, other), max(one, other)


@compiled
def _peak_speed(distance: float, v0: float, v1: float, seconds: float) -> float:
    _, c2, c3 = hermite(distance, v0, v1, seconds)
    peak = max(abs(v0), abs(v1))
    u = -c2 / (3 * c3) if c3 != 0 else -1.0
    if 0 < u < 1:
        peak = max(peak, abs(v0 + u * (2 * c2 + 3 * u * c3) / seconds))
    return peak


@compiled
def _exceeds(job: Admission, value: float, bound: float) -> bool:
    return value > (bound if job.program else bound * (1 + _SLACK))


@compiled
def _is_inside(axis: Axis, position: float) -> bool:
    return axis.limits.min_position <= position <= axis.limits.max_position


@compiled
def _nearer_limit(axis: Axis, position: float) -> float:
    limits = axis.limits
    upper = position - limits.min_position > limits.max_position - position
    return limits.max_position if upper else limits.min_position
