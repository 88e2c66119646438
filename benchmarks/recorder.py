"""What recording costs the cycle, and how long 100 s of nine axes take to plot and convert."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import servocell
from benchmarks.cells import keep_moving, late_figures, lateness_over, running_cell
from servocell.recording.content import Block
from servocell.recording.writer import McapWriter

ROUNDS = 5
SPELL_S = 4.0
LONG_S = 100
RTCTL = sys.executable, "-m", "servocell.cli.main"


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["XDG_STATE_HOME"] = Path(name), name
        figures = _interference(folder)
        long = _lengthened(folder / "run.mcap", folder / "long.mcap")
        size = f"{LONG_S} s of nine axes"
        return figures | {
            f"{size}, MB": long.stat().st_size / 1e6,
            f"rtctl plot of {size}, s (target < 3)": _timed(
                "plot", long, "--out", folder / "a.html"
            ),
            f"rtctl explain of {size}, s": _timed("explain", long),
            f"rtctl export of {size} to CSV, s": _timed("export", long, folder / "a.csv"),
        }


def _interference(folder: Path) -> dict[str, float]:
    """Spells of `rtctl record` and the flight recorder together take turns with quiet ones."""
    with running_cell() as (cell, socket), cell.control("benchmark", lease_ms=500) as robot:
        keep_moving(robot)
        lateness: dict[str, list[np.ndarray]] = {"baseline": [], "recording": []}
        command = [*RTCTL, "record", folder / "run.mcap", "--force", "--socket", socket]
        for _ in range(ROUNDS):
            lateness["baseline"].append(lateness_over(cell, SPELL_S))
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            ) as manual:
                manual.stderr.readline()
                robot.mark("benchmark")
                lateness["recording"].append(lateness_over(cell, SPELL_S))
                manual.send_signal(signal.SIGINT)
            while cell.recordings().under_way:
                time.sleep(0.1)
        assert len(cell.recordings().recordings) == ROUNDS
        return late_figures(cell, lateness)


def _lengthened(short: Path, long: Path) -> Path:
    """Real cycles of nine moving axes, repeated."""
    recording = servocell.Recording(short)
    records = np.concatenate(list(recording.records()))
    with long.open("xb", 0) as file:
        writer = McapWriter(file, recording.head)
        for first in range(0, LONG_S * 1000, 500):
            cycles = np.arange(first, first + 500)
            some = records[cycles % len(records)]
            some["seq"], some["t_ns"] = cycles + 1, recording.start_ns + cycles * 1_000_000
            writer.write(Block(some, [], []))
        writer.finish()
    return long


def _timed(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([*RTCTL, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began
