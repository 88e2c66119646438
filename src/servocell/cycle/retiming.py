"""Changing how fast a plan's clock runs, which keeps it on its path: override, pause and Halt."""

from servocell.cycle.curve import locate, sample
from servocell.cycle.jit import compiled
from servocell.cycle.scaling import NS_PER_S
from servocell.cycle.workspace import Slot
from servocell.ipc.state import Cell


@compiled
def retimed(
    cell: Cell, slot: Slot, plan_ns: float, rate: float, wanted: float, step_ns: float
) -> tuple[float, float]:
    """Plan time and rate one step on, as near the wanted rate as every axis can get by then.

    A steady rate of at most 1 asks no more of an axis than the plan itself does. So keeping the
    rate is always allowed, and nothing has to look ahead.
    """
    here = locate(cell, slot, plan_ns)
    reached = rate
    for _ in range(2):  # Where the step ends depends, slightly, on the answer.
        there = locate(cell, slot, plan_ns + (rate + reached) / 2 * step_ns)
        slowest, fastest = 0.0, 1.0
        for axis in cell.axes[: cell.axis_count]:
            if cell.motion.mask & axis.bit:
                slope = sample(cell, slot, there, axis.index)[1]
                velocity = sample(cell, slot, here, axis.index)[1] * rate
                change = axis.limits.halt_acceleration * step_ns / NS_PER_S
                if slope != 0:
                    slowest = max(slowest, velocity / slope - change / abs(slope))
                    fastest = min(fastest, velocity / slope + change / abs(slope))
        reached = min(max(wanted, min(slowest, rate)), max(fastest, rate))
    return plan_ns + (rate + reached) / 2 * step_ns, reached
