"""The cycle's part in Home: it permits the job, and housekeeping leads the drive through it."""

from servocell.contract.codes import (
    Cause,
    Commissioning,
    CoordinateReason,
    Gate,
    HomeAbort,
    HomeState,
)
from servocell.cycle.faults import lose_home, next_home_epoch
from servocell.cycle.gate import axes_gate, cell_gate, is_busy
from servocell.cycle.jit import compiled
from servocell.cycle.notices import notify, set_power
from servocell.cycle.workspace import Report
from servocell.ipc.messages import Command, News
from servocell.ipc.state import Axis, Cell


@compiled
def begin_home(cell: Cell, command: Command) -> Gate:
    gate = _home_gate(cell, command)
    if gate != Gate.READY:
        return gate
    for axis in cell.axes[: cell.axis_count]:
        if command.mask & axis.bit and not axis.native_home:
            cell.culprit = axis.index
            return Gate.NO_NATIVE_HOME
    home = cell.home
    home.phase, home.sequence, home.mask = Commissioning.ACTIVE, command.sequence, command.mask
    set_power(cell, cell.enable_mask & ~command.mask, False)
    _forget(cell, command.mask)
    for axis in cell.axes[: cell.axis_count]:
        if command.mask & axis.bit:
            axis.home_state, axis.home_abort_code = HomeState.REQUESTED, HomeAbort.NONE
    return Gate.READY


@compiled
def restore_home(cell: Cell, report: Report) -> Gate:
    gate = Gate.STILL_POWERED if cell.enable_mask else _home_gate(cell, report.command)
    if gate == Gate.READY:
        _forget(cell, report.command.mask)
        for axis in cell.axes[: cell.axis_count]:
            if report.command.mask & axis.bit:
                _adopt(cell, axis, report)
    return gate


@compiled
def drive_for_home(cell: Cell, report: Report) -> None:
    home = cell.home
    if _is_current(cell, report):
        home.service_mask = home.rezeroing_mask = 1 << report.axis
        home.controlword, home.mode = report.controlword, report.mode


@compiled
def found_home(cell: Cell, report: Report) -> None:
    if _is_current(cell, report):
        cell.home.service_mask = cell.home.rezeroing_mask = 0
        cell.axes[report.axis].home_state = HomeState.SUCCEEDED
        _adopt(cell, cell.axes[report.axis], report)


@compiled
def end_home(cell: Cell, report: Report) -> None:
    home = cell.home
    abort_code = report.value
    if home.phase == Commissioning.DRAINING:
        unpowered = cell.cause == Cause.ENABLE_TIMEOUT
        abort_code = HomeAbort.STATUS_TIMEOUT if unpowered else HomeAbort.PERMISSION_LOST
    for axis in cell.axes[: cell.axis_count]:
        if axis.home_state == HomeState.REQUESTED:
            axis.home_state, axis.home_abort_code = HomeState.FAILED, abort_code
    home.phase = Commissioning.IDLE
    home.mask = home.service_mask = home.rezeroing_mask = 0
    notice = notify(cell, News.HOME_ENDED)
    notice.sequence, notice.reason, notice.axis = home.sequence, abort_code, report.axis


@compiled
def _home_gate(cell: Cell, command: Command) -> Gate:
    if is_busy(cell):
        return Gate.BUSY
    gate = cell_gate(cell, command, command.mask)
    if gate != Gate.READY:
        return gate
    return Gate.STILL_POWERED if cell.armed else axes_gate(cell, command.mask, Gate.FAULTED)


@compiled
def _is_current(cell: Cell, report: Report) -> bool:
    running = cell.home.phase == Commissioning.ACTIVE and not cell.pending
    return running and report.job == cell.home.sequence


@compiled
def _forget(cell: Cell, mask: int) -> None:
    """One new epoch for the whole job, whether or not any axis had a Home to lose."""
    cell.home_mask &= ~mask
    lose_home(cell, mask, CoordinateReason.UNANCHORED)
    next_home_epoch(cell)


@compiled
def _adopt(cell: Cell, axis: Axis, report: Report) -> None:
    axis.home_offset = report.offsets[axis.index]
    cell.home_mask |= axis.bit
    encoder = axis.encoder
    if encoder.present:
        encoder.origin = report.origins[axis.index]
        encoder.calibrated = encoder.trusted = True
        encoder.reason = CoordinateReason.NONE
        encoder.audit_verified_ns = encoder.read_ns
