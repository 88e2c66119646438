"""Recordings made without a cell."""

from pathlib import Path

import numpy as np

from servocell import Recording
from servocell.contract import wire
from servocell.recording.content import FORMAT, AxisHead, Block, Head, Point, record_dtype
from servocell.recording.writer import McapWriter

MS = 1_000_000
FORMAT_1 = Path(__file__).with_name("format-1.mcap")


def head(name="J1"):
    axes = [AxisHead(name, "rad", 1000, -2, 2, 0.04), AxisHead("lift", "m", -1e6, 0, 1, 0.001)]
    door = Point("door", 1, active_low=True)
    return Head(FORMAT, True, MS, 1_800_000_000 * 10**9, axes, [door], [], [], {})


def mark(cycle, label):
    detail = wire.TelemetryMarkEvent(label, 1, 1)
    return wire.Event(cycle, cycle * MS, wire.EventType.TELEMETRY_MARK, "", "", mark=detail)


def block(first, count, events=(), incidents=()):
    """Cycle n is at n ms, with J1 at n counts."""
    records = np.zeros(count, record_dtype(2))
    records["seq"] = cycles = np.arange(first, first + count)
    records["t_ns"], records["ax"]["pdo_fresh"] = cycles * MS, 1
    records["ax"]["position"][:, 0] = records["ax"]["target"][:, 0] = cycles
    return Block(records, list(events), list(incidents))


def written(path, *blocks, name="J1"):
    with path.open("xb", 0) as file:
        writer = McapWriter(file, head(name))
        for each in blocks:
            writer.write(each)
        writer.finish()
    return Recording(path)
