"""Cell I/O: the terminal's inputs, and outputs that last only while they are wanted."""

from servocell.contract.codes import CommandReason, Fault
from servocell.cycle.faults import GROUP, trip
from servocell.cycle.image import Image
from servocell.cycle.jit import compiled
from servocell.ipc.state import Cell

_READBACK_CYCLES = 3


@compiled
def read_terminal(cell: Cell, image: Image) -> None:
    io = cell.io
    io.valid = cell.bus.fresh
    if not io.valid:
        io.input_word = 0
        if io.armed and not cell.bus.ready:
            fail_io(cell, CommandReason.IO_EXCHANGE_LOST)
        return
    io.input_word = image.inputs[io.input_byte]
    io.observed_ns = cell.now_ns
    for index in range(io.output_count):
        output = io.outputs[index]
        output.readback = (io.input_word ^ io.active_low_mask) & output.readback_mask != 0
        output.steady_cycles += 1
        settled = output.steady_cycles >= _READBACK_CYCLES
        if io.armed and settled and output.readback != output.commanded:
            fail_io(cell, CommandReason.IO_READBACK_DISAGREEMENT)
            trip(cell, Fault.CELL_IO, GROUP, float(io.reason), 0.0)
    if io.armed and not _fast_inputs_hold(cell):
        fail_io(cell, CommandReason.IO_FAST_INPUT_UNSATISFIED)


@compiled
def arm_io(cell: Cell) -> CommandReason:
    io = cell.io
    if not io.configured:
        return CommandReason.IO_NOT_CONFIGURED
    if not io.valid:
        return CommandReason.IO_EXCHANGE_LOST
    if not _fast_inputs_hold(cell):
        return CommandReason.IO_FAST_INPUT_UNSATISFIED
    if not io.armed:
        for output in io.outputs[: io.output_count]:
            if output.readback or cell.cycle <= io.stop_cycle:
                return CommandReason.IO_READBACK_DISAGREEMENT
    io.armed = True
    io.reason = CommandReason.NONE
    return CommandReason.NONE


@compiled
def disarm_io(cell: Cell) -> None:
    io = cell.io
    if io.armed:
        io.armed, io.stop_cycle = False, cell.cycle
    for output in io.outputs[: io.output_count]:
        output.expiry_ns = 0


@compiled
def fail_io(cell: Cell, reason: CommandReason) -> None:
    cell.io.reason = reason
    disarm_io(cell)


@compiled
def outputs_refusal(cell: Cell, mask: int) -> CommandReason:
    """Whether these outputs may be named at all, even to turn them off."""
    if not cell.io.configured or mask >> cell.io.output_count:
        return CommandReason.IO_NOT_CONFIGURED
    for index in range(cell.io.output_count):
        if mask >> index & 1 and cell.io.outputs[index].torch:
            return CommandReason.IO_TORCH_UNQUALIFIED
    return CommandReason.NONE


@compiled
def set_outputs(cell: Cell, mask: int, values: int) -> CommandReason:
    reason = outputs_refusal(cell, mask)
    if reason != CommandReason.NONE:
        return reason
    if mask & values and not cell.io.armed:
        return CommandReason.IO_NOT_ARMED
    for index in range(cell.io.output_count):
        if mask >> index & 1:
            output = cell.io.outputs[index]
            output.expiry_ns = cell.now_ns + output.lifetime_ns if values >> index & 1 else 0
    return CommandReason.NONE


@compiled
def keep_outputs(cell: Cell, mask: int) -> None:
    """Restart the expiry of those that are on. This can never turn one on."""
    for index in range(cell.io.output_count):
        output = cell.io.outputs[index]
        if mask >> index & 1 and cell.now_ns < output.expiry_ns:
            output.expiry_ns = cell.now_ns + output.lifetime_ns


@compiled
def write_terminal(cell: Cell, image: Image, permitted: bool) -> None:
    io = cell.io
    io.output_word = 0
    for output in io.outputs[: io.output_count]:
        if cell.now_ns >= output.expiry_ns:
            output.expiry_ns = 0
        on = permitted and io.armed and output.expiry_ns != 0 and not output.torch
        if on != output.commanded:
            output.commanded, output.changed_ns, output.steady_cycles = on, cell.now_ns, 0
        if on:
            io.output_word |= output.wire_mask
    image.outputs[io.output_byte] = io.output_word


@compiled
def _fast_inputs_hold(cell: Cell) -> bool:
    io = cell.io
    return (io.input_word ^ io.active_low_mask) & io.fast_mask == io.fast_mask
