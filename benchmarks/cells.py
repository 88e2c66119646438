"""The built-in cell, started and read for a benchmark."""

import os
import time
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


def keep_moving(robot: servocell.Robot) -> None:
    """All nine axes swing for three minutes."""
    robot.home()
    robot.power_on()
    times = np.arange(0, 180, 0.05)
    phase, size = np.pi * times[:, np.newaxis], np.linspace(0.1, 0.3, 9)
    knots = robot.target + size * (1 - np.cos(phase)), size * np.pi * np.sin(phase)
    robot.follow(times, *knots, wait=False)


def lateness_over(cell: servocell.Cell, seconds: float) -> np.ndarray:
    after = cell.telemetry_cursor()
    time.sleep(seconds)
    until = cell.telemetry_cursor()
    return cell.signals(after=after).lateness_ns[: until - after]


def late_figures(cell: servocell.Cell, spells: dict[str, list[np.ndarray]]) -> dict[str, float]:
    """For each kind of spell, of which one is the baseline."""
    figures, cycle_ns = {}, cell.describe().cycle_ns
    for name, parts in spells.items():
        lateness, target = np.concatenate(parts), " (target: no more)" * (name != "baseline")
        late = f"cycles a period late in {len(lateness) * cycle_ns / 1e9:.0f} s, {name}{target}"
        figures[late] = float((lateness >= cycle_ns).sum())
        figures[f"lateness p99, {name}, µs"] = float(np.percentile(lateness, 99)) / 1e3
    return figures
