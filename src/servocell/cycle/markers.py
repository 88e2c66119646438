"""Setting cell outputs at their points of a plan."""

from servocell.contract.codes import CommandReason, Fault
from servocell.cycle.faults import GROUP, trip
from servocell.cycle.jit import compiled
from servocell.cycle.terminal import fail_io, set_outputs
from servocell.cycle.workspace import Slot
from servocell.ipc.state import Cell

_MAX_PER_CYCLE = 8


@compiled
def fire_markers(cell: Cell, slot: Slot) -> None:
    motion, io = cell.motion, cell.io
    points = cell.plans[motion.slot].points
    # A marker is due up to a cycle before the wake that sees it; half a cycle more covers jitter.
    tolerance_ns = cell.cycle_ns * 3 // 2 + io.marker_slack_ns
    fired = touched = first_ns = 0
    while motion.next_marker <= motion.point:
        knot = slot.knots[motion.next_marker]
        if not fired or (io.marker_slack_ns and knot.time_ns - first_ns >= cell.cycle_ns):
            fired, touched, first_ns = 0, 0, knot.time_ns
        fired += 1
        late = motion.plan_ns - knot.time_ns > tolerance_ns
        if late or fired > _MAX_PER_CYCLE or touched & knot.io_mask:
            reason = CommandReason.IO_MARKER_LATE
        else:
            reason = set_outputs(cell, int(knot.io_mask), int(knot.io_values))
        if reason != CommandReason.NONE:
            fail_io(cell, reason)
            trip(cell, Fault.CELL_IO, GROUP, float(io.reason), 0.0)
            return
        touched |= knot.io_mask
        for index in range(io.output_count):
            if knot.io_mask >> index & 1:
                io.outputs[index].marker_sample_ns = knot.time_ns
                io.outputs[index].marker_cycle = cell.cycle
        after = motion.next_marker + 1
        motion.next_marker = slot.knots[after].next_marker if after < points else points
