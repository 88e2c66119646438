"""The program that is loaded into the console."""

from typing import NamedTuple

import msgspec

from servocell.contract.rdt import read_program
from servocell.contract.wire import Description


class ProgramCard(msgspec.Struct):
    name: str
    digest: str
    duration_s: float
    samples: int
    markers: int


class Program(NamedTuple):
    card: ProgramCard
    rdt: bytes
    first_point: list[float]

    @classmethod
    def read(cls, name: str, rdt: bytes) -> "Program":
        dense = read_program(rdt)
        duration_s, markers = int(dense.time_ns[-1]) / 1e9, len(dense.header.process_markers)
        card = ProgramCard(name, dense.source_digest, duration_s, len(dense.time_ns), markers)
        return cls(card, rdt, dense.positions[0].tolist())

    def start(self, described: Description) -> dict[str, float]:
        """Its columns drive the rotary axes, in order."""
        rotary = (axis.id for axis in described.axes if axis.position_unit == "rad")
        return dict(zip(rotary, self.first_point, strict=False))
