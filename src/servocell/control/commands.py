"""The operations that are one command to the core each."""

from collections.abc import Collection

from servocell.contract import explain
from servocell.contract.codes import CommandReason, Gate, Op, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    MAX_LABEL_BYTES,
    EventType,
    ExtRequest,
    Request,
    TelemetryMarkEvent,
)
from servocell.control.adapter import Adapter
from servocell.control.authority import Fenced
from servocell.control.core import CELL_IO, OUTWARD, PERMISSION
from servocell.control.replies import Outcome

MAX_JOG_TIMEOUT_MS = 250

_BAD_JOG = "invalid RTCore jog dimensions/timeout"


async def enable(adapter: Adapter, request: Request) -> Outcome:
    adapter.authority.check(request)
    adapter.core.require_axes(request.axis_mask)
    return await _send(adapter, request, Op.AXIS_ENABLE, mask=request.axis_mask)


async def arm(adapter: Adapter, request: Request) -> Outcome:
    return await _send(adapter, request, Op.ARM)


async def halt(adapter: Adapter, request: Request) -> Outcome:
    adapter.authority.check_halt(request)
    return await _send(adapter, request, Op.HALT, PERMISSION)


async def set_speed(adapter: Adapter, request: ExtRequest) -> Outcome:
    adapter.authority.check(request)
    if request.speed is None or not 0 <= request.speed <= 1:
        raise Refusal(Reason.INVALID_REQUEST_ENVELOPE, "set_speed needs a `speed` from 0 to 1")
    return await _send(adapter, request, Op.SET_SPEED, PERMISSION, speed=request.speed)


async def pause(adapter: Adapter, request: ExtRequest) -> Outcome:
    result = await adapter.core.submit(adapter.authority.command(request, Op.PAUSE))
    if result.reason == CommandReason.MODE_CONFLICT:
        why = "only a trajectory or a program can be paused; use halt"
        raise Refusal(Reason.MODE_CONFLICT, why)
    if result.result == Result.REJECTED:
        raise adapter.core.refusal(result, PERMISSION)
    return Outcome(sequence=result.sequence)


async def resume(adapter: Adapter, request: ExtRequest) -> Outcome:
    return await _send(adapter, request, Op.RESUME, PERMISSION)


async def io_arm(adapter: Adapter, request: Request) -> Outcome:
    return await _send(adapter, request, Op.IO_ARM, CELL_IO)


async def io_disarm(adapter: Adapter, request: Request) -> Outcome:
    return await _send(adapter, request, Op.IO_DISARM, CELL_IO)


async def mark_telemetry(adapter: Adapter, request: Request) -> Outcome:
    adapter.authority.check(request)
    if not 0 < len(request.label.encode()) <= MAX_LABEL_BYTES:
        raise Refusal(Reason.TELEMETRY_LABEL_INVALID)
    outcome = await _send(adapter, request, Op.TELEMETRY_MARK)
    mark = TelemetryMarkEvent(request.label, outcome.sequence, request.generation)
    adapter.events.add(EventType.TELEMETRY_MARK, mark=mark)
    return outcome


async def legacy_jog(adapter: Adapter, request: Request) -> Outcome:
    core, velocity = adapter.core, request.velocity or []
    adapter.authority.check(request)
    if adapter.handles.program_executing:
        raise Refusal(Reason.MODE_CONFLICT, explain.gate(Gate.BUSY))
    core.require_axes(request.axis_mask, _BAD_JOG)
    if len(velocity) != len(core.machine.axes):
        raise Refusal(
            _BAD_JOG, f"velocity needs {len(core.machine.axes)} values, one for each axis"
        )
    if not 0 < request.timeout_ms <= MAX_JOG_TIMEOUT_MS:
        raise Refusal(_BAD_JOG, f"timeout_ms must be 1 to {MAX_JOG_TIMEOUT_MS}")
    return await _send(
        adapter,
        request,
        Op.JOG,
        OUTWARD,
        mask=request.axis_mask,
        velocity=tuple(velocity),
        deadline_ns=core.clock() + request.timeout_ms * 1_000_000,
    )


async def begin_commissioning_jog(adapter: Adapter, request: ExtRequest) -> Outcome:
    adapter.authority.check(request)
    adapter.core.require_axes(request.axis_mask, Reason.INVALID_AXIS_MASK)
    if request.axis_mask.bit_count() > 1:
        raise Refusal(Reason.INVALID_AXIS_MASK, "a commissioning jog moves one axis; name only one")
    return Outcome(handle=await adapter.jog.begin(request, Op.BEGIN_COMMISSIONING_JOG))


async def set_outputs(adapter: Adapter, request: ExtRequest) -> Outcome:
    adapter.authority.check(request)
    terminal, outputs = adapter.core.machine.io, request.outputs or {}
    bits = {output.name: 1 << i for i, output in enumerate(terminal.outputs if terminal else ())}
    kept = set(request.keep or ()) - outputs.keys()
    if unknown := (kept | outputs.keys()) - bits.keys():
        why = f"no output is called {min(unknown)!r}; this cell has {', '.join(bits) or 'none'}"
        raise Refusal(Reason.IO_NOT_CONFIGURED, why)
    mask = sum(bits[name] for name in outputs)
    values = sum(bit for name, bit in bits.items() if name in kept or outputs.get(name))
    return await _send(adapter, request, Op.SET_OUTPUTS, CELL_IO, mask=mask, values=values)


async def inject(adapter: Adapter, request: ExtRequest) -> Outcome:
    if not request.injection:
        raise Refusal(Reason.INVALID_REQUEST_ENVELOPE, "inject needs an `injection`")
    with adapter.core.asking() as link:
        reply = await link.inject(request.injection)
    if reply.refusal:
        raise Refusal(reply.refusal, reply.explanation)
    return Outcome()


async def _send(
    adapter: Adapter, fence: Fenced, operation: Op, named: Collection[int] = (), **fields: object
) -> Outcome:
    command = adapter.authority.command(fence, operation, **fields)
    return Outcome(sequence=(await adapter.core.command(command, named)).sequence)
