"""Cycle work, lateness and accuracy with nine axes moving, with and without the GIL held."""

import os
import signal
import time
from pathlib import Path
from unittest import mock

import numpy as np

import servocell
from benchmarks.cells import percentiles, records_since
from servocell.cli import supervisor
from servocell.config.compiler import builtin_cell
from servocell.contract.codes import MotionMode

SECONDS = 24
KNOT_S = 0.05
SPELL_S = 1.5  # the GIL is held for the first second of every other one


def measure() -> dict[str, float]:
    with _greedy_core(), supervisor.launch(builtin_cell(), env=_with_benchmarks()) as daemons:
        daemons.wait_until_serving()
        with servocell.connect(daemons.socket) as cell, cell.control("benchmark") as robot:
            robot.home()
            robot.power_on()
            times = np.arange(round(SECONDS / KNOT_S) + 1) * KNOT_S
            phase, size = np.pi * times[:, np.newaxis], np.linspace(0.1, 0.3, 9)
            knots = robot.target + size * (1 - np.cos(phase)), size * np.pi * np.sin(phase)
            after, spells = cell.telemetry_cursor(), []
            move = robot.follow(times, *knots, wait=False)
            for spell in range(int(SECONDS / SPELL_S) - 1):
                if spell % 2:
                    os.kill(daemons.core.pid, signal.SIGUSR1)
                spells.append(time.monotonic_ns())
                time.sleep(SPELL_S)
            move.wait()
            records = records_since(cell, after)
            scales = np.array([axis.counts_per_unit * axis.sign for axis in cell.describe().axes])

    records = records[records["active_mode"] == MotionMode.TRAJECTORY]
    now_ns = records["t_ns"].astype(np.int64)
    within = [(start <= now_ns) & (now_ns < start + 10**9) for start in spells]
    free, held = np.any(within[::2], axis=0), np.any(within[1::2], axis=0)
    axes = records["ax"][:, :9]
    exact = _hermite(times, *knots, (now_ns - now_ns[0]) / 1e9) * scales
    error = axes["target"] + axes["native_home_position_offset"] - exact
    return {
        **percentiles("cycle work, µs", records["work_ns"][free] / 1e3),
        **percentiles("lateness, µs", records["cycle_jitter_ns"][free] / 1e3),
        **percentiles("lateness with the GIL held, µs", records["cycle_jitter_ns"][held] / 1e3),
        "cycles run with the GIL held ÷ without": held.sum()
        / free.sum()
        * len(spells[::2])
        / len(spells[1::2]),
        "worst distance from the exact curve, counts": float(abs(error).max()),
    }


def _hermite(times: np.ndarray, q: np.ndarray, v: np.ndarray, at: np.ndarray) -> np.ndarray:
    i = np.minimum(np.searchsorted(times, at, "right"), len(times) - 1)
    u = np.minimum((at - times[i - 1]) / KNOT_S, 1)[:, np.newaxis]
    ends = (1 - u) ** 2 * (1 + 2 * u) * q[i - 1] + u**2 * (3 - 2 * u) * q[i]
    return ends + KNOT_S * u * (1 - u) * ((1 - u) * v[i - 1] - u * v[i])


def _greedy_core():
    child = supervisor.child

    def swapped(module, *rest):
        return child(module.replace("servocell.core.main", "benchmarks.greedy_core"), *rest)

    return mock.patch.object(supervisor, "child", swapped)


def _with_benchmarks() -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
