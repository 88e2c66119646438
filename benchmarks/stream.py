"""Streaming: step time and lag against Ruckig in virtual time, then its cost in real time."""

import time

import numpy as np

from benchmarks.cells import percentiles, records_since, running_cell
from tests.steering import optimal_s, sine_lags_s, step_s
from tests.virtual import run

SECONDS = 5
STEPS = 0.001, 0.01, 0.1, 0.5, 1.9
LIMITS = 2.0, 3.0, 150.0


def measure() -> dict[str, float]:
    ratios = [run(step_s(step, *LIMITS))[0] / optimal_s(step, *LIMITS) for step in STEPS]
    plain, fed_forward, oracle = run(sine_lags_s())
    figures = {
        "step time ÷ Ruckig's, worst (target 1.1)": max(ratios),
        "sine lag of Ruckig, ms": oracle * 1e3,
        "sine lag ÷ Ruckig's (target 1.1)": plain / oracle,
        "sine lag with velocities, ms (target 5)": fed_forward * 1e3,
    }
    with running_cell() as (cell, _), cell.control("benchmark", lease_ms=500) as robot:
        robot.home()
        robot.power_on()
        for name in "stream", "stream with velocities", "jog":
            after, calls = cell.telemetry_cursor(), _swing(robot, name)
            records = records_since(cell, after)
            work_us = records["work_ns"][records["jog_has_input"] != 0] / 1e3
            figures |= percentiles(f"{name}: cycle work, µs (target 5)", work_us)
            figures[f"{name}: set(), µs, p50"] = float(np.median(calls)) * 1e6
    return figures


def _swing(robot, name: str) -> list[float]:
    """All nine axes at 100 Hz. Returns how long each call took."""
    centre, size, calls = robot.target, np.linspace(0.05, 0.15, 9), []
    with robot.jog(lifetime=0.25) if name == "jog" else robot.stream() as steering:
        for tick in range(SECONDS * 100):
            phase = np.pi * tick / 100
            position, velocity = centre + size * np.sin(phase), size * np.pi * np.cos(phase)
            arguments = {"jog": [velocity], "stream": [position]}.get(name, [position, velocity])
            start = time.perf_counter()
            steering.set(*arguments)
            calls.append(time.perf_counter() - start)
            time.sleep(max(0.0, 0.01 - calls[-1]))
    return calls
