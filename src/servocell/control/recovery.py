"""Reading and resetting latched faults."""

import asyncio
from contextlib import suppress

from servocell.contract.codes import Gate, MotionMode, Op, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import Request
from servocell.control import evidence
from servocell.control.adapter import Adapter
from servocell.control.core import Core, is_moving, receipt
from servocell.control.replies import Outcome
from servocell.ipc.state import Cell

_VERIFICATION_S = 1.0


async def recovery_status(adapter: Adapter, request: Request) -> Outcome:
    return Outcome(evidence.recovery_status(await _idle_state(adapter, request)))


async def reset_fault(adapter: Adapter, request: Request) -> Outcome:
    core, authority = adapter.core, adapter.authority
    await _idle_state(adapter, request)
    mask = request.axis_mask or core.machine.axis_mask
    core.require_axes(mask)
    result = await core.submit(authority.command(request, Op.FAULT_RESET, mask=mask))
    if authority.owns(request.session):
        await authority.revoke()
    if result.result != Result.REJECTED:
        await _verified(core)
        status = evidence.recovery_status(await core.state())
        return Outcome(status, result.sequence, native_result=receipt(result))
    persists = result.gate == Gate.FAULT_PERSISTS
    refusal = core.refusal(result, error=Reason.FAULT_PERSISTS if persists else "")
    refusal.data, refusal.sequence = evidence.recovery_status(await core.state()), result.sequence
    raise refusal


async def _idle_state(adapter: Adapter, request: Request) -> Cell:
    adapter.authority.check(request)
    cell = await adapter.core.state()
    if cell.motion.mode == MotionMode.TRAJECTORY:
        raise Refusal(Reason.PROGRAM_ALREADY_EXECUTING)
    if cell.armed or is_moving(cell):
        raise Refusal(Reason.RESET_REQUIRES_INHIBITED)
    return cell


async def _verified(core: Core) -> None:
    """A reset has the drives verified again, and the caller's next Enable would be too early."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_VERIFICATION_S):
            while (cell := await core.state()).bus.ready and cell.verified_mask != cell.all_axes:
                await asyncio.sleep(0.002)
