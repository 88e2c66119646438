"""servocell beside LinuxCNC and cyclictest, which take turns in one run. Nine axes, 1 ms.

LINUXCNC_PEER names the script that measures LinuxCNC. A peer that is missing leaves a gap.
"""

import json
import math
import os
import shutil
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import servocell
from benchmarks import latencies, usage
from benchmarks.cells import records_since, variant
from servocell.cli.supervisor import launch
from servocell.contract.codes import MotionMode

COLUMNS = "servocell", "peer", "ratio"
ROUNDS = 3
TRIALS = 100
MOVE_S = 4
LINUXCNC = Path(os.environ.get("LINUXCNC_PEER", "../shared/peers/measure_linuxcnc.py"))
LATENESS = "wake lateness beside cyclictest, µs"
# Our figure, and LinuxCNC's name for it.
FIGURES = {
    "cycle work, µs": "cycle_work_us",
    "wake lateness, µs": "wake_lateness_us",
    "jog to motion, ms": "jog_to_motion_ms",
    "Stop to inhibit, ms": "stop_to_inhibit_ms",
    "Halt to deceleration, ms": "abort_move_to_decel_ms",
    "command round trip, ms": "command_round_trip_ms",
    "age of a position, ms": "status_age_ms",
}

Figures = dict[str, float]


def measure(cycle_us: int = 1000) -> dict[str, tuple[float, ...]]:
    """Each figure is the median of its rounds."""
    ours, theirs = defaultdict(list), defaultdict(list)
    for _ in range(ROUNDS):
        for table, run in (ours, _servocell), (theirs, _linuxcnc), (theirs, _cyclictest):
            for name, value in run(cycle_us).items():
                table[name].append(value)
    medians = {
        name: (float(np.median(values)), float(np.median(theirs.get(name, math.nan))))
        for name, values in ours.items()
    }
    return {name: (us, peer, us / (peer or math.nan)) for name, (us, peer) in medians.items()}


def _servocell(cycle_us: int) -> Figures:
    """Like LinuxCNC, without a jerk limit or brakes, and with a CPU for the cycle."""
    with launch(variant(cycle_us, plain=True)) as daemons:
        daemons.wait_until_serving()
        with servocell.connect(daemons.socket) as cell, cell.control("benchmark") as robot:
            robot.home()
            robot.power_on()
            pids = daemons.core.pid, daemons.control.pid
            resident = sum(usage.resident_kb(pid, "Anon", "File") for pid in pids) / 1024
            busy_s, began_s = usage.cpu_s(daemons.core.pid), time.monotonic()
            moving = _moving(cell, robot)
            load = (usage.cpu_s(daemons.core.pid) - busy_s) / (time.monotonic() - began_s)
            samples = {
                "cycle work, µs": moving["work_ns"] / 1e3,
                "wake lateness, µs": moving["cycle_jitter_ns"] / 1e3,
                LATENESS: moving["cycle_jitter_ns"] / 1e3,
                "jog to motion, ms": latencies.jog_to_motion_ms(cell, robot, TRIALS),
                "Stop to inhibit, ms": latencies.stop_to_inhibit_ms(cell, robot, TRIALS),
                "Halt to deceleration, ms": latencies.halt_to_deceleration_ms(cell, robot, TRIALS),
                "command round trip, ms": latencies.call_ms(
                    lambda: cell.api.arm(robot.fence), TRIALS
                ),
                "age of a position, ms": latencies.position_age_ms(cell, 5 * TRIALS),
                "a full Status, ms": latencies.call_ms(cell.status, 5 * TRIALS),
            }
    figures = {
        f"{name}, p{p}": float(np.percentile(values, p))
        for name, values in samples.items()
        for p in (50, 99)
    }
    return figures | {"resident memory, MiB": resident, "rt-core's CPU use, %": 100 * load}


def _moving(cell: servocell.Cell, robot: servocell.Robot) -> np.ndarray:
    after, start = cell.telemetry_cursor(), robot.target
    robot.follow([0, MOVE_S], [start, start + 0.2], np.zeros((2, len(start))))
    records = records_since(cell, after)
    return records[records["active_mode"] == MotionMode.TRAJECTORY]


def _linuxcnc(cycle_us: int) -> Figures:
    if not (LINUXCNC.exists() and shutil.which("halcmd")):
        return {}
    found = json.loads(subprocess.check_output([LINUXCNC, f"--period-us={cycle_us}"]))
    figures = {
        f"{name}, {rank}": found[key].get(rank, math.nan)
        for name, key in FIGURES.items()
        for rank in ("p50", "p99")
    }
    return figures | {"resident memory, MiB": found["resident_mib"]["total"]}


def _cyclictest(cycle_us: int) -> Figures:
    if not shutil.which("cyclictest"):
        return {}
    return {
        f"{LATENESS}, p{p}": float(value)
        for p, value in zip(
            (50, 99), np.percentile(cyclictest_us(cycle_us, MOVE_S), (50, 99)), strict=True
        )
    }


def cyclictest_us(cycle_us: int, seconds: int) -> np.ndarray:
    """The lateness of each wake of a thread that does nothing else."""
    command = ["cyclictest", "-m", "-p80", f"-i{cycle_us}", f"-D{seconds}", "-q", "-h100000"]
    rows = subprocess.check_output(command, text=True).splitlines()
    lateness, counts = np.loadtxt(rows, int, unpack=True)
    return np.repeat(lateness, counts)
