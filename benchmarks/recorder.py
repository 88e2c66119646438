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
from benchmarks.cells import running_cell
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
        robot.home()
        robot.power_on()
        times = np.arange(0, 180, 0.05)
        phase, size = np.pi * times[:, np.newaxis], np.linspace(0.1, 0.3, 9)
        knots = robot.target + size * (1 - np.cos(phase)), size * np.pi * np.sin(phase)
        robot.follow(times, *knots, wait=False)
        lateness: dict[str, list[np.ndarray]] = {"baseline": [], "recording": []}
        command = [*RTCTL, "record", folder / "run.mcap", "--force", "--socket", socket]
        for _ in range(ROUNDS):
            lateness["baseline"].append(_spell(cell))
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            ) as manual:
                manual.stderr.readline()
                robot.mark("benchmark")
                lateness["recording"].append(_spell(cell))
                manual.send_signal(signal.SIGINT)
            while cell.recordings().under_way:
                time.sleep(0.1)
        assert len(cell.recordings().recordings) == ROUNDS
        cycle_ns = cell.describe().cycle_ns
    figures = {}
    for name, spells in lateness.items():
        values = np.concatenate(spells)
        target = " (target: no more)" * (name == "recording")
        figures[f"cycles a period late in {ROUNDS * SPELL_S:g} s, {name}{target}"] = float(
            (values >= cycle_ns).sum()
        )
        figures[f"lateness p99, {name}, µs"] = float(np.percentile(values, 99)) / 1e3
    return figures


def _spell(cell: servocell.Cell) -> np.ndarray:
    after = cell.telemetry_cursor()
    time.sleep(SPELL_S)
    until = cell.telemetry_cursor()
    return cell.signals(after=after).lateness_ns[: until - after]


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
