"""Override, pause and Halt against their path; kinematics; and what planning and retiming cost."""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.cells import percentiles, records_since, running_cell
from servocell.contract.codes import MotionMode
from tests.client.cartesian.arms import BENT
from tests.client.cartesian.oracle import difference_from_kinpy
from tests.retiming import retime_at_random
from tests.virtual import run

SEEDS = 200


def measure() -> dict[str, float]:
    outcomes = [run(retime_at_random(seed)) for seed in range(SEEDS)]
    figures = {
        "retimed: off the path, counts, worst (target 1)": max(o.off_path_counts for o in outcomes),
        "retimed: acceleration ÷ limit, worst": max(o.acceleration_share for o in outcomes),
        "retimed: stops that latched a fault (target 0)": sum(
            not o.halted_cleanly for o in outcomes
        ),
        "retimed: Halts that kept the path, %": 100 * np.mean([o.on_path for o in outcomes]),
        "forward kinematics against kinpy, worst, 1e-15": 1e15
        * max(map(difference_from_kinpy, range(100))),
    }
    with running_cell() as (cell, _), cell.control("benchmark") as robot:
        robot.home()
        robot.power_on()
        figures["first robot.pose (library loaded), ms"] = _seconds(lambda: robot.pose) * 1e3
        figures["robot.pose, µs, p50"] = _median_us(lambda: robot.pose)
        robot.move_to(BENT)
        return figures | _planning(robot) | _twisting(robot) | _retiming(cell, robot)


def _planning(robot) -> dict[str, float]:
    """From the call until the move has started."""
    here, goal = robot.target, robot.pose.moved([0, -0.4, 0.1])
    launches = {"move_linear of 0.4 m": lambda: robot.move_linear(goal, wait=False)}
    for count in 5, 1000, 20_000:
        rows = here + 0.3 * np.sin(np.outer(np.linspace(0, 3, count), np.linspace(1, 2, 9)))
        launches[f"move_through {count:,} waypoints"] = lambda rows=rows: robot.move_through(
            rows, wait=False
        )
    figures = {}
    for name, launch in launches.items():
        robot.pause()  # so that each starts from the same place
        figures[f"{name}, to Start, ms"] = _seconds(launch) * 1e3
        robot.halt()
    return figures


def _twisting(robot) -> dict[str, float]:
    with robot.jog(lifetime=0.25) as jog:
        return {"set_twist(), µs, p50": _median_us(lambda: jog.set_twist([0, 0, -0.02]))}


def _retiming(cell, robot) -> dict[str, float]:
    """Nine axes. A pause and a resume in quick turns keep the rate changing."""
    figures = {}
    for name, sign in ("as planned", 1), ("while retiming", -1):
        move = robot.move_to(robot.target + sign * 0.8, speed=0.15, wait=False)
        time.sleep(0.4)
        after = cell.telemetry_cursor()
        for _ in range(10):
            for call in robot.resume if sign > 0 else lambda: robot.pause(False), robot.resume:
                call()
                time.sleep(0.02)
        records = records_since(cell, after)
        work_us = records["work_ns"][records["active_mode"] == MotionMode.TRAJECTORY] / 1e3
        figures |= percentiles(f"cycle work {name}, µs", work_us)
        move.wait()
    return figures


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _median_us(call: Callable[[], object]) -> float:
    return float(np.median([_seconds(call) for _ in range(300)])) * 1e6
