"""A gamepad, read through SDL, which gives every make the same layout."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from servocell.cli.failure import Failure

STICK_AXES = 4

_FULL_SCALE = 32767
_DEAD_ZONE = 0.15  # A worn stick does not come back to its exact centre.


class Reading(NamedTuple):
    """`sticks` is left right, left up, right right, right up, each from −1 to 1."""

    held: bool
    sticks: tuple[float, ...]
    page: int  # −1 or 1 while the D-pad is pressed to the left or right
    quit: bool


@contextmanager
def gamepad(number: int) -> Iterator[Callable[[], Reading]]:
    """Reading one that has been unplugged is a Failure."""
    # We have no window, so SDL needs no screen and must not wait for the focus. Signals are ours.
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    os.environ["SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS"] = os.environ["SDL_NO_SIGNAL_HANDLERS"] = "1"
    os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
    try:
        import pygame
        from pygame._sdl2 import controller
    except ModuleNotFoundError:
        raise Failure("A gamepad needs the gamepad extra: pip install pygame-ce") from None

    def read() -> Reading:
        pygame.event.clear()  # This also brings the pad's state up to date.
        if not pad.attached():
            raise Failure("The gamepad was unplugged")
        sticks = (
            pad.get_axis(pygame.CONTROLLER_AXIS_LEFTX),
            -pad.get_axis(pygame.CONTROLLER_AXIS_LEFTY),
            pad.get_axis(pygame.CONTROLLER_AXIS_RIGHTX),
            -pad.get_axis(pygame.CONTROLLER_AXIS_RIGHTY),
        )
        pressed = pad.get_button
        return Reading(
            pressed(pygame.CONTROLLER_BUTTON_LEFTSHOULDER),
            tuple(map(_deflection, sticks)),
            pressed(pygame.CONTROLLER_BUTTON_DPAD_RIGHT)
            - pressed(pygame.CONTROLLER_BUTTON_DPAD_LEFT),
            pressed(pygame.CONTROLLER_BUTTON_B),
        )

    pygame.display.init()
    controller.init()
    try:
        found = list(filter(controller.is_controller, range(controller.get_count())))
        if number >= len(found):
            raise Failure(
                f"There is no gamepad {number}: {len(found)} found. Plug one in; on Linux you also "
                "need the right to read it in /dev/input"
            )
        pad = controller.Controller(found[number])
        yield read
    finally:
        controller.quit()
        pygame.display.quit()


def _deflection(raw: int) -> float:
    share = max(0.0, min(abs(raw) / _FULL_SCALE, 1) - _DEAD_ZONE) / (1 - _DEAD_ZONE)
    return share if raw > 0 else -share
