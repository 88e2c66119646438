"""The tool in space: its pose, straight lines and jogs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cyclopts import Parameter

from servocell.cli.driving import DEFAULT_DRIVING, Driving, power_on
from servocell.cli.failure import Failure
from servocell.cli.joints import Value, in_unit, refuse_options
from servocell.cli.motion import require_an_end, steer
from servocell.cli.options import DEFAULT_CALL, Call, Fraction, Seconds
from servocell.cli.output import say, say_json, warn
from servocell.cli.playback import watch
from servocell.cli.progress import step
from servocell.client.axes import Vector
from servocell.client.cartesian.kinematics import Kinematics
from servocell.client.cartesian.line import Line
from servocell.client.cartesian.pose import ZERO, Frame, Pose
from servocell.client.cartesian.twist import Twist, check_possible
from servocell.client.cell import Cell
from servocell.client.robot import Robot

_POSE = "x", "y", "z", "roll", "pitch", "yaw"
_STEP = "x", "y", "z", "rx", "ry", "rz"
_NEARLY_VERTICAL = np.radians(89)  # of pitch, where roll and yaw are about one axis


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Tool:
    tool: str | None = None
    """The URDF's link that carries the tool. By default, the end of the arm."""

    tip: tuple[float, float, float] = ZERO
    """From that link to the tool's tip: x, y and z in m."""

    position_only: bool = False
    """Let the tool turn as it may, as an arm of fewer than six axes often must."""

    def of(self, cell: Cell) -> Kinematics:
        return cell.kinematics(self.tool, Pose(self.tip), self.position_only)

    def choose(self, robot: Robot) -> None:
        robot.set_tool(self.tool, Pose(self.tip), self.position_only)


_DEFAULT_TOOL = Tool()


def pose(*, tool: Tool = _DEFAULT_TOOL, link: Call = DEFAULT_CALL) -> None:
    """Show where the tool is, in m and rad, in the frame of the URDF's root link."""
    with link.cell() as cell:
        kinematics, axes = tool.of(cell), cell.status().axes
    where = kinematics.pose([axis.logical_position for axis in axes])
    unsure = sum(1 << index for index, axis in enumerate(axes) if not axis.logical_valid)
    if names := kinematics.axes.named(unsure & kinematics.mask):
        warn(f"rtctl: note: the position of {', '.join(names)} is not trusted, so nor is this pose")
    if link.json:
        parts = {part: getattr(where, part).tolist() for part in ("position", "rpy", "quaternion")}
        say_json({"base": kinematics.base, "tool": kinematics.tool, "trusted": not names, **parts})
    else:
        # An arm of few axes cannot return to a pose that was rounded more.
        say(f"{kinematics.tool} in {kinematics.base}: {_shown(where, 6)}")


def move_linear(
    *pose: Value,
    relative: bool = False,
    frame: Frame = "base",
    speed: Fraction | None = None,
    velocity: str | None = None,
    tool: Tool = _DEFAULT_TOOL,
    link: Driving = DEFAULT_DRIVING,
) -> None:
    """Take control, home if needed, check the line, power on, move the tool along it, release.

    Parameters
    ----------
    pose
        Any of x, y, z, roll, pitch and yaw, as in x=0.5 z=300mm yaw=90deg. The others are kept.
    relative
        The values are distances along x, y and z, and turns about them: rx, ry and rz.
    frame
        Whose axes --relative goes by.
    speed
        A fraction of the limits: by default 1 in a simulation, and 0.1 on a live cell.
    velocity
        The most for the tool's tip, as in 0.05 (m/s) or 50mm/s.
    """
    if frame != "base" and not relative:
        raise Failure("--frame tool goes with --relative")
    given = _coordinates(pose, _STEP if relative else _POSE, tool)
    if relative and np.linalg.norm(np.nan_to_num(given[3:])) >= np.pi:
        raise Failure("A line turns the tool the shortest way, so by less than 180deg. Split it")
    tip_velocity = None if velocity is None else in_unit("m", "--velocity", velocity)
    if tip_velocity is not None and tip_velocity <= 0:
        raise Failure("--velocity must be above 0")
    with link.cell() as cell:
        kinematics = tool.of(cell)

        def goal_from(start: Vector) -> Pose:
            here = kinematics.pose(start)
            if relative:
                linear, angular = np.split(np.nan_to_num(given), 2)
                return here.moved(linear, angular, frame)
            return completed(given, here)

        with link.homed(cell, "move-linear") as robot:
            tool.choose(robot)
            with step("Check", link.json) as checking:
                start = robot.position
                line = Line(kinematics, start, goal_from(start))
                line.path()
                checking.outcome = f"{line.length:.4f} m, within reach"
            power_on(robot, link.json)
            with step("Move", link.json) as moving:
                goal = goal_from(robot.target)
                watch(moving, robot, robot.move_linear(goal, speed, False, velocity=tip_velocity))
                moving.outcome = _shown(robot.pose)


def jog(
    *velocity: Value,
    frame: Frame = "base",
    duration: Seconds | None = None,
    lifetime: Seconds | None = None,
    tool: Tool = _DEFAULT_TOOL,
    link: Driving = DEFAULT_DRIVING,
) -> None:
    """Take control, home if needed, power on, move the tool at a velocity, stop, release.

    Parameters
    ----------
    velocity
        Along x, y and z, and about them as rx, ry and rz, each second: z=-20mm rz=5deg.
    frame
        Whose axes those are.
    duration
        Seconds to move for. Without it, the tool moves only while an arrow key is held.
    lifetime
        Seconds that each input counts for (0.1, or 0.15 with keys). A slow link needs more.
    """
    require_an_end(duration)
    linear, angular = np.split(np.nan_to_num(_coordinates(velocity, _STEP, tool)), 2)
    with link.cell() as cell:
        tool.of(cell)  # A bad tool is no reason to take control.
        with link.homed(cell, "jog-tool") as robot:
            tool.choose(robot)
            check_possible(robot.kinematics, robot.position, Twist(linear, angular, frame))
            steer(
                cell,
                robot,
                lambda lane, sign: lane.set_twist(sign * linear, sign * angular, frame),
                lambda: _shown(robot.pose),
                duration,
                lifetime,
                link,
            )


def completed(given: Vector, here: Pose) -> Pose:
    """The pose with these coordinates, and those of `here` in place of NaN."""
    missing = np.isnan(given)
    position, rpy = np.split(np.where(missing, np.append(here.position, here.rpy), given), 2)
    if missing[3:].all():
        return Pose(position, here.rotation)
    if missing[[3, 5]].any() and abs(here.rpy[1]) > _NEARLY_VERTICAL:
        raise Failure(
            "The tool's pitch is about 90deg, where it has no one roll or yaw to keep. Give both, "
            "or turn it with --relative"
        )
    return Pose.from_rpy(position, rpy)


def _coordinates(values: Sequence[str], names: Sequence[str], tool: Tool) -> Vector:
    """Three in m and three in rad, with NaN for those that are left out."""
    refuse_options(values)
    given = np.full(6, np.nan)
    for value in values or [""]:
        name, _, text = value.casefold().partition("=")
        if name not in names:
            raise Failure(f"Give values as in z=50mm, for any of {', '.join(names)}; not {value!r}")
        if not np.isnan(given[place := names.index(name)]):
            raise Failure(f"{name} is given twice")
        if place >= 3 and tool.position_only:
            raise Failure(f"With --position-only the tool turns as it may; leave out {name}")
        given[place] = in_unit("m" if place < 3 else "rad", name, text)
    return given


def _shown(where: Pose, decimals: int = 4) -> str:
    """As move-linear takes it."""
    values = np.append(where.position, where.rpy)
    return " ".join(
        f"{name}={value:z.{decimals}f}" for name, value in zip(_POSE, values, strict=True)
    )
