"""Watching a move, with keys that slow, pause and end it."""

import os
import sys
from contextlib import suppress

from servocell.cli.output import console
from servocell.cli.progress import Step
from servocell.client.move import Move
from servocell.client.robot import Robot

_HELP = "space: pause  r: resume  - +: speed  q: halt"
_SPEED_STEP = 0.1


def watch(step: Step, robot: Robot, move: Move) -> None:
    """Until its end. One that does not arrive raises."""
    if not _owns_the_terminal():
        step.follow(move)
        return
    from servocell.cli.keys import Key, key_in, keyboard, typed_keys

    with keyboard():
        while not move.done:
            step.show(
                move.progress, f"{'PAUSED' if robot.paused else f'{robot.speed:.0%}'}  {_HELP}"
            )
            key = key_in(typed := typed_keys())
            if key == Key.QUIT:
                robot.halt()
            elif b" " in typed:  # Whatever came with it.
                robot.pause(wait=False)
            elif typed.lower().endswith(b"r"):
                robot.resume()
            elif key:
                now = robot.speed
                change = _SPEED_STEP if key == Key.FORWARD else -_SPEED_STEP
                robot.set_speed(min(1.0, max(min(now, _SPEED_STEP), round(now + change, 6))))
    move.wait()


def _owns_the_terminal() -> bool:
    """A job in the background that touched it would be suspended, and lose its lease."""
    if os.name == "posix" and sys.stdin and sys.stdin.isatty() and console().is_interactive:
        with suppress(OSError):
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return False
