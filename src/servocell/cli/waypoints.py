"""Moving through waypoints that are typed, or in a file."""

from collections.abc import Sequence
from pathlib import Path

from servocell.cli.curve import check_sheet_travel
from servocell.cli.driving import DEFAULT_DRIVING, Driving, pose, power_on
from servocell.cli.failure import Failure
from servocell.cli.files import read_file
from servocell.cli.joints import Value, per_axis
from servocell.cli.options import Fraction
from servocell.cli.play import MAX_SHEET_BYTES
from servocell.cli.playback import watch
from servocell.cli.progress import step
from servocell.cli.spreadsheet import SheetError, read_sheet
from servocell.client.axes import Axes
from servocell.client.paths.waypoints import Waypoints, rows_from


def move_through(
    *waypoints: Value,
    file: Path | None = None,
    speed: Fraction | None = None,
    ignore: tuple[str, ...] = (),
    link: Driving = DEFAULT_DRIVING,
) -> None:
    """Take control, home if needed, power on, move smoothly through waypoints, release.

    Parameters
    ----------
    waypoints
        Positions as for move, with 'then' between them: 0.5 -1 then J2=0 then J1=0 J3=30deg.
    file
        In their place, a CSV with a row for each, under a header such as 'J1,J2 (deg)'.
    speed
        A fraction of the limits: by default 1 in a simulation, and 0.1 on a live cell.
    ignore
        The heading of a CSV column to leave out. It may be repeated.
    """
    if bool(waypoints) == bool(file):
        raise Failure(
            "Give either waypoints, as in '0.5 -1 then 0 0', or --file with a CSV of them"
        )
    with link.cell() as cell:
        axes = cell.axes
        path = _from_file(axes, file, ignore) if file else _typed(axes, waypoints)
        _, mask = rows_from(axes, cell.position, path)  # A bad one should not even bring power.
        with link.homed(cell, "move-through") as robot:
            power_on(robot, link.json)
            with step("Move", link.json) as moving:
                watch(moving, robot, robot.move_through(path, speed, wait=False))
                moving.outcome = pose(robot, axes.named(mask))


def _typed(axes: Axes, words: Sequence[str]) -> Waypoints:
    groups: list[list[str]] = [[]]
    for word in words:
        if word.casefold() == "then":
            groups.append([])
        else:
            groups[-1].append(word)
    return [per_axis(axes, group) for group in groups]


def _from_file(axes: Axes, file: Path, ignore: Sequence[str]) -> Waypoints:
    units = dict(zip(axes.names, axes.units, strict=True))
    try:
        sheet = read_sheet(read_file(file, MAX_SHEET_BYTES), units, ignore, timed=False)
        check_sheet_travel(sheet, axes)
    except SheetError as error:
        raise Failure(f"{file}: {error}") from None
    return sheet.positions
