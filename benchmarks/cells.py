"""The built-in cell, started and read for a benchmark."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import servocell
from servocell.cli.supervisor import launch
from servocell.config.compiler import builtin_cell


@contextmanager
def running_cell() -> Iterator[tuple[servocell.Cell, Path]]:
    with launch(builtin_cell()) as daemons:
        daemons.wait_until_serving()
        with servocell.connect(daemons.socket) as cell:
            yield cell, daemons.socket


def records_since(cell: servocell.Cell, after: int) -> np.ndarray:
    newest, batches = cell.telemetry_cursor(), []
    while after < newest:
        batch = cell.telemetry(after)
        batches.append(batch.records)
        after = batch.last_sequence
    return np.concatenate(batches)


def percentiles(name: str, values: np.ndarray) -> dict[str, float]:
    return {f"{name}, p{p}": float(np.percentile(values, p)) for p in (50, 99)}
