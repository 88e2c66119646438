"""A simulated I/O terminal, with each output wired back to an input. Masks are by wire bit."""

from typing import Annotated

from servocell.bus.drive import WATCHDOG_NS
from servocell.config.compiled import IoTerminal
from servocell.contract.codes import MAX_IO_POINTS, AlState
from servocell.contract.layout import U8, Array, Record, layout
from servocell.cycle.jit import compiled


@layout
class Terminal(Record):
    __slots__ = ()

    # Quirks, which a test may set at any time.
    stuck_inputs: int  # these bits keep their level, as a readback does behind a welded relay
    al_state: AlState

    forced: int  # injected, as one word: the forced bits << 8 | their levels
    idle_levels: int  # with every output off
    readback_masks: Annotated[Array[U8], MAX_IO_POINTS]  # by output bit
    outputs: int
    levels: int  # before forcing
    silence_ns: int


def wire(io: IoTerminal) -> Terminal:
    """A terminal with its outputs off, fast inputs satisfied and supervisory ones off."""
    terminal = Terminal(al_state=AlState.OP)
    high = {point.bit: point.fast == (point.polarity == "active_high") for point in io.inputs}
    for output in io.outputs:
        terminal.readback_masks[output.bit] = 1 << output.readback_bit
        high[output.readback_bit] = output.readback_polarity == "active_low"
    terminal.levels = terminal.idle_levels = sum(level << bit for bit, level in high.items())
    return terminal


def force(terminal: Terminal, io: IoTerminal | None, name: str, value: bool | None) -> None:
    points = {}
    if io:
        points = {point.name: (point.bit, point.polarity) for point in io.inputs}
        points |= {out.name: (out.readback_bit, out.readback_polarity) for out in io.outputs}
    if name not in points:
        raise ValueError(
            f"no input or output is named {name!r}; the cell has {', '.join(points) or 'none'}"
        )
    bit, polarity = points[name]
    forced = terminal.forced & ~(0x101 << bit)
    if value is not None:
        forced |= (0x100 | (value == (polarity == "active_high"))) << bit
    terminal.forced = forced


@compiled
def advance(terminal: Terminal, elapsed_ns: int) -> None:
    terminal.silence_ns += elapsed_ns
    if terminal.silence_ns >= WATCHDOG_NS or terminal.al_state != AlState.OP:
        terminal.outputs = 0


@compiled
def sense(terminal: Terminal) -> int:
    levels = terminal.idle_levels
    for bit in range(MAX_IO_POINTS):
        if terminal.outputs >> bit & 1:
            levels ^= terminal.readback_masks[bit]
    terminal.levels = levels & ~terminal.stuck_inputs | terminal.levels & terminal.stuck_inputs
    forced = terminal.forced
    return terminal.levels & ~(forced >> 8) | forced & 0xFF
