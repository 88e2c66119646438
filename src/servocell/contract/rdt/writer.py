"""From arrays to a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from servocell.contract.rdt.digests import content_digest, digest
from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.header import (
    COLUMNS,
    ENCODING,
    LENGTH_BYTES,
    RECORD,
    SCHEMA,
    Axes,
    Block,
    Header,
    Limits,
    Marker,
    SampleEncoding,
    Sampling,
    SegmentEntry,
)
from servocell.contract.rdt.markers import place_markers
from servocell.contract.rdt.reader import read_program
from servocell.contract.rdt.samples import Floats
from servocell.contract.rdt.structure import check_header, check_sample_count

DEFAULT_LIMIT_RAD_S = 3.0


@dataclass(frozen=True, eq=False)
class Segment:
    """Motion from rest to rest: a row for each sample, and a column for each rotary axis.

    Velocities that are left out are estimated from the positions.
    """

    positions: ArrayLike
    velocities: ArrayLike | None = None
    kind: Literal["freespace", "weld", "dwell"] = "freespace"
    source_id: str = ""


def write_program(
    motion: ArrayLike | Segment | Sequence[Segment],
    velocities: ArrayLike | None = None,
    *,
    dt_s: float = 0.01,
    limits: ArrayLike = DEFAULT_LIMIT_RAD_S,
    markers: Iterable[Marker] = (),
    program_id: str = "program",
    plan_id: str | None = None,
    program_digest: str | None = None,
    manifest_revision: int = 1,
    plan_revision: int = 1,
) -> bytes:
    """An .rdt file of segments, or of one array of positions with optional `velocities`.

    `limits` is the highest speed in rad/s, for all columns or for each. `manifest_revision` must
    be the cell's pair revision. `plan_id` and `program_digest` default to names made from the
    content. Raises ValueError for bad arguments, and its subclass RdtError for a program that
    no cell would accept.
    """
    segments = _segments(motion, velocities)
    tables = [_table(part.positions, index, "positions") for index, part in enumerate(segments)]
    if len(widths := {table.shape[1] for table in tables}) > 1:
        raise ValueError(f"all segments need the same number of columns, not {sorted(widths)}")
    width = max(widths, default=COLUMNS)
    count = sum(map(len, tables))
    check_sample_count(count)
    dt_s = float(dt_s)
    with np.errstate(all="ignore"):
        blocks = _records(segments, tables, dt_s).view(np.uint8).data
    entries = tuple(_entries(segments, tables, dt_s, blocks))
    header = Header(
        schema=SCHEMA,
        program_id=program_id,
        manifest_revision=manifest_revision,
        plan_revision=plan_revision,
        created_at=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        axes=Axes(COLUMNS, (1 << width) - 1, "rad", "rad_s"),
        sampling=Sampling(dt_s, count, sum(entry.duration_s for entry in entries)),
        limits=_limits(limits, width),
        segments=entries,
        sample_encoding=SampleEncoding(ENCODING, RECORD.itemsize),
        process_markers=tuple(markers),
    )
    check_header(header)
    content = content_digest(header, blocks)
    header = msgspec.structs.replace(
        header,
        trajectory_digest=content,
        plan_id=f"{program_id}:{content[-12:]}" if plan_id is None else plan_id,
        program_digest=content if program_digest is None else program_digest,
    )
    text = msgspec.json.encode(header, enc_hook=_plain)
    data = b"".join([len(text).to_bytes(LENGTH_BYTES), text, blocks])
    program = read_program(data)
    if (program.time_ns[1:] <= program.time_ns[:-1]).any():
        raise RdtError("time_grid_invalid", f"dt_s is {dt_s}; times must rise in 63 bits of ns")
    place_markers(program)
    return data


def _segments(motion: object, velocities: ArrayLike | None) -> list[Segment]:
    parts = motion if isinstance(motion, list | tuple) else [motion]
    segments = [part for part in parts if isinstance(part, Segment)]
    if parts and not segments:
        return [Segment(motion, velocities)]  # type: ignore[arg-type]
    if len(segments) < len(parts):
        raise ValueError("give either one array of positions, or a list of nothing but Segment")
    if velocities is not None:
        raise ValueError("with segments, each Segment takes its own velocities")
    return segments


def _table(values: ArrayLike, segment: int, name: str) -> Floats:
    try:
        table = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"segment {segment}: {name} are no table of numbers: {error}") from None
    if table.ndim == 1:
        table = table[:, np.newaxis]
    if table.ndim != 2 or not 1 <= table.shape[1] <= COLUMNS:
        raise ValueError(
            f"segment {segment}: {name} need a row for each sample and 1 to {COLUMNS} columns, "
            f"but have shape {table.shape}"
        )
    return table


def _records(segments: list[Segment], tables: list[Floats], dt_s: float) -> NDArray[np.void]:
    records = np.zeros(sum(map(len, tables)), RECORD)
    start = 0
    for index, (segment, q) in enumerate(zip(segments, tables, strict=True)):
        if segment.velocities is None:
            qd = _estimated_velocities(q, dt_s)
        elif (qd := _table(segment.velocities, index, "velocities")).shape != q.shape:
            raise ValueError(f"segment {index}: positions are {q.shape}, velocities {qd.shape}")
        block = records[start : start + len(q)]
        block["t"] = np.arange(len(q)) * dt_s
        block["q"][:, : q.shape[1]], block["qd"][:, : q.shape[1]] = q, qd
        start += len(q)
    return records


def _estimated_velocities(q: Floats, dt_s: float) -> Floats:
    """Central differences. They are zero at the ends, and beside a hold, which so stays still."""
    qd = np.zeros_like(q)
    held = q[1:] == q[:-1]
    # A position that is not finite is then refused at its own sample, not at the one before.
    slopes = np.nan_to_num((q[2:] - q[:-2]) / (2 * dt_s), posinf=0, neginf=0)
    qd[1:-1] = np.where(held[1:] | held[:-1], 0, slopes)
    return qd


def _entries(
    segments: list[Segment], tables: list[Floats], dt_s: float, blocks: memoryview
) -> Iterable[SegmentEntry]:
    offset = 0
    for index, (segment, count) in enumerate(zip(segments, map(len, tables), strict=True)):
        length = count * RECORD.itemsize
        block = Block(offset, length, digest(blocks[offset : offset + length]))
        yield SegmentEntry(index, segment.kind, segment.source_id, count, (count - 1) * dt_s, block)
        offset += length


def _limits(limits: ArrayLike, width: int) -> Limits:
    given = np.asarray(limits, np.float64)
    if given.shape not in ((), (width,)):
        raise RdtError("limits_invalid", f"give one limit or {width}, not {given.size}")
    padded = np.full(COLUMNS, DEFAULT_LIMIT_RAD_S)
    padded[:width] = given
    return Limits(tuple(padded.tolist()))


def _plain(value: object) -> object:
    """Markers and revisions are often computed with NumPy."""
    if not isinstance(value, np.generic):
        raise ValueError(f"a header cannot hold {value!r}")
    return value.item()
