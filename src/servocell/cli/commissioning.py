"""The commissioning jog from the command line."""

import sys
import time
from collections.abc import Generator
from contextlib import closing

from servocell.cli.driving import controlled
from servocell.cli.failure import Failure
from servocell.cli.joints import Value, axis_named, quantity
from servocell.cli.motion import KEY_LIFETIME_S
from servocell.cli.options import DEFAULT_HOLDING, Holding, Seconds
from servocell.cli.output import warn
from servocell.cli.progress import POLL_S, step
from servocell.client.commissioning import CommissioningJog
from servocell.client.errors import Refused
from servocell.contract.reasons import Reason

_IDLE_S = 10.0


def jog(
    axis: str,
    velocity: Value | None = None,
    /,
    *,
    duration: Seconds | None = None,
    link: Holding = DEFAULT_HOLDING,
) -> None:
    """Move one axis slowly and a short way, with or without Home, while an arrow key is held.

    Use it to check an axis's direction and to bring it to its mark. Without Home, no travel limit
    protects the axis. It has power from the first key until q, or 10 s without a key.

    Parameters
    ----------
    axis
        Its name.
    velocity
        In rad/s or m/s unless deg or mm is appended. The default is the most that is allowed.
    duration
        Move for this many seconds, in place of keys. It needs a velocity.
    """
    if duration is None and not (sys.stdin and sys.stdin.isatty()):
        raise Failure("A jog needs an end: give --duration SECONDS, or run it in a terminal")
    if duration is not None and velocity is None:
        raise Failure("--duration needs a velocity, whose sign says which way to go")
    with link.cell() as cell:
        name = axis_named(cell.axes, axis)
        unit = cell.axes.units[cell.axes.index(name)]
        wanted = None if velocity is None else quantity(cell.axes, name, velocity)
        # Each input is replaced at once. This only bounds what a frozen rtctl would cause.
        lifetime_s = cell.describe().max_jog_input_age_ns / 1e9
        with (
            controlled(link, cell, "commissioning-jog") as robot,
            step("Jog", link.json) as jogging,
        ):
            with robot.commissioning_jog(name, lifetime_s) as lane:
                rate = lane.max_velocity if wanted is None else wanted
                rate = max(-lane.max_velocity, min(rate, lane.max_velocity))
                warn(f"{name}: {rate:.4g} {unit}/s, at most {lane.distance:.4g} {unit} either way.")
                remark = ""
                with closing(_held_keys() if duration is None else _held_for(duration)) as signs:
                    for sign in signs:
                        remark = _push(lane, sign * rate) or (remark if sign == 0 else "")
                        jogging.show(None, f"{name} {lane.moved:+z.4f} {unit}  {remark}")
            jogging.outcome = f"{name} moved {lane.moved:+z.4f} {unit}  {remark}"


def _push(lane: CommissioningJog, rate: float) -> str:
    """A remark, if the axis does not do as asked."""
    try:
        lane.set(rate)
    except Refused as refusal:
        if refusal.reason != Reason.OUTSIDE_LIMITS_OUTWARD:
            raise
        return "(at a travel limit)"
    if lane.scale == 1:
        return ""
    if abs(lane.moved) > 0.9 * lane.distance:
        return "(as far as one jog goes; run it again to go on)"
    return "(waiting for the drive and its brake, or at a travel limit)"


def _held_for(duration_s: float) -> Generator[int, None, None]:
    end = time.monotonic() + duration_s
    while time.monotonic() < end:
        yield 1
        time.sleep(max(0, min(POLL_S, end - time.monotonic())))


def _held_keys() -> Generator[int, None, None]:
    """From the first key on: 1 or −1 while one is held, and 0 in between, which keeps power on."""
    from servocell.cli.keys import HELP, Key, keyboard, latest_key

    sign, pressed_s = 0, 0.0
    with keyboard():
        warn(HELP)
        while (key := latest_key()) != Key.QUIT:
            if key:
                sign, pressed_s = 1 if key == Key.FORWARD else -1, time.monotonic()
            if sign:
                if (since_s := time.monotonic() - pressed_s) > _IDLE_S:
                    return
                yield sign if since_s < KEY_LIFETIME_S else 0
