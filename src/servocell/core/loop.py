"""The cycle thread: wake, step, exchange, publish. Real and virtual time run the same code."""

import errno
from collections.abc import Sequence

from servocell.bus.simulated import SimulatedBus, exchange
from servocell.contract.codes import Fault
from servocell.contract.layout import Record, layout
from servocell.contract.telemetry import CycleRecord
from servocell.core.libc import TIMER_ABSTIME, clock_gettime, clock_nanosleep, eventfd_write
from servocell.cycle.capture import capture, capture_send
from servocell.cycle.faults import GROUP, trip
from servocell.cycle.intrinsics import fence
from servocell.cycle.jit import compiled, entry
from servocell.cycle.step import step
from servocell.cycle.workspace import Workspace
from servocell.ipc.messages import Inbox
from servocell.ipc.state import Cell

_EINTR = errno.EINTR
_SECOND_NS = 1_000_000_000


@layout
class Pace(Record):
    seconds: int  # these two are a timespec,
    nanoseconds: int
    address: int  # and this is where it lies
    clock_id: int
    doorbell: int
    spin_ns: int
    next_ns: int
    sleep_error: int
    stop: bool
    virtual: bool
    until_ns: int  # virtual time only: run no cycle after this
    stall_ns: int  # virtual time only: how late the next cycle wakes


@entry
def run(
    cell: Cell,
    work: Workspace,
    inbox: Inbox,
    ring: Sequence[CycleRecord],
    bus: SimulatedBus,
    pace: Pace,
) -> None:
    """Until told to stop; in virtual time, also until there is news or `until_ns` is reached."""
    while not (pace.stop or pace.sleep_error):
        if pace.virtual:
            now_ns = pace.next_ns + pace.stall_ns
            if now_ns > pace.until_ns:
                return
            pace.stall_ns = 0
        else:
            now_ns = _wake(pace)
        lateness_ns = now_ns - pace.next_ns
        pace.next_ns += (1 + max(0, lateness_ns) // cell.cycle_ns) * cell.cycle_ns
        record = ring[(cell.cycle + 1) % len(ring)]

        cell.version += 1
        fence()
        if pace.sleep_error:
            trip(cell, Fault.CYCLE_SLEEP, GROUP, float(pace.sleep_error), 0.0)
        step(cell, work, inbox, now_ns, lateness_ns)
        fence()
        cell.version += 1
        capture(cell, record)
        record.work_ns = 0 if pace.virtual else _now(pace) - now_ns

        exchange(bus, work.image, now_ns)
        capture_send(cell, work.image, record)
        fence()
        cell.recorded = cell.cycle
        if cell.notices.head != cell.notices.written:
            cell.notices.head = cell.notices.written
            eventfd_write(pace.doorbell, 1)
            if pace.virtual:
                return


@compiled
def _wake(pace: Pace) -> int:
    """Sleep to an absolute time, so that no error adds up, and spin through the last of it."""
    pace.seconds, pace.nanoseconds = divmod(pace.next_ns - pace.spin_ns, _SECOND_NS)
    pace.sleep_error = _EINTR
    while pace.sleep_error == _EINTR:
        pace.sleep_error = clock_nanosleep(pace.clock_id, TIMER_ABSTIME, pace.address, 0)
    now_ns = _now(pace)
    while pace.next_ns - pace.spin_ns <= now_ns < pace.next_ns:
        now_ns = _now(pace)
    return now_ns


@compiled
def _now(pace: Pace) -> int:
    clock_gettime(1, pace.address)  # CLOCK_MONOTONIC
    return pace.seconds * _SECOND_NS + pace.nanoseconds
