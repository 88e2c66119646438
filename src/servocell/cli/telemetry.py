"""The record of every cycle: saved, summed up, or converted."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from cyclopts import App
from numpy.typing import NDArray

from servocell.cli import interrupts
from servocell.cli.failure import Exit, Failure
from servocell.cli.figures import measure, show_figures
from servocell.cli.options import DEFAULT_CALL, Call, Seconds, Uint64
from servocell.cli.output import say_json
from servocell.client.cell import Cell
from servocell.client.errors import TransportError
from servocell.client.telemetry import TelemetryBatch, read_batch
from servocell.contract.layout import size_of
from servocell.contract.telemetry import MAX_BATCH_RECORDS, BatchHeader, CycleRecord

_RECORDS_AT_ONCE = 64

app = App(name="telemetry", help="The record that the core keeps of each cycle.")


@app.command
def fetch(
    *,
    out: Path,
    last: Seconds = 10.0,
    after: Uint64 | None = None,
    follow: bool = False,
    link: Call = DEFAULT_CALL,
) -> None:
    """Save recent cycles as the API's binary batches, 5392 bytes a cycle.

    Parameters
    ----------
    out
        The file to write.
    last
        How many seconds to go back.
    after
        Start after the cycle with this sequence instead; 0 is all that the cell still has.
    follow
        Go on with new cycles until interrupted.
    """
    cycles = dropped = 0
    with link.cell() as cell:
        cursor = _cursor(cell, last, after)
        batches = cell.follow_telemetry(cursor) if follow else cell.telemetry_until_now(cursor)
        batch: TelemetryBatch | None = next(batches)  # A refusal leaves an older file as it is.
        with out.open("wb") as file, suppress(*[KeyboardInterrupt] * follow):
            while batch:
                with interrupts.postponed():
                    whole: Any = batch.records.base
                    file.write(whole)
                    cycles, dropped = cycles + len(batch.records), dropped + batch.dropped
                    cursor = batch.last_sequence
                batch = next(batches, None)
    link.report({"file": str(out), "cycles": cycles, "dropped": dropped, "last_sequence": cursor})


@app.command
def summary(
    *, last: Seconds = 10.0, after: Uint64 | None = None, link: Call = DEFAULT_CALL
) -> None:
    """Show tracking error, cycle work and lateness.

    Parameters
    ----------
    last
        How many seconds to go back.
    after
        Start after the cycle with this sequence instead.
    """
    with link.cell() as cell:
        figures = measure(cell.telemetry_until_now(_cursor(cell, last, after)), cell.axes)
    (say_json if link.json else show_figures)(figures)


@app.command
def dump_to_jsonl(file: Path, /) -> None:
    """Print a file of binary batches as one line of JSON a cycle. It needs no cell."""
    encoder = msgspec.json.Encoder()
    with file.open("rb") as stream:
        for batch in _saved_batches(stream, file):
            for first in range(0, len(batch.records), _RECORDS_AT_ONCE):
                rows = _rows(batch.records[first : first + _RECORDS_AT_ONCE], batch.axis_count)
                sys.stdout.buffer.write(encoder.encode_lines(rows))
    sys.stdout.flush()


def _cursor(cell: Cell, last_s: float, after: int | None) -> int:
    return cell.telemetry_cursor_before(last_s) if after is None else after


def _saved_batches(stream: BufferedIOBase, file: Path) -> Iterator[TelemetryBatch]:
    offset, header_bytes = 0, size_of(BatchHeader)
    while (data := stream.read(header_bytes)) or not offset:
        header = BatchHeader.from_buffer_copy(data.ljust(header_bytes, b"\0"))
        data += stream.read(min(header.record_count, MAX_BATCH_RECORDS) * size_of(CycleRecord))
        try:
            yield read_batch(data, header.last_sequence - header.record_count - header.dropped)
        except (TransportError, OverflowError):
            raise Failure(
                f"{file}: there is no whole telemetry batch at byte {offset}. The file is cut "
                "short, compressed, or not from 'rtctl telemetry fetch' or /v1/telemetry",
                Exit.INVALID,
            ) from None
        offset += len(data)


def _rows(records: NDArray[np.void], axis_count: int) -> list[dict[str, Any]]:
    names = records.dtype.names or ()
    columns = [
        [_rows(axes, 0) for axes in records[name][:, :axis_count]]
        if name == "ax"
        else records[name].tolist()
        for name in names
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
