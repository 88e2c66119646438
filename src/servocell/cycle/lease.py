"""The core's own copy of the grant, and everything that ends it."""

from servocell.contract.codes import Cause, Commissioning, GrantReason, Op
from servocell.cycle.faults import GROUP, demand_inhibit
from servocell.cycle.jit import compiled
from servocell.cycle.notices import notify
from servocell.ipc.messages import HEARTBEAT_TIMEOUT_NS, Command, Inbox, News
from servocell.ipc.state import Cell


@compiled
def check_lease(cell: Cell, inbox: Inbox) -> None:
    grant = cell.grant
    heartbeat = inbox.heartbeat_ns
    if heartbeat != grant.heartbeat_seen:
        grant.heartbeat_seen = heartbeat
        grant.heartbeat_ns = max(0, min(heartbeat, cell.now_ns))  # The future buys no time.
    stop_id = inbox.stop_id
    if stop_id != grant.stop_id:
        grant.stop_id = stop_id
        grant.reason = GrantReason.NONE
        revoke(cell, Cause.STOP)
        notify(cell, News.STOPPED).value = stop_id
    elif grant.active and cell.now_ns >= grant.deadline_ns:
        revoke(cell, Cause.LEASE_EXPIRED)
    elif grant.active and not _has_heartbeat(cell):
        grant.reason = GrantReason.DISCONNECTED
        revoke(cell, Cause.HEARTBEAT_LOST)


@compiled
def revoke(cell: Cell, cause: Cause) -> None:
    if cell.grant.active:
        cell.grant.active = False
        notice = notify(cell, News.GRANT_ENDED)
        notice.handle, notice.reason = cell.grant.generation, cause
    demand_inhibit(cell, cause, GROUP)


@compiled
def connect(cell: Cell, inbox: Inbox, connection_id: int) -> None:
    """rt-control came or went. Whatever the last one left in the inbox is dropped."""
    if cell.grant.active:
        cell.grant.reason = GrantReason.DISCONNECTED
        revoke(cell, Cause.DISCONNECTED)
    cell.grant.connection_id = connection_id
    cell.commands_taken = inbox.commands.head
    cell.jog_inputs_taken = inbox.jog.head


@compiled
def holds_grant(cell: Cell, command: Command) -> bool:
    grant = cell.grant
    return (
        grant.active
        and command.connection_id == grant.connection_id
        and command.grant_generation == grant.generation
        and _is_same_session(cell, command)
    )


@compiled
def _is_same_session(cell: Cell, command: Command) -> bool:
    ours, theirs = cell.grant.capability, command.capability
    return ours[0] == theirs[0] and ours[1] == theirs[1]


@compiled
def grant_or_renew(cell: Cell, command: Command) -> GrantReason:
    grant = cell.grant
    grant.ticket = command.sequence
    grant.reason = _refusal(cell, command)
    if grant.reason == GrantReason.NONE:
        if not _is_same_session(cell, command):
            cell.motion.speed = 1.0  # An override outlasts a Stop, but not its session.
        grant.active = True
        grant.generation = command.grant_generation
        grant.capability[0], grant.capability[1] = command.capability[0], command.capability[1]
        grant.deadline_ns = command.deadline_ns
        grant.mask = cell.all_axes
    return grant.reason


@compiled
def _refusal(cell: Cell, command: Command) -> GrantReason:
    grant = cell.grant
    if grant.clock_regressed:
        return GrantReason.CLOCK_REGRESSION
    if not grant.connection_id or command.connection_id != grant.connection_id:
        return GrantReason.CONNECTION_MISMATCH
    if not _has_heartbeat(cell):
        return GrantReason.DISCONNECTED
    if command.operation == Op.RENEW:
        if not grant.active:
            return GrantReason.INACTIVE
        if not holds_grant(cell, command):
            return GrantReason.IDENTITY_MISMATCH
    elif command.generation != cell.generation:
        return GrantReason.NATIVE_GENERATION_MISMATCH
    elif grant.active:
        return GrantReason.BUSY
    elif cell.armed or cell.enable_mask or cell.home.phase == Commissioning.ACTIVE:
        return GrantReason.NOT_INHIBITED
    elif command.grant_generation <= grant.generation:
        return GrantReason.STALE_GENERATION
    elif command.mask != cell.all_axes:
        return GrantReason.AXIS_MASK_MISMATCH
    if command.deadline_ns <= cell.now_ns:
        return GrantReason.EXPIRED
    if command.deadline_ns - cell.now_ns > cell.max_lease_ns:
        return GrantReason.INVALID
    return GrantReason.NONE


@compiled
def _has_heartbeat(cell: Cell) -> bool:
    return cell.now_ns - cell.grant.heartbeat_ns < HEARTBEAT_TIMEOUT_NS
