"""Faults for a simulated cell or an emulator. They need no control; a live cell refuses them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import App, Parameter

from servocell.bus.emulator.remote import Remote
from servocell.cli.joints import Value, axis_named, quantity
from servocell.cli.options import Call, Uint32
from servocell.cli.output import say, say_json
from servocell.client.axes import Axes
from servocell.contract import injection

app = App(name="inject", help="Faults for a simulated or emulated cell, to test recovery with.")

_DONE = "Done. 'rtctl status' shows what the cell made of it."


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Target(Call):
    emulator: Path | None = None
    """The --socket of 'rtctl emulate', which then gets the fault in place of a cell."""


DEFAULT_TARGET = Target()


@app.command
def drive_alarm(
    axis: str,
    /,
    *,
    code: Uint32 = 0x2310,
    aux_code: Uint32 = 0,
    clear: bool = False,
    link: Target = DEFAULT_TARGET,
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
def collision(axis: str, /, *, clear: bool = False, link: Target = DEFAULT_TARGET) -> None:
    """Block an axis where it stands, or with --clear, free it."""
    _inject(link, lambda axes: injection.Collision(_index(axes, axis), not clear))


@app.command
def power_loss(
    axis: str | None = None, /, *, clear: bool = False, link: Target = DEFAULT_TARGET
) -> None:
    """Cut motor power to one axis or all, as an E-stop would, or with --clear, restore it."""
    _inject(
        link,
        lambda axes: injection.PowerLoss(None if axis is None else _index(axes, axis), not clear),
    )


@app.command
def lost_frames(count: Uint32, /, *, link: Target = DEFAULT_TARGET) -> None:
    """Drop the next COUNT frames on the bus."""
    _inject(link, lambda axes: injection.LostFrames(count))


@app.command
def push(axis: str, distance: Value, /, *, link: Target = DEFAULT_TARGET) -> None:
    """Move an axis by force, by a distance such as 0.01, -2deg or 5mm."""
    _inject(
        link,
        lambda axes: injection.Push(
            _index(axes, axis), quantity(axes, axis_named(axes, axis), distance)
        ),
    )


@app.command(name="input")
def force_input(
    name: str, value: Literal["on", "off", "free"], /, *, link: Target = DEFAULT_TARGET
) -> None:
    """Force a cell input, or the readback of an output. 'free' ends the forcing."""
    _inject(link, lambda axes: injection.SetInput(name, None if value == "free" else value == "on"))


@app.command
def unplug(position: Uint32, /, *, emulator: Path, frozen: bool = False) -> None:
    """Pull an emulator's cable before a slave. With --frozen, the lost slaves' inputs stay."""
    Remote(emulator).unplug(position, frozen)
    say(_DONE)


@app.command
def plug(*, emulator: Path) -> None:
    """Put an emulator's cable back."""
    Remote(emulator).plug()
    say(_DONE)


@app.command
def power_cycle(position: Uint32 | None = None, /, *, emulator: Path) -> None:
    """Switch an emulated slave, or all of them, off and on."""
    Remote(emulator).power_cycle(position)
    say(_DONE)


class _EmulatedAxes(Axes):
    """Only names and units, which are all that a fault is stated in."""

    def __init__(self, remote: Remote) -> None:
        reported = (slave.axis for slave in remote.report().slaves if slave.axis)
        axes = sorted(reported, key=lambda axis: axis.index)
        self.names = tuple(axis.name for axis in axes)
        self.units = tuple(axis.unit for axis in axes)


def _index(axes: Axes, name: str) -> int:
    return axes.index(axis_named(axes, name))


def _inject(link: Target, fault_for: Callable[[Axes], injection.Injection]) -> None:
    if link.emulator:
        remote = Remote(link.emulator, link.timeout)
        fault = fault_for(_EmulatedAxes(remote))
        remote.inject(fault)
    else:
        with link.cell() as cell:
            fault = fault_for(cell.axes)
            cell.api.inject(fault, request_id=link.request_id)
    if link.json:
        say_json(fault)
    else:
        say(_DONE)
