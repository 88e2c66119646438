"""What a stretch of telemetry says about tracking and timing."""

from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from servocell.cli.failure import Failure
from servocell.cli.output import show, table
from servocell.client.axes import Axes
from servocell.client.telemetry import TelemetryBatch
from servocell.contract.codes import MotionMode


class Spread(msgspec.Struct):
    p50: float
    p99: float
    max: float

    @classmethod
    def of(cls, samples: NDArray[np.float64]) -> "Spread":
        return cls(*np.percentile(samples, [50, 99, 100]).tolist())


class Figures(msgspec.Struct):
    cycles: int
    moving_cycles: int
    cycle_ns: int
    work_ns: Spread
    lateness_ns: Spread
    tracking_error: dict[str, Spread]  # by unit: the worst axis of each cycle with motion


def measure(batches: Iterable[TelemetryBatch], axes: Axes) -> Figures:
    work, lateness, errors = [], [], []
    for batch in batches:
        records = batch.records
        work.append(records["work_ns"].astype(float))
        lateness.append(records["cycle_jitter_ns"].astype(float))
        moving = records["active_mode"] != MotionMode.IDLE
        counts = batch.axes["target"].astype(float) - batch.axes["position"]
        errors.append(np.abs(counts[moving]) * axes.resolution)
    if not (cycles := sum(map(len, work))):
        raise Failure("There are no cycles in that stretch of telemetry")
    error, units = np.concatenate(errors), np.array(axes.units)
    return Figures(
        cycles,
        len(error),
        batch.cycle_period_ns,
        Spread.of(np.concatenate(work)),
        Spread.of(np.concatenate(lateness)),
        {
            unit: Spread.of(error[:, units == unit].max(axis=1))
            for unit in dict.fromkeys(axes.units)
            if len(error)
        },
    )


def show_figures(figures: Figures) -> None:
    def row(name: str, spread: Spread, scale: float, unit: str) -> list[str]:
        values = (f"{value * scale:,.2f}" for value in msgspec.structs.astuple(spread))
        return [f"  {name}", *values, unit]

    rows = [
        *(
            row("Tracking error", spread, 1e3, f"m{unit}")
            for unit, spread in figures.tracking_error.items()
        ),
        row("Cycle work", figures.work_ns, 1e-3, "µs"),
        row("Lateness", figures.lateness_ns, 1e-3, "µs"),
    ]
    title = f"Telemetry: {figures.cycles:,} cycles of {figures.cycle_ns / 1e6:g} ms"
    show(table([title, ">median", ">p99", ">worst", ""], rows))
