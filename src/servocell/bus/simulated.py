"""The cyclic exchange with simulated slaves: frames, working counters and AL states."""

from typing import Annotated

from servocell.bus import firmware, terminal
from servocell.bus.drive import Drive
from servocell.bus.terminal import Terminal
from servocell.contract.codes import MAX_AXES, AlState, MasterState
from servocell.contract.layout import Array, Record, layout
from servocell.cycle.image import Image
from servocell.cycle.jit import compiled

# What a slave adds to the working counter of a combined read and write.
_READ_COUNT = 1
_WRITE_COUNT = 2


@layout
class SimulatedBus(Record):
    __slots__ = ()

    # Quirks, which a test may set at any time.
    send_code: int  # while negative, every send fails with it
    counts_outside_op: bool  # a slave in SAFEOP still gives its full working counter
    connected: bool

    has_terminal: bool
    drive_count: int
    terminal_output: int
    terminal_input: int
    loss_ticket: int  # injected, as one word: a serial number << 32 | frames to lose
    loss_ticket_seen: int
    frames_to_lose: int
    time_ns: int
    terminal: Terminal
    drives: Annotated[Array[Drive], MAX_AXES]


@compiled
def exchange(bus: SimulatedBus, image: Image, now_ns: int) -> None:
    """Advance every slave to `now_ns`, hand it its outputs and collect its inputs."""
    elapsed_ns = max(0, now_ns - bus.time_ns)  # The clock starts again after a reboot.
    bus.time_ns = now_ns
    delivered = not loses_frame(bus) and bus.connected and bus.send_code >= 0

    image.send_code = bus.send_code
    image.master_state = MasterState.OP if bus.connected else MasterState.UNKNOWN
    image.wkc_expected = image.wkc_actual = 0
    for index in range(bus.drive_count):
        drive = bus.drives[index]
        if drive.al_state != AlState.OP:
            drive.silence_ns = drive.watchdog_ns
        firmware.advance(drive, elapsed_ns)
        if _visit(bus, image, index, drive.al_state, delivered):
            if image.outputs_valid and drive.al_state == AlState.OP:
                firmware.receive(drive, image.outputs)
            firmware.transmit(drive, image.inputs)

    if bus.has_terminal:
        io = bus.terminal
        terminal.advance(io, elapsed_ns)
        if _visit(bus, image, bus.drive_count, io.al_state, delivered):
            if image.outputs_valid and io.al_state == AlState.OP:
                io.outputs = image.outputs[bus.terminal_output]
                io.silence_ns = 0
            image.inputs[bus.terminal_input] = terminal.sense(io)


@compiled
def loses_frame(bus: SimulatedBus) -> bool:
    """Whether an injection takes this frame."""
    loss_ticket = bus.loss_ticket
    if loss_ticket != bus.loss_ticket_seen:
        bus.loss_ticket_seen = loss_ticket
        bus.frames_to_lose = loss_ticket & 0xFFFFFFFF
    lost = bus.frames_to_lose > 0
    bus.frames_to_lose -= lost
    return lost


@compiled
def _visit(bus: SimulatedBus, image: Image, slave: int, state: AlState, delivered: bool) -> bool:
    """Account for one slave, and say whether it answers this frame."""
    if bus.connected:
        image.al_states[slave] = state
    else:
        image.al_states[slave] = AlState.OFFLINE
    image.wkc_expected += _READ_COUNT + _WRITE_COUNT
    if not delivered or state < AlState.SAFEOP:
        return False
    image.wkc_actual += _READ_COUNT
    if state == AlState.OP or bus.counts_outside_op:
        image.wkc_actual += _WRITE_COUNT
    return True
