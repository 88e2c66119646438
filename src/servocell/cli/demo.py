"""A short tour of a simulated cell, on whichever machine is given."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from servocell.cli.driving import home, power_on
from servocell.cli.figures import measure, show_figures
from servocell.cli.motion import at_rates, jog_for
from servocell.cli.output import say, warn
from servocell.cli.progress import POLL_S, step
from servocell.cli.serve import load_machine
from servocell.cli.supervisor import Daemons, launch
from servocell.client.axes import Vector
from servocell.client.cell import connect
from servocell.client.robot import Robot
from servocell.contract.wire import MAX_LEASE_MS

_SWING_S = 2.0
_BROWSER_START_S = 3.0
_JOG_S = 0.7
_HALT_AT = 0.3  # of the move


def demo(
    *, console: bool = False, config: Path | None = None, profiles: Path | None = None
) -> None:
    """Start a simulated cell of its own, put it through its paces, and show how well it did.

    Parameters
    ----------
    console
        Show it in the browser console, and leave the cell to you until Ctrl-C.
    config
        A machine file to simulate. Without one, the built-in nine-axis cell runs.
    profiles
        A folder of drive profiles.
    """
    compilation = load_machine(config, profiles)
    count = len(compilation.machine.axes)
    say(f"servocell demo: {count} simulated ax{'i' if count == 1 else 'e'}s. No hardware moves.")
    say()
    # The demo's zeros must not replace the anchors of a cell that matters.
    env = {name: value for name, value in os.environ.items() if not name.startswith("ROSIE_RT_")}
    with (
        tempfile.TemporaryFile("a+b", buffering=0) as log,
        launch(compilation, env=env, log=log) as daemons,
    ):
        news = _Relay(log)
        try:
            with step("Start") as starting:
                while not daemons.serving():
                    news.pass_on()
                    time.sleep(POLL_S)
                starting.outcome = "rt-core and rt-control are running"
            if console:
                _tour_on_show(daemons)
            else:
                _tour(daemons.socket)
        except Exception:
            news.pass_on()
            daemons.check_alive()
            raise
    say()
    say("Next: 'rtctl up' keeps a cell running, for 'rtctl move' and the Python SDK.")


class _Relay:
    """Prints the daemons' log for them, as their own writes would tear the progress bar."""

    def __init__(self, log: IO[bytes]) -> None:
        self._log = log
        self._offset = 0

    def pass_on(self) -> None:
        if fresh := os.pread(self._log.fileno(), 1 << 16, self._offset):
            self._offset += len(fresh)
            warn(fresh.decode(errors="replace").rstrip())


def _tour_on_show(daemons: Daemons) -> None:
    with daemons.console():
        time.sleep(_BROWSER_START_S)
        _tour(daemons.socket)
        say()
        say("The cell is yours: take control in the console. Press Ctrl-C to end.")
        with suppress(KeyboardInterrupt):
            daemons.watch()


def _tour(socket: Path) -> None:
    with connect(socket) as cell, cell.control("rtctl demo", lease_ms=MAX_LEASE_MS) as robot:
        home(robot)
        power_on(robot)
        _swing(robot)
        _jog(robot)
        _halt(robot)
        with step("Release") as releasing:
            robot.close()
            releasing.outcome = "at standstill; power off, control given back"
        say()
        show_figures(measure(cell.telemetry_until_now(0), robot.axes))


def _room(robot: Robot) -> Vector:
    """The distance to the further end of each axis's travel, with its sign."""
    up, down = robot.axes.max_position - robot.target, robot.axes.min_position - robot.target
    return np.where(up >= -down, up, down)


def _swing(robot: Robot) -> None:
    """Out and back along sin⁴, whose velocity peaks at 1.3 ω and acceleration at 4 ω²."""
    axes, room, omega = robot.axes, _room(robot), np.pi / _SWING_S
    bounds = np.abs(room), axes.max_velocity / (1.3 * omega), axes.max_acceleration / (4 * omega**2)
    reach = 0.5 * np.sign(room) * np.min(bounds, axis=0)
    times = np.linspace(0, _SWING_S, 201)
    sin, cos = np.sin(omega * times), np.cos(omega * times)
    with step("Trajectory") as swinging:
        # An axis whose Home is at a limit may be held a hair outside, where it cannot return.
        inset = np.minimum(axes.tolerance, np.abs(room) / 4)
        robot.move_to(robot.target.clip(axes.min_position + inset, axes.max_position - inset))
        positions = robot.target + np.outer(sin**4, reach)
        velocities = np.outer(4 * omega * sin**3 * cos, reach)
        swinging.follow(robot.follow(times, positions, velocities, wait=False))
        swinging.outcome = f"every axis out and back, through {len(times)} points"


def _jog(robot: Robot) -> None:
    axes, room, start = robot.axes, _room(robot)[0], robot.position[0]
    rate = np.sign(room) * 0.25 * min(abs(room), axes.max_velocity[0], axes.max_acceleration[0])
    name, unit = axes.names[0], axes.units[0]
    with step("Jog") as jogging:
        jog_for(robot, at_rates({name: rate}), _JOG_S, jogging)
        moved = robot.position[0] - start
        jogging.outcome = f"{name} moved {moved:.3g} {unit} at {rate:.3g} {unit}/s"


def _halt(robot: Robot) -> None:
    axes, room, start = robot.axes, _room(robot)[0], robot.target[0]
    distance = 0.5 * min(abs(room), axes.max_velocity[0], axes.max_acceleration[0])
    speed = max(0.01, 0.6 * distance / min(axes.max_velocity[0], axes.max_acceleration[0]))
    with step("Halt") as halting:
        move = robot.move_to([start + np.sign(room) * distance], speed, wait=False)
        while not move.done and move.progress < _HALT_AT:
            halting.show(move.progress, "")
            time.sleep(POLL_S)
        robot.halt()
        share = abs(robot.position[0] - start) / distance
        halting.outcome = f"a move stopped {share:.0%} of the way, holding with power"
