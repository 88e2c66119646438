"""Checks of a program's markers, by themselves and against a cell's outputs."""

from collections.abc import Sequence
from typing import Protocol

from servocell.contract.codes import MAX_IO_POINTS
from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.reader import DenseProgram


class CellOutput(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def torch(self) -> bool: ...


def place_markers(
    program: DenseProgram,
    pair_revision: int | None = None,
    outputs: Sequence[CellOutput] | None = None,
) -> list[int]:
    """The point at which each marker acts. Raises RdtError for the first check that fails.

    Give a cell's pair revision and outputs (empty if it has none) to check against those too.
    """
    header, markers = program.header, program.header.process_markers
    points = _points(program)
    if pair_revision not in (None, header.manifest_revision):
        explanation = f"the file is for revision {header.manifest_revision}, not {pair_revision}"
        raise RdtError("manifest_revision_mismatch", explanation=explanation)
    if program.torch or any(marker.action == "torch" for marker in markers):
        explanation = "the program switches the torch, which is always refused"
        raise RdtError("process_io_executor_not_qualified", explanation=explanation)
    if markers and outputs is not None and not outputs:
        explanation = "the program has markers, and the cell has no outputs"
        raise RdtError("io_not_configured", explanation=explanation)
    is_torch = {output.name: output.torch for output in outputs or ()}
    taken = set()
    for index, (marker, point) in enumerate(zip(markers, points, strict=True)):
        if is_torch.get(marker.action):
            explanation = f"marker {index} sets {marker.action}, a torch-class output"
            raise RdtError("io_torch_unqualified", explanation=explanation)
        if outputs and marker.action not in is_torch:
            known = ", ".join(is_torch)
            raise _invalid(f"marker {index} sets {marker.action!r:.80}; the outputs are {known}")
        if (point, marker.action) in taken:
            raise _invalid(f"marker {index} sets {marker.action!r:.80} twice at one point")
        taken.add((point, marker.action))
    return points


def _points(program: DenseProgram) -> list[int]:
    segments, markers = program.header.segments, program.header.process_markers
    if len(markers) > MAX_IO_POINTS * len(program.time_ns):
        raise _invalid(f"there are more than {MAX_IO_POINTS} markers for each point")
    for index, marker in enumerate(markers):
        segment, sample = marker.segment, marker.sample
        if not (0 <= segment < len(segments) and 0 <= sample < segments[segment].sample_count):
            raise _invalid(f"marker {index}: there is no sample {sample} in segment {segment}")
        if not marker.action:
            raise _invalid(f"marker {index} names no output")
    starts = program.segment_starts.tolist()
    return [starts[marker.segment] + marker.sample for marker in markers]


def _invalid(explanation: str) -> RdtError:
    return RdtError("io_marker_invalid", explanation=explanation)
