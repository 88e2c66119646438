"""The frame thread: receive, answer, send. Tests put frames through the same machine code."""

from servocell.bus.emulator.frames import answer
from servocell.bus.emulator.slave import FRAME_BYTES, Chain
from servocell.bus.libc import clock_gettime, eventfd_write, ioctl, recv, send
from servocell.bus.simulated import SimulatedBus
from servocell.contract.layout import Record, layout
from servocell.cycle.intrinsics import fence
from servocell.cycle.jit import compiled, entry

_SIOCGSTAMPNS = 0x8907
_CLOCK_REALTIME = 0
_CLOCK_MONOTONIC = 1
_SECOND_NS = 1_000_000_000


@layout
class Wire(Record):
    seconds: int  # these two are a timespec,
    nanoseconds: int
    address: int  # and this is where it lies
    frame_address: int
    socket: int  # whose receive time-out makes time pass without frames
    doorbell: int  # an eventfd, rung for new mail
    stop: bool
    virtual: bool  # no socket: answer the `size` bytes that came at `arrival_ns`, and return
    size: int
    arrival_ns: int


@entry
def run(chain: Chain, bus: SimulatedBus, wire: Wire) -> bool:
    """Until told to stop. In virtual time, says whether the one frame came back."""
    while not wire.stop:
        if not wire.virtual:
            _receive(wire)
        returned = answer(chain, bus, wire.size, wire.arrival_ns)
        if wire.virtual:
            return returned
        if returned:
            send(wire.socket, wire.frame_address, wire.size, 0)
        if chain.has_mail:
            chain.has_mail = False
            eventfd_write(wire.doorbell, 1)
    return False


@entry
def keep_order() -> None:
    """Keep Python's accesses before this call ahead of those after it, on any processor."""
    fence()


@compiled
def _receive(wire: Wire) -> None:
    """A frame counts from when the kernel had it, as real slaves take no time to wake."""
    wire.size = max(0, recv(wire.socket, wire.frame_address, FRAME_BYTES, 0))
    wire.arrival_ns = _now(wire, _CLOCK_MONOTONIC)
    calendar_ns = _now(wire, _CLOCK_REALTIME)
    if wire.size and ioctl(wire.socket, _SIOCGSTAMPNS, wire.address) == 0:
        wire.arrival_ns -= max(0, calendar_ns - wire.seconds * _SECOND_NS - wire.nanoseconds)


@compiled
def _now(wire: Wire, clock_id: int) -> int:
    clock_gettime(clock_id, wire.address)
    return wire.seconds * _SECOND_NS + wire.nanoseconds
