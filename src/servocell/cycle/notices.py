"""Telling rt-control of each transition."""

from servocell.contract.codes import Gate, Result
from servocell.cycle.jit import compiled
from servocell.ipc.messages import NOTICE_SLOTS, Command, News, Notice
from servocell.ipc.state import Cell


@compiled
def notify(cell: Cell, kind: News) -> Notice:
    """A blank notice for the caller to fill in. rt-control sees it after this cycle's frame."""
    notice = cell.notices.entries[cell.notices.written % NOTICE_SLOTS]
    cell.notices.written += 1
    notice.kind = kind
    notice.time_ns = cell.now_ns
    notice.generation = cell.generation
    notice.sequence = notice.reason = notice.mask = notice.handle = notice.value = 0
    notice.result = Result.ACCEPTED
    notice.gate = Gate.READY
    notice.axis = -1
    return notice


@compiled
def answer(cell: Cell, command: Command, reason: int, gate: Gate) -> Notice:
    notice = notify(cell, News.RESULT)
    notice.sequence = command.sequence
    notice.operation = command.operation
    notice.mask = command.mask
    notice.handle = command.handle
    notice.reason = reason
    if reason != 0:
        notice.result = Result.REJECTED
        notice.gate = gate
        notice.axis = cell.culprit
    return notice


@compiled
def set_power(cell: Cell, enable_mask: int, armed: bool) -> None:
    """Every change of Enable and Arm goes through here, so none lacks its notice."""
    if enable_mask != cell.enable_mask:
        cell.enable_mask = enable_mask
        notice = notify(cell, News.ENABLE_CHANGED)
        notice.mask, notice.value = enable_mask, armed
    if armed != cell.armed:
        cell.armed = armed
        notice = notify(cell, News.ARM_CHANGED)
        notice.mask, notice.value = enable_mask, armed


@compiled
def notify_jog(cell: Cell, kind: News) -> None:
    jog = cell.jog
    if not jog.legacy:
        notice = notify(cell, kind)
        notice.handle = jog.generation
        notice.reason = jog.state_reason
        notice.mask = jog.mask
        notice.value = jog.scale_ppm
