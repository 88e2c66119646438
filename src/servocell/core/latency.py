"""How late this host wakes a cycle, measured with the cycle's own way of waiting."""

from collections.abc import MutableSequence

from servocell.core.pace import Pace, wake
from servocell.cycle.jit import entry


@entry
def time_wakes(pace: Pace, cycle_ns: int, lateness_ns: MutableSequence[int]) -> None:
    """Fill `lateness_ns` with that of successive cycles, unless told to stop."""
    for cycle in range(len(lateness_ns)):
        if pace.stop:
            return
        lateness_ns[cycle] = wake(pace) - pace.next_ns
        pace.next_ns += (1 + max(0, lateness_ns[cycle]) // cycle_ns) * cycle_ns
