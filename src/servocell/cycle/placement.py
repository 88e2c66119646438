"""Where each slave's signals lie in the process image."""

from typing import NamedTuple

from servocell.config.compiled import Machine
from servocell.ipc.state import UNMAPPED, PdoMap


class Placement(NamedTuple):
    drives: list[dict[str, int]]  # by axis: semantic → byte offset in the outputs or the inputs
    terminal_output: int
    terminal_input: int

    def pdo_map(self, axis: int) -> PdoMap:
        offsets = self.drives[axis]
        return PdoMap(**{name: offsets.get(name, UNMAPPED) for name in PdoMap.__annotations__})


def place(machine: Machine) -> Placement:
    drives = []
    ends = [0, 0]
    for axis in machine.axes:
        offsets = {}
        ethercat = axis.profile.ethercat
        for direction, entries in enumerate((ethercat.rx_layout, ethercat.tx_layout)):
            for entry in entries:
                offsets[entry.semantic] = ends[direction]
                ends[direction] += entry.bits // 8
        drives.append(offsets)
    return Placement(drives, *ends)
