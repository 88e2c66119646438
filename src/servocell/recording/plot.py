"""A recording as one HTML page. plot.js draws it, with the plotly.js that the page carries."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from servocell.contract.codes import MotionMode
from servocell.contract.signals import Signals, thin
from servocell.recording.account import Account
from servocell.recording.content import Head
from servocell.recording.reader import Recording

POINTS = 6000  # of each curve, apart from those around time 0
EXACT_NS = 500_000_000  # Every cycle this near to an incident or a mark is kept.
MAX_NOTES = 2000

_OPENING = '<!doctype html><html lang="en" data-generator="servocell">'
_PER_AXIS = "position", "target", "following_error", "velocity", "torque"

Array = NDArray[Any]


def is_plot(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()
    return False


def page(recording: Recording, start_ns: int, end_ns: int | None) -> str:
    from plotly.offline import get_plotlyjs

    first_ns = max(start_ns, recording.start_ns)
    last_ns = recording.end_ns if end_ns is None else min(end_ns, recording.end_ns)
    head, account, origin_ns = recording.head, recording.explain(), recording.origin_ns
    incident = account.incident
    curves = _curves(recording, first_ns, last_ns)
    data = {
        "axes": head.axes,
        "culprit": incident.axis if incident else "",
        "torque_bound": incident.bound / 1000 if incident and incident.unit == "‰" else 0,
        "origin": "the incident" if incident else "the mark" if head.trigger_ns else "",
        "range": [(first_ns - origin_ns) / 1e9, (last_ns - origin_ns) / 1e9],
        "flags": _flag_names(head),
        "curves": curves,
        "notes": list(map(msgspec.structs.astuple, account.nearest(MAX_NOTES))),
    }
    parts = {
        "title": escape(recording.path.name.encode(errors="replace").decode()),
        "backend": "simulated" if head.simulated else "live",
        "verdict": "incident" if incident else "calm",
        "headline": escape(account.headline),
        "facts": _facts(account),
        # With no "<" left in it, no text in the data can end its script element.
        "data": msgspec.json.encode(data).replace(b"<", rb"\u003c").decode(),
        "style": _asset("plot.css"),
        "script": _asset("plot.js"),
        "plotly": get_plotlyjs(),
    }
    return _OPENING + re.sub(r"\{\{(\w+)\}\}", lambda name: parts[name[1]], _asset("plot.html"))


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _facts(account: Account) -> str:
    return "".join(f"<dt>{escape(dt)}</dt><dd>{escape(dd)}</dd>" for dt, dd in account.facts)


def _curves(recording: Recording, first_ns: int, last_ns: int) -> dict[str, list[list[str]]]:
    """For each signal and column, its times and values. Only one block is ever in memory whole."""
    head, origin_ns = recording.head, recording.origin_ns
    share = POINTS * head.cycle_ns / max(1, last_ns - first_ns)
    exact_ns = EXACT_NS if origin_ns != recording.start_ns else -1
    pieces: dict[str, list[tuple[Array, Array]]] = {}
    expected = 0
    for records in recording.records(first_ns, last_ns):
        signals = Signals.of(records, head.scale)
        since_ns = signals.time_ns - origin_ns
        seconds = since_ns / 1e9
        near = slice(*np.searchsorted(since_ns, [-exact_ns, max(exact_ns, -exact_ns)]))
        for name, values in _signals(head, signals):
            parts = pieces.setdefault(name, [])
            if expected and signals.sequence[0] != expected:  # A line must not bridge a gap.
                parts.append(thin(seconds[:1], np.full_like(values[:1], np.nan), 2))
            for cut, part in (slice(near.start), share), (near, 1), (slice(near.stop, None), share):
                if count := len(seconds[cut]):
                    parts.append(thin(seconds[cut], values[cut], max(2, round(count * part))))
        expected = signals.sequence[-1] + 1
    if not pieces:
        raise ValueError(f"{recording.path} has no cycle in that stretch")
    curves = {}
    for name, parts in pieces.items():
        times, values = (np.concatenate(each).T for each in zip(*parts, strict=True))
        curves[name] = [[_packed(x), _packed(y)] for x, y in zip(times, values, strict=True)]
    return curves


def _signals(head: Head, signals: Signals) -> Iterator[tuple[str, Array]]:
    for name in _PER_AXIS:
        yield name, getattr(signals, name)
    yield "timing", np.column_stack([signals.lateness_ns, signals.work_ns]) / 1e3
    flags = [
        signals.fault_bits != 0,
        signals.enabled.any(axis=1),
        signals.armed,
        signals.mode != MotionMode.IDLE,
        *(point.is_on(signals.inputs) for point in head.inputs),
        *(point.is_on(signals.outputs) for point in head.outputs),
    ]
    yield "flags", np.column_stack(flags).astype(np.float64)


def _flag_names(head: Head) -> list[str]:
    inputs = (f"{point.name} (in)" for point in head.inputs)
    outputs = (f"{point.name} (out)" for point in head.outputs)
    return ["fault", "enabled", "armed", "moving", *inputs, *outputs]


def _packed(values: Array) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
