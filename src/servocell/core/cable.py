"""The cyclic exchange with real slaves: the system calls around the wire's pure functions."""

import errno
import socket

from servocell.bus.ethercat.clock import forget, observe, steer
from servocell.bus.ethercat.datagram import MAX_FRAME_BYTES
from servocell.bus.ethercat.wire import Frame, Plan, Wire, accept, conclude, fill
from servocell.bus.libc import bcopy, errno_location, ppoll, recv, send
from servocell.contract.codes import MasterState
from servocell.contract.layout import offset_of, size_of
from servocell.core.pace import Pace, now, set_timespec
from servocell.cycle.image import Image
from servocell.cycle.intrinsics import fence
from servocell.cycle.jit import compiled
from servocell.ipc.state import Clock

_FRAMES = offset_of(Wire, "plan") + offset_of(Plan, "frames") + offset_of(Frame, "data")
_FRAME_STRIDE = size_of(Frame)
_REPLY, _POLL, _ERRNO = (offset_of(Wire, field) for field in ("reply", "poll", "errno"))
_DONTWAIT = int(socket.MSG_DONTWAIT)
_EAGAIN, _ENOBUFS = errno.EAGAIN, errno.ENOBUFS
_MAX_READS = 64  # so that a flood of frames cannot hold the cycle


@compiled
def exchange_frames(wire: Wire, image: Image, clock: Clock, pace: Pace, due_ns: int) -> None:
    """Send, wait for the replies until shortly before the next wake, and steer that wake."""
    if wire.state < MasterState.PREOP:
        wire.awaited = 1
        forget(clock)
    else:
        fence()
        for _ in range(_MAX_READS):  # replies that came too late
            if recv(wire.socket, wire.address + _REPLY, MAX_FRAME_BYTES, _DONTWAIT) < 0:
                break
        fill(wire, image)
        sent_ns = now(pace)
        _send(wire, image)
        # After a late wake, the frame still gets the time that it needs.
        margin_ns = max(pace.spin_ns, clock.cycle_ns // 16)
        _collect(wire, image, pace, max(pace.next_ns - margin_ns, sent_ns + clock.cycle_ns // 2))
        clock.counting = wire.state == MasterState.OP
        if wire.timed:
            observe(clock, wire.reference_ns, sent_ns, due_ns)
        pace.next_ns += steer(clock)
    conclude(wire, image)


@compiled
def _send(wire: Wire, image: Image) -> None:
    for number in range(wire.plan.frame_count):
        data = wire.address + _FRAMES + number * _FRAME_STRIDE
        if send(wire.socket, data, wire.plan.frames[number].size, _DONTWAIT) < 0:
            bcopy(errno_location(), wire.address + _ERRNO, 4)
            if wire.errno != _EAGAIN and wire.errno != _ENOBUFS:  # Those are just a lost frame.
                image.send_code = -wire.errno


@compiled
def _collect(wire: Wire, image: Image, pace: Pace, deadline_ns: int) -> None:
    for _ in range(_MAX_READS):
        left_ns = max(0, deadline_ns - now(pace))
        set_timespec(pace, left_ns)
        ppoll(wire.address + _POLL, 1, pace.address, 0)
        size = recv(wire.socket, wire.address + _REPLY, MAX_FRAME_BYTES, _DONTWAIT)
        if size >= 0:
            accept(wire, image, size)
        if wire.awaited == 0 or (size < 0 and left_ns == 0):
            return
