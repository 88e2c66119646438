"""The cell at a glance."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from servocell.cli import output
from servocell.cli.options import DEFAULT_CALL, Call, Seconds
from servocell.cli.output import table
from servocell.client.api import SIMULATION
from servocell.client.cell import Cell
from servocell.contract import wire
from servocell.contract.codes import Cause, Commissioning, Gate, MotionMode, MotionPhase

if TYPE_CHECKING:
    from rich.console import RenderableType

_READINESS_STYLES = {Gate.READY: "green", Gate.FAULTED: "bold red", Gate.NOT_ENABLED: ""}


def status(*, watch: bool = False, interval: Seconds = 0.2, link: Call = DEFAULT_CALL) -> None:
    """Show who has control, power, motion, faults, each axis and the cell's I/O.

    Parameters
    ----------
    watch
        Keep it up to date until interrupted.
    interval
        Seconds between updates.
    """
    with link.cell() as cell, suppress(*[KeyboardInterrupt] * watch):
        if watch and not link.json and (screen := output.console()).is_interactive:
            from rich.live import Live

            with Live(_overview(cell), console=screen, auto_refresh=False) as live:
                while True:
                    time.sleep(interval)
                    live.update(_overview(cell), refresh=True)
        while True:
            if link.json:
                output.say_json(cell.status())
            else:
                output.show(_overview(cell), *[""] * watch)
            if not watch:
                return
            time.sleep(interval)


def backend_badge(backend: str) -> output.Cell:
    return (backend, "cyan") if backend == SIMULATION else (backend.upper(), "bold reverse red")


def _overview(cell: Cell) -> "RenderableType":
    described, now, diagnostics = cell.describe(), cell.status(), cell.diagnostics()
    headings = "Axis", ">Position", ">Target", ">Velocity", "Unit", "Home", "Readiness"
    axes = [_axis_row(*pair) for pair in zip(described.axes, now.axes, strict=True)]
    return output.spaced(
        table(["", ""], _summary(described, now, diagnostics)), table(headings, axes)
    )


def _summary(
    described: wire.Description, now: wire.ProcessStatus, diagnostics: wire.Diagnostics
) -> Iterator[tuple[str, output.Cell]]:
    core, owner, removal = now.core, diagnostics.owner, diagnostics.power_removal
    yield "Backend", backend_badge(described.backend)
    yield "Control", f"{owner.controller} (generation {owner.generation})" if owner else "nobody"
    if core.armed or core.axis_enable_mask:
        yield "Power", ("armed" if core.armed else "enabled, not armed", "bold yellow")
    elif removal and Cause[removal.cause.upper()] not in (Cause.STOP, Cause.FAULT):
        yield "Power", f"off, since {removal.explanation}"
    else:
        yield "Power", "off"
    yield "Motion", _motion(now)
    if (playback := diagnostics.playback).paused or playback.speed != 1:
        yield "Speed", (f"{playback.speed:.0%}{', paused' * playback.paused}", "yellow")
    for fault in diagnostics.faults:
        yield "Fault", (f"{fault.explanation} [{fault.name}]", "bold red")
    for axis, state in zip(described.axes, now.axes, strict=True):
        if state.drive_alarm:
            yield "Alarm", (f"{axis.id}: {state.drive_alarm} {state.drive_alarm_text}", "bold red")
    if diagnostics.recorder_problem:
        yield "Recorder", (diagnostics.recorder_problem, "yellow")
    if core.io.inputs:
        yield "Inputs", ", ".join(_point(one.name, one.value, one.valid) for one in core.io.inputs)
    if core.io.outputs:
        points = ", ".join(_point(one.name, one.commanded, one.valid) for one in core.io.outputs)
        yield "Outputs", f"{points} ({'armed' if core.io.armed else 'not armed'})"


def _motion(now: wire.ProcessStatus) -> str:
    motion = now.motion
    if now.core.commissioning_phase != Commissioning.IDLE:
        return "homing"
    if motion.mode == MotionMode.TRAJECTORY:
        return (
            f"trajectory {motion.trajectory_id}, at {now.plan_cursor.native_clock_ns / 1e9:.1f} s"
        )
    if motion.mode == MotionMode.JOG:
        return "jog"
    last = MotionPhase(motion.state)
    return "idle" if last == MotionPhase.IDLE else f"idle (the last one {last.name.lower()})"


def _point(name: str, on: bool, valid: bool) -> str:
    return f"{name} {('ON' if on else 'off') if valid else 'unknown'}"


def _axis_row(axis: wire.AxisDescription, state: wire.LogicalAxisStatus) -> list[output.Cell]:
    position = f"{state.logical_position:z.4f}"
    return [
        axis.id,
        position if state.logical_valid else (f"({position})", "dim"),
        f"{state.logical_target:z.4f}",
        "" if state.logical_velocity is None else f"{state.logical_velocity:z.3f}",
        axis.position_unit,
        "yes" if state.home_valid else "no",
        (state.readiness, _READINESS_STYLES.get(Gate[state.readiness.upper()], "yellow")),
    ]
