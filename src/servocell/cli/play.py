"""Playing a file. All of it is checked before the drives get power."""

from collections.abc import Mapping
from pathlib import Path

from servocell.cli.curve import fit_curve
from servocell.cli.driving import DEFAULT_DRIVING, Driving, pose, power_on
from servocell.cli.failure import Failure
from servocell.cli.files import read_file
from servocell.cli.options import Fraction
from servocell.cli.output import warn
from servocell.cli.playback import watch
from servocell.cli.progress import step
from servocell.cli.spreadsheet import SheetError, read_sheet
from servocell.client.api import SIMULATION
from servocell.client.cell import Cell
from servocell.client.launch import LIVE_SPEED
from servocell.client.replies import data_of
from servocell.client.robot import Robot
from servocell.contract.rdt import MAX_FILE_BYTES, RdtError, place_markers, read_program

MAX_SHEET_BYTES = 128 << 20
_SIMULATED_APPROACH_SPEED = 0.25


def play(
    file: Path,
    /,
    *,
    speed: Fraction = 1.0,
    approach_speed: Fraction | None = None,
    ignore: tuple[str, ...] = (),
    link: Driving = DEFAULT_DRIVING,
) -> None:
    """Check a file, take control, home if needed, move to its first point, play it, release.

    Parameters
    ----------
    file
        A .rdt program, or a CSV with a header such as 'time,J1,J2' or 'Time (ms);J3 (deg)'.
    speed
        Play at this fraction of its own pace.
    approach_speed
        A fraction of the limits for the move to the first point: by default 0.25 in a simulation,
        and 0.1 on a live cell.
    ignore
        The heading of a CSV column to leave out. It may be repeated.
    """
    is_program = file.suffix.lower() == ".rdt"
    if is_program and ignore:
        raise Failure("--ignore is for a CSV")
    data = read_file(file, MAX_FILE_BYTES if is_program else MAX_SHEET_BYTES)
    with link.cell() as cell:
        simulated = cell.describe().backend == SIMULATION
        approach_speed = approach_speed or (_SIMULATED_APPROACH_SPEED if simulated else LIVE_SPEED)
        try:
            if is_program:
                _play_program(cell, data, speed, approach_speed, link)
            else:
                _play_sheet(cell, data, ignore, speed, approach_speed, link)
        except (SheetError, RdtError) as error:
            raise Failure(f"{file}: {error}") from None


def _play_program(
    cell: Cell, data: bytes, speed: float, approach_speed: float, link: Driving
) -> None:
    dense = read_program(data)
    place_markers(dense, cell.api.describe_ext().pair_revision)
    with link.homed(cell, "play") as robot:
        # Only the cell can judge the limits, and it needs Home for that but no power.
        with step("Check", link.json) as checking:
            program = data_of(cell.api.prepare_program(robot.fence, data))
            checking.outcome = f"{program.samples:,} samples, {dense.time_ns[-1] / 1e9:.2f} s"
        names = robot.axes.named(program.axis_mask)
        _approach(robot, dict(zip(names, dense.positions[0], strict=False)), approach_speed, link)
        with step("Play", link.json) as playing:
            robot.set_speed(speed * robot.speed)
            watch(playing, robot, robot.run(data, wait=False))
            playing.outcome = pose(robot, names)


def _play_sheet(
    cell: Cell,
    data: bytes,
    ignore: tuple[str, ...],
    speed: float,
    approach_speed: float,
    link: Driving,
) -> None:
    axes = cell.axes
    with step("Check", link.json) as checking:
        sheet = read_sheet(data, dict(zip(axes.names, axes.units, strict=True)), ignore)
        curve = fit_curve(sheet, axes, speed)
        names, asked_s, needed_s = list(sheet.positions), sheet.time_s[-1] / speed, curve.time_s[-1]
        checking.outcome = f"{len(sheet.lines):,} rows for {', '.join(names)}, {asked_s:.2f} s"
    if needed_s > asked_s + 0.001:
        warn(
            f"rtctl: note: this takes {needed_s:.2f} s, not {asked_s:.2f} s. It keeps the path, "
            "and slows where a start, stop or turn would exceed the limits."
        )
    positions = dict(zip(names, curve.positions.T, strict=True))
    velocities = dict(zip(names, curve.velocities.T, strict=True))
    with link.homed(cell, "play") as robot:
        _approach(robot, {name: positions[name][0] for name in names}, approach_speed, link)
        with step("Play", link.json) as playing:
            watch(playing, robot, robot.follow(curve.time_s, positions, velocities, wait=False))
            playing.outcome = pose(robot, names)


def _approach(robot: Robot, first: Mapping[str, float], speed: float, link: Driving) -> None:
    power_on(robot, link.json)
    with step("Approach", link.json) as approaching:
        watch(approaching, robot, robot.move_to(first, speed, wait=False))
        approaching.outcome = pose(robot, first)
