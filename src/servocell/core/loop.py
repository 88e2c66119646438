"""The cycle thread: wake, step, exchange, publish. Real and virtual time run the same code."""

from collections.abc import Sequence

from servocell.bus.ethercat.wire import Wire
from servocell.bus.libc import eventfd_write
from servocell.bus.simulated import SimulatedBus, exchange
from servocell.contract.codes import Fault
from servocell.contract.telemetry import CycleRecord
from servocell.core.cable import exchange_frames
from servocell.core.pace import Pace, now, wake
from servocell.cycle.capture import capture, capture_send
from servocell.cycle.faults import GROUP, trip
from servocell.cycle.intrinsics import fence
from servocell.cycle.jit import entry
from servocell.cycle.step import step
from servocell.cycle.workspace import Workspace
from servocell.ipc.messages import Inbox
from servocell.ipc.state import Cell


@entry
def run(
    cell: Cell,
    work: Workspace,
    inbox: Inbox,
    ring: Sequence[CycleRecord],
    simulated: SimulatedBus,
    wire: Wire,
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
            now_ns = wake(pace)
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
        record.work_ns = 0 if pace.virtual else now(pace) - now_ns

        if wire.live:
            exchange_frames(wire, work.image, cell.clock, pace, now_ns - lateness_ns)
        else:
            exchange(simulated, work.image, now_ns)
        capture_send(cell, work.image, record)
        fence()
        cell.recorded = cell.cycle
        if cell.notices.head != cell.notices.written:
            cell.notices.head = cell.notices.written
            eventfd_write(pace.doorbell, 1)
            if pace.virtual:
                return
