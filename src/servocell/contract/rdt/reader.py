"""From a file's bytes to the points that a cell executes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from servocell.contract.rdt.axis_map import CellAxis, check_spare_columns, mapped_axes
from servocell.contract.rdt.digests import content_digest, digest, with_markers
from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.header import COLUMNS, RECORD, Header
from servocell.contract.rdt.motion import MotionCheck
from servocell.contract.rdt.samples import Floats, Indices, Samples
from servocell.contract.rdt.seams import close_seams
from servocell.contract.rdt.structure import (
    check_block_digests,
    check_content_digest,
    check_layout,
    split_file,
)

_THREADED_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class DenseProgram:
    """A checked program, as it is executed: the two samples of a seam are one point."""

    header: Header
    time_ns: Indices
    positions: Floats  # points × 9, rad
    velocities: Floats  # points × 9, rad/s
    segment_starts: Indices  # each segment's first point
    torch: bool  # some sample has the torch flag, which no cell accepts
    source_digest: str
    normalised_digest: str


def read_program(
    data: bytes | bytearray | memoryview, axes: Sequence[CellAxis] | None = None
) -> DenseProgram:
    """Check a file and normalise it. Raises RdtError for the first check that fails.

    With a cell's `axes`, the columns are also checked against them.
    """
    whole = memoryview(data)
    header, blocks = split_file(whole)
    check_layout(header, blocks)
    with _hashing(len(whole)) as start, np.errstate(all="ignore"):
        digest_checks = [
            start(partial(check_block_digests, header.segments, blocks)),
            start(partial(check_content_digest, header, blocks)),
        ]
        source = start(
            lambda: digest(whole) if header.process_markers else header.trajectory_digest
        )
        try:
            samples = Samples(header, blocks)
            changed = _check_and_normalise(header, samples, axes)
            normalised = start(partial(_normalised_digest, header, blocks, samples, changed))
            points = _shared_seams(samples)
        finally:
            for finish in digest_checks:  # A wrong digest comes before any flaw in the motion.
                finish()
        return DenseProgram(header, *points, bool(samples.torch.any()), source(), normalised())


@contextmanager
def _hashing(size: int) -> Iterator[Callable[[Callable[[], Any]], Callable[[], Any]]]:
    """Gives a function that starts a job, and returns the function that finishes it.

    A large file is hashed up to four times, which takes longer than all other checks together,
    so that runs beside them. For a small one, threads would cost more than they save.
    """
    if size < _THREADED_BYTES:
        yield lambda job: job
    else:
        with ThreadPoolExecutor() as pool:
            yield lambda job: pool.submit(job).result


def _check_and_normalise(
    header: Header, samples: Samples, axes: Sequence[CellAxis] | None
) -> Indices:
    scales = [1.0] * COLUMNS
    if axes is not None:
        scales = [axes[index].counts_per_unit for index in mapped_axes(axes)]
    check_spare_columns(header, samples, len(scales))
    motion = MotionCheck(header, samples)
    motion.check(scales)
    changed = close_seams(samples)
    motion.check_steps_into(changed)  # the only rule that closing a seam can break
    for name in "plan_id", "program_id", "program_digest":
        if not getattr(header, name):
            raise RdtError("program_identity_missing", explanation=f"{name} is empty")
    return changed


def _normalised_digest(
    header: Header, blocks: memoryview, samples: Samples, changed: Indices
) -> str:
    if not len(changed):
        return with_markers(header.trajectory_digest, header)
    copy = np.array(blocks)
    records = copy.view(RECORD)
    records["q"][changed], records["qd"][changed] = samples.q[changed], samples.qd[changed]
    return with_markers(content_digest(header, copy.data), header)


def _shared_seams(samples: Samples) -> tuple[Indices, Floats, Floats, Indices]:
    """Times, positions, velocities and segment starts, with one point for each seam."""
    time_ns, q, qd = samples.time_ns(), samples.q, samples.qd
    if len(samples.first) > 1:
        kept = np.delete(np.arange(len(q)), samples.last[:-1])
        time_ns, q, qd = time_ns[kept], q.take(kept, axis=0), qd.take(kept, axis=0)
    return time_ns, q, qd, samples.first - np.arange(len(samples.first))
