"""Faults for a simulated cell. They need no control, and a live cell refuses them."""

from collections.abc import Callable
from typing import Literal

from cyclopts import App

from servocell.cli.joints import Value, axis_named, quantity
from servocell.cli.options import DEFAULT_CALL, Call, Uint32
from servocell.cli.output import say, say_json
from servocell.client.axes import Axes
from servocell.contract import injection

app = App(name="inject", help="Faults for a simulated cell, to test recovery code with.")


@app.command
def drive_alarm(
    axis: str,
    /,
    *,
    code: Uint32 = 0x2310,
    aux_code: Uint32 = 0,
    clear: bool = False,
    link: Call = DEFAULT_CALL,
) -> None:
    """Trip a drive. A reset succeeds only once the cause has been cleared.

    Parameters
    ----------
    axis
        The axis's name.
    code
        The drive's error code (0x603F). The default is 0x2310, overcurrent.
    aux_code
        The maker's own alarm code.
    clear
        Take the cause away.
    """
    _inject(link, lambda axes: injection.DriveAlarm(_index(axes, axis), code, aux_code, not clear))


@app.command
def collision(axis: str, /, *, clear: bool = False, link: Call = DEFAULT_CALL) -> None:
    """Block an axis where it stands, or with --clear, free it."""
    _inject(link, lambda axes: injection.Collision(_index(axes, axis), not clear))


@app.command
def power_loss(
    axis: str | None = None, /, *, clear: bool = False, link: Call = DEFAULT_CALL
) -> None:
    """Cut motor power to one axis or all, as an E-stop would, or with --clear, restore it."""
    _inject(
        link,
        lambda axes: injection.PowerLoss(None if axis is None else _index(axes, axis), not clear),
    )


@app.command
def lost_frames(count: Uint32, /, *, link: Call = DEFAULT_CALL) -> None:
    """Drop the next COUNT frames on the bus."""
    _inject(link, lambda axes: injection.LostFrames(count))


@app.command
def push(axis: str, distance: Value, /, *, link: Call = DEFAULT_CALL) -> None:
    """Move an axis by force, by a distance such as 0.01, -2deg or 5mm."""
    _inject(
        link,
        lambda axes: injection.Push(
            _index(axes, axis), quantity(axes, axis_named(axes, axis), distance)
        ),
    )


@app.command(name="input")
def force_input(
    name: str, value: Literal["on", "off", "free"], /, *, link: Call = DEFAULT_CALL
) -> None:
    """Force a cell input, or the readback of an output. 'free' ends the forcing."""
    _inject(link, lambda axes: injection.SetInput(name, None if value == "free" else value == "on"))


def _index(axes: Axes, name: str) -> int:
    return axes.index(axis_named(axes, name))


def _inject(link: Call, fault_for: Callable[[Axes], injection.Injection]) -> None:
    with link.cell() as cell:
        fault = fault_for(cell.axes)
        cell.api.inject(fault, request_id=link.request_id)
    if link.json:
        say_json(fault)
    else:
        say("Done. 'rtctl status' shows what the cell made of it.")
