"""Moving, jogging and recovering from the command line."""

import os
import sys
import time
from collections.abc import Callable

import numpy as np

from servocell.cli.driving import DEFAULT_DRIVING, Driving, pose, power_on
from servocell.cli.failure import Failure
from servocell.cli.joints import Value, per_axis
from servocell.cli.options import DEFAULT_HOLDING, Fraction, Holding, Seconds
from servocell.cli.output import say, say_json, warn
from servocell.cli.playback import watch
from servocell.cli.progress import POLL_S, Step, step
from servocell.client.cell import Cell
from servocell.client.errors import Refused
from servocell.client.jog import Jog
from servocell.client.robot import Robot
from servocell.client.trajectory import check_travel
from servocell.contract.reasons import Reason

KEY_LIFETIME_S = 0.15  # longer than the gap between the repeats of a held key

Send = Callable[[Jog, int], bool]  # one input, forwards (1) or backwards (−1)


def move(
    *position: Value,
    relative: bool = False,
    speed: Fraction | None = None,
    link: Driving = DEFAULT_DRIVING,
) -> None:
    """Take control, home if needed, power on, move in a straight line in joint space, release.

    Parameters
    ----------
    position
        Values for the first axes in order (0.5 -1 1), or by name (J2=-1 J3=30deg). They are in
        rad or m unless deg or mm is appended. The other axes hold.
    relative
        The values are distances from where the axes are.
    speed
        A fraction of the limits: by default 1 in a simulation, and 0.1 on a live cell.
    """
    with link.cell() as cell:
        axes = cell.axes
        target = per_axis(axes, position)
        if not relative:  # A slip of the finger should not even bring power.
            here = cell.position
            check_travel(
                axes, np.stack([here, axes.holding(*axes.spread(target, "position"), here)])
            )
        with link.homed(cell, "move") as robot:
            power_on(robot, link.json)
            if relative:
                start = robot.target
                target = {name: start[axes.index(name)] + by for name, by in target.items()}
            with step("Move", link.json) as moving:
                watch(moving, robot, robot.move_to(target, speed, wait=False))
                moving.outcome = pose(robot, target)


def jog(
    *velocity: Value,
    duration: Seconds | None = None,
    lifetime: Seconds | None = None,
    link: Driving = DEFAULT_DRIVING,
) -> None:
    """Take control, home if needed, power on, move at a velocity, slow to a stop, release.

    Parameters
    ----------
    velocity
        Values for the first axes in order (0.1 0 -0.2), or by name (J3=-10deg). They are in rad/s
        or m/s unless deg or mm is appended.
    duration
        Seconds to move for. Without it, the axes move only while an arrow key is held.
    lifetime
        Seconds that each input counts for (0.1, or 0.15 with keys). A slow link needs more.
    """
    require_an_end(duration)
    with link.cell() as cell:
        rates = per_axis(cell.axes, velocity)
        with link.homed(cell, "jog") as robot:
            steer(
                cell, robot, at_rates(rates), lambda: pose(robot, rates), duration, lifetime, link
            )


def require_an_end(duration_s: float | None) -> None:
    if duration_s is None and not (os.name == "posix" and sys.stdin and sys.stdin.isatty()):
        raise Failure("A jog needs an end: give --duration SECONDS, or run it in a Unix terminal")


def at_rates(rates: dict[str, float]) -> Send:
    return lambda lane, sign: lane.set({name: sign * rate for name, rate in rates.items()})


def steer(
    cell: Cell,
    robot: Robot,
    send: Send,
    where: Callable[[], str],
    duration_s: float | None,
    lifetime_s: float | None,
    link: Driving,
) -> None:
    """Power on and jog: for a time, or else while a key is held."""
    key_lifetime_s = min(KEY_LIFETIME_S, cell.describe().max_jog_input_age_ns / 1e9)
    power_on(robot, link.json)
    with step("Jog", link.json) as jogging:
        if duration_s is None:
            _jog_by_key(robot, send, where, lifetime_s or key_lifetime_s, jogging)
        else:
            jog_for(robot, send, duration_s, jogging, lifetime_s)
        jogging.outcome = f"{where()}  {jogging.outcome}"


def jog_for(
    robot: Robot,
    send: Send,
    duration_s: float,
    jogging: Step,
    lifetime_s: float | None = None,
) -> None:
    with robot.jog(lifetime=lifetime_s) as lane:
        if not send(lane, 1):  # Beginning took too long for it, as it does on a slow link.
            send(lane, 1)
        end = time.monotonic() + duration_s
        while (left_s := end - time.monotonic()) > 0:
            send(lane, 1)
            if lane.scale < 1:
                jogging.outcome = "(slowed for a limit or a singularity)"
            jogging.show(1 - left_s / duration_s, "")
            time.sleep(max(0, min(POLL_S, end - time.monotonic())))


def _jog_by_key(
    robot: Robot, send: Send, where: Callable[[], str], lifetime_s: float, jogging: Step
) -> None:
    from servocell.cli.keys import HELP, Key, keyboard, latest_key

    warn(HELP)
    remark = ""
    with keyboard(), robot.jog(lifetime=lifetime_s) as lane:
        while (key := latest_key()) != Key.QUIT:
            if key:
                sign, remark = 1 if key == Key.FORWARD else -1, ""
                try:
                    send(lane, sign)
                    lane.confirm()  # A refusal belongs to this key, not to the next.
                except Refused as refusal:
                    if refusal.reason != Reason.OUTSIDE_LIMITS_OUTWARD:
                        raise
                    remark = "(at a limit)"
            jogging.show(None, f"{where()}  {remark}")


def recover(*, link: Holding = DEFAULT_HOLDING) -> None:
    """Take control, reset the latched faults, and release. Nothing is powered or moved."""
    with link.cell() as cell, cell.control("rtctl recover", lease_ms=link.lease_ms) as robot:
        recovery = robot.reset_fault()  # A drive's alarm needs it even if no fault has latched.
    if link.json:
        say_json(recovery)
        return
    for fault in recovery.outcomes:
        say(f"{fault.name} on {', '.join(robot.axes.named(fault.axis_mask))}: {fault.outcome}")
    say("No fault is latched.")
