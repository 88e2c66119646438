"""The .rdt program format: a JSON header, then nine joint columns on a fixed time grid.

    data = write_program(positions, program_id="pick")
    program = read_program(data)

A cell adds its own checks: the axis map, its limits and its outputs.
"""

from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.header import COLUMNS, MAX_FILE_BYTES, MAX_SAMPLES, Header, Marker
from servocell.contract.rdt.markers import place_markers
from servocell.contract.rdt.reader import DenseProgram, read_program
from servocell.contract.rdt.writer import Segment, write_program

__all__ = [
    "COLUMNS",
    "MAX_FILE_BYTES",
    "MAX_SAMPLES",
    "DenseProgram",
    "Header",
    "Marker",
    "RdtError",
    "Segment",
    "place_markers",
    "read_program",
    "write_program",
]
