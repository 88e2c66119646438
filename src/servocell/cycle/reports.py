"""Taking housekeeping's reports: the results of work that is too slow for the cycle."""

from servocell.contract.codes import (
    AuditReason,
    Cause,
    CommandReason,
    Fault,
    Gate,
    Limit,
    Op,
    Result,
)
from servocell.cycle.commands import reason_for
from servocell.cycle.encoder import audit, expire
from servocell.cycle.faults import demand_inhibit, trip
from servocell.cycle.gate import power_gate
from servocell.cycle.home import drive_for_home, end_home, found_home, restore_home
from servocell.cycle.intrinsics import fence
from servocell.cycle.jit import compiled
from servocell.cycle.lease import connect
from servocell.cycle.motion import retire_prepared
from servocell.cycle.notices import answer
from servocell.cycle.trajectory import find_plan, has_room
from servocell.cycle.workspace import REPORT_SLOTS, Report, Topic, Workspace
from servocell.ipc.messages import Inbox
from servocell.ipc.state import Cell


@compiled
def take_report(cell: Cell, work: Workspace, inbox: Inbox) -> None:
    fence()
    report = work.reports[cell.reports_taken % REPORT_SLOTS]
    topic = report.topic
    cell.culprit = -1
    if topic == Topic.CONNECTION:
        connect(cell, inbox, report.value)
    elif topic == Topic.VERIFIED:
        if report.job == cell.configuration_epoch and cell.bus.ready:
            cell.verified_mask |= report.value
    elif topic == Topic.MAPPING_MISMATCH:
        trip(cell, Fault.PDO_MAPPING_MISMATCH, report.axis, 0.0, 0.0)
    elif topic == Topic.ALARM:
        alarm = cell.axes[report.axis].alarm
        if report.job == alarm.epoch:
            alarm.verdict = report.alarm
    elif topic == Topic.MODE:
        if report.job == cell.configuration_epoch:
            cell.axes[report.axis].feedback.mode = report.mode
    elif topic == Topic.ENCODER_READ:
        _take_reading(cell, report)
    elif topic == Topic.HOME_DRIVES:
        drive_for_home(cell, report)
    elif topic == Topic.HOME_FOUND:
        found_home(cell, report)
    elif topic == Topic.HOME_ENDED:
        end_home(cell, report)
    elif topic == Topic.RESTORE:
        gate = restore_home(cell, report)
        reason = reason_for(Gate.BUSY if gate == Gate.STILL_POWERED else gate)
        answer(cell, report.command, reason, gate)
    else:
        _commit(cell, work, report)
    fence()
    cell.reports_taken += 1


@compiled
def _take_reading(cell: Cell, report: Report) -> None:
    axis = cell.axes[report.axis]
    if report.job != axis.encoder.epoch:
        return  # It was taken in a frame that has since been given up.
    if report.reason == AuditReason.NONE:
        audit(cell, axis, report.counts, report.position, report.started_ns)
    elif report.reason == AuditReason.STALE:
        expire(cell, axis)
    else:
        axis.encoder.source_valid &= report.reason != AuditReason.UNAVAILABLE
        axis.encoder.audit_reason = report.reason
        axis.encoder.audit_started_ns = report.started_ns
        axis.encoder.audit_completed_ns = cell.now_ns


@compiled
def is_fault_of_point(limit: Limit) -> bool:
    """Such a point is refused by itself, before the plan is judged as a whole."""
    return (
        limit == Limit.POSITION
        or limit == Limit.COUNT_RANGE
        or limit == Limit.VELOCITY
        or limit == Limit.SEGMENT_VELOCITY
        or limit >= Limit.UNKNOWN_OUTPUT
    )


@compiled
def _commit(cell: Cell, work: Workspace, report: Report) -> None:
    command, verdict = report.command, report.verdict
    gate = power_gate(cell, command, command.mask)
    reason = reason_for(gate)
    if reason == CommandReason.NONE and (
        command.handle <= 0 or find_plan(cell, command.handle) >= 0
    ):
        reason = CommandReason.INVALID_COMMAND
    if reason == CommandReason.NONE and not has_room(cell):
        reason = CommandReason.CAPACITY
    command.operation = Op.TRAJECTORY_BEGIN
    if reason == CommandReason.NONE:
        of_point = is_fault_of_point(verdict.limit)
        command.operation = Op.TRAJECTORY_POINT if of_point else Op.TRAJECTORY_COMMIT
        reason = _reason_for_limit(verdict.limit)
        if verdict.limit != Limit.NONE and verdict.axis >= 0:
            cell.culprit, command.mask = verdict.axis, 1 << verdict.axis
        if reason == CommandReason.INVALID_TRAJECTORY:
            retire_prepared(cell)
            if of_point:
                demand_inhibit(cell, Cause.POINT_REFUSED, verdict.axis)
    notice = answer(cell, command, reason, gate)
    if reason == CommandReason.NONE:
        notice.result = Result.PREPARED
        plan = cell.plans[report.slot]
        plan.handle, plan.mask, plan.points = command.handle, command.mask, report.points
        plan.has_markers = work.slots[report.slot].knots[0].next_marker < report.points


@compiled
def _reason_for_limit(limit: Limit) -> CommandReason:
    if limit == Limit.NONE:
        return CommandReason.NONE
    if limit == Limit.OUTWARD:
        return CommandReason.OUTSIDE_LIMITS_OUTWARD
    if limit == Limit.UNKNOWN_OUTPUT:
        return CommandReason.IO_NOT_CONFIGURED
    if limit == Limit.TORCH_OUTPUT:
        return CommandReason.IO_TORCH_UNQUALIFIED
    return CommandReason.INVALID_TRAJECTORY
