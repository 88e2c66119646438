"""The built-in cell, started and read for a benchmark."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import servocell
from servocell.cli.supervisor import launch
from servocell.config.compiler import BUILT_IN_CELL, Compilation, builtin_cell, compile_document


@contextmanager
def running_cell() -> Iterator[tuple[servocell.Cell, Path]]:
    with launch(builtin_cell()) as daemons:
        daemons.wait_until_serving()
        with servocell.connect(daemons.socket) as cell:
            yield cell, daemons.socket


def variant(cycle_us: int, plain: bool = False) -> Compilation:
    """With the last CPU for the cycle. A plain one has no jerk limits and no brakes."""
    document = tomllib.loads(BUILT_IN_CELL.read_text())
    document |= {"cycle_ns": 1000 * cycle_us, "runtime": {"cpu": max(os.sched_getaffinity(0))}}
    for axis in document["axes"] if plain else ():
        axis.pop("max_jerk", None)
        axis.pop("brake", None)
    return compile_document(document, BUILT_IN_CELL.parent)


def records_since(cell: servocell.Cell, after: int) -> np.ndarray:
    newest, batches = cell.telemetry_cursor(), []
    while after < newest:
        batch = cell.telemetry(after)
        batches.append(batch.records)
        after = batch.last_sequence
    return np.concatenate(batches)


def percentiles(name: str, values: np.ndarray) -> dict[str, float]:
    return {f"{name}, p{p}": float(np.percentile(values, p)) for p in (50, 99)}
