"""Where each slave's signals lie in the process image."""

from typing import NamedTuple

from servocell.config.compiled import Machine
from servocell.ipc.state import UNMAPPED, PdoMap


class Placement(NamedTuple):
    drives: list[dict[str, int]]  # by axis: semantic → byte offset in the outputs or the inputs
    terminal_output: int
    terminal_input: int
    constant_outputs: bytes  # the drives' outputs, with only those that never change filled in

    def pdo_map(self, axis: int) -> PdoMap:
        offsets = self.drives[axis]
        return PdoMap(**{name: offsets.get(name, UNMAPPED) for name in PdoMap.__annotations__})


def place(machine: Machine) -> Placement:
    """Each drive starts on a byte."""
    drives = []
    outputs = inputs = constants = 0
    for axis in machine.axes:
        offsets = {}
        ethercat = axis.profile.ethercat
        for start, entries in (outputs, ethercat.rx_layout), (inputs, ethercat.tx_layout):
            bit = 8 * start
            for entry in entries:
                if entry.semantic:
                    offsets[entry.semantic] = bit // 8
                elif entries is ethercat.rx_layout:
                    constants |= entry.value % (1 << entry.bits) << bit
                bit += entry.bits
        drives.append(offsets)
        outputs, inputs = outputs + ethercat.output_bytes, inputs + ethercat.input_bytes
    return Placement(drives, outputs, inputs, constants.to_bytes(outputs, "little"))
