"""Driving with a gamepad over redundant paths, and looking at those paths from the cell's side."""

import time
from collections.abc import Mapping
from typing import Annotated

from cyclopts import Parameter

from servocell.cli.driving import DEFAULT_DRIVING, Driving, power_on
from servocell.cli.failure import Failure
from servocell.cli.gamepad import STICK_AXES, Reading, gamepad
from servocell.cli.joints import axis_named
from servocell.cli.options import Fraction, Link, Uint32
from servocell.cli.output import say, say_fields, say_json, warn
from servocell.cli.progress import step
from servocell.client.api import SIMULATION
from servocell.client.errors import Interrupted, Refused, TimedOut
from servocell.client.launch import LIVE_SPEED
from servocell.client.robot import Robot
from servocell.client.teleop import Teleop
from servocell.contract.reasons import Reason

HELP = "Hold the left bumper (LB, L1) and move the sticks. The D-pad picks other axes. B ends."
PERIOD_S = 0.01

_SIMULATED_SPEED = 0.25
_DEFAULT_LINK = Link()


def teleop(
    *axes: str,
    speed: Fraction | None = None,
    path: Annotated[list[str] | None, Parameter(consume_multiple=False)] = None,
    pad: Uint32 = 0,
    timestamps: bool = False,
    link: Driving = DEFAULT_DRIVING,
) -> None:
    """Take control, home if needed, power on, and move by gamepad while its left bumper is held.

    Parameters
    ----------
    axes
        The axes for the sticks, four at a time: the left one across and up, then the right one.
        The default is all, in order.
    speed
        The share of each velocity limit at full stick: 0.25 in a simulation, 0.1 on a live cell.
    path
        Where to find the cell's paths, if not where it says. Give it once for each, in order, as
        HOST:PORT, or HOST:PORT@LOCAL to send from one of this machine's addresses.
    pad
        Which gamepad, from 0.
    timestamps
        Prove freshness by synchronised clocks, not by the robot's permits.
    """
    with link.cell() as cell:
        known = cell.axes
        names = [axis_named(known, name) for name in axes] or list(known.names)
        if len(set(names)) < len(names):
            raise Failure("An axis is given twice")
        speed = speed or (_SIMULATED_SPEED if cell.describe().backend == SIMULATION else LIVE_SPEED)
        rates = {name: speed * known.max_velocity[known.index(name)] for name in names}
        cell.api.teleop_status()  # Without paths, or without a pad, nothing gets power.
        with gamepad(pad) as read, link.homed(cell, "teleop") as robot:
            power_on(robot, link.json)
            warn(HELP)
            with (
                step("Teleop", link.json) as driving,
                robot.teleop(paths=path, timestamps=timestamps) as lane,
            ):
                operator = HoldToRun(robot, lane, rates)
                while not (reading := read()).quit:
                    operator.follow(reading)
                    driving.show(None, f"{operator}  {_health(lane)}")
                    time.sleep(PERIOD_S)
                counts = lane.counts._asdict()
                driving.outcome = ", ".join(f"{n} {stage}" for stage, n in counts.items())


class HoldToRun:
    """Motion starts only at a new press with the sticks centred, and letting go halts it."""

    def __init__(self, robot: Robot, lane: Teleop, rates: Mapping[str, float]) -> None:
        self._robot, self._lane, self._rates = robot, lane, rates
        names = list(rates)
        self._pages = [names[i : i + STICK_AXES] for i in range(0, len(names), STICK_AXES)]
        self._page = 0
        self._running = False
        self._last = Reading(held=True, sticks=(), page=0, quit=False)  # It may be taped down.
        self._remark = ""

    def __str__(self) -> str:
        state = "running" if self._running else "holding"
        return f"{' '.join(self._pages[self._page])}: {self._remark or state}"

    def follow(self, reading: Reading) -> None:
        last, self._last = self._last, reading
        if not reading.held:
            if self._running:
                self._robot.halt(wait=False)
            self._running, self._remark = False, ""
            if not last.page:
                self._page = (self._page + reading.page) % len(self._pages)
        elif self._running and not any(path.alive for path in self._lane.paths):
            # The robot has stopped by itself, and must not leap off when the link comes back.
            self._running, self._remark = False, "link lost; press again"
        elif self._running:
            self._send(reading)
        elif not last.held:
            self._start(reading)

    def _start(self, reading: Reading) -> None:
        if any(reading.sticks):
            self._remark = "centre the sticks, and press again"
            return
        try:
            self._lane.resume()
            self._running = True
        except TimedOut:
            self._remark = "no answer; press again"

    def _send(self, reading: Reading) -> None:
        shares = zip(self._pages[self._page], reading.sticks, strict=False)
        try:
            self._lane.set_velocity({name: share * self._rates[name] for name, share in shares})
        except Interrupted as interruption:
            if interruption.reason != "halt":
                raise
            self._running, self._remark = False, "halted; press again"
        except Refused as refusal:
            if refusal.reason != Reason.OUTSIDE_LIMITS_OUTWARD:
                raise
            self._remark = "at a limit"


def _health(lane: Teleop) -> str:
    return "  ".join(
        f"[{1e3 * (one.round_trip or 0):.0f} ms, {one.command_loss:.0%} lost]"
        if one.alive
        else "[down]"
        for one in lane.paths
    )


def status(*, link: Link = _DEFAULT_LINK) -> None:
    """Show the paths, what became of each copy of a command, and the safety events."""
    with link.cell() as cell:
        seen = cell.api.teleop_status()
    if link.json:
        say_json(seen)
        return
    state = ("linked" if seen.linked else "listening") if seen.running else "stopped at a fault"
    verdicts = {name: count for name, count in seen.verdicts.items() if count}
    say_fields({"state": state, "paths": " ".join(seen.paths), "epoch": seen.epoch, **verdicts})
    for event in seen.safety_events:
        times = f" ×{event.count}" if event.count > 1 else ""
        say(f"{event.first_ns / 1e9:.3f}  epoch {event.epoch}  {event.kind}{times}  {event.detail}")
