"""Latching faults, and the loss of Home that some of them bring."""

from servocell.contract.codes import FAULT_COUNT, Cause, CoordinateReason, Fault
from servocell.cycle.jit import compiled
from servocell.cycle.notices import notify
from servocell.ipc.messages import News
from servocell.ipc.state import Cell

GROUP = -1
_LOSES_HOME = (
    1 << Fault.POSITION_RATE | 1 << Fault.COORDINATE_REFERENCE | 1 << Fault.PDO_MAPPING_MISMATCH
)


@compiled
def demand_inhibit(cell: Cell, cause: Cause, axis: int) -> None:
    """The step inhibits before it sends anything. The first cause is kept, but a fault wins."""
    if cell.pending == Cause.NONE or (cause == Cause.FAULT and cell.pending != Cause.FAULT):
        cell.pending = cause
        cell.pending_axis = axis


@compiled
def trip(cell: Cell, fault: Fault, axis: int, value: float, bound: float) -> None:
    """Latch a fault on one axis, or on the whole GROUP."""
    mask = cell.all_axes if axis == GROUP else 1 << axis
    latch = cell.latches[fault]
    if latch.mask & mask == mask:
        return
    if not latch.mask:
        latch.time_ns, latch.axis, latch.value, latch.bound = cell.now_ns, axis, value, bound
    latch.mask |= mask
    cell.fault_mask |= mask
    cell.fault_bits |= 1 << fault
    notice = notify(cell, News.FAULT_LATCHED)
    notice.reason, notice.mask = fault, mask
    demand_inhibit(cell, Cause.FAULT, axis)
    if _LOSES_HOME >> fault & 1:
        lose_home(cell, mask, CoordinateReason.IDENTITY_CHANGED)


@compiled
def lose_home(cell: Cell, mask: int, reason: CoordinateReason) -> None:
    for fault in range(FAULT_COUNT):
        cell.latches[fault].rehome_mask |= cell.latches[fault].mask & mask
    for axis in cell.axes[: cell.axis_count]:
        if mask & axis.bit and axis.encoder.trusted:
            axis.encoder.trusted = False
            axis.encoder.reason = reason
            axis.encoder.epoch += 1
    if cell.home_mask & mask:
        cell.home_mask &= ~mask
        next_home_epoch(cell)


@compiled
def next_home_epoch(cell: Cell) -> None:
    cell.home_epoch += 1
    notify(cell, News.HOME_EPOCH).value = cell.home_epoch
