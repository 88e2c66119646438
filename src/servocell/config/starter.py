"""The first machine file for a URDF: a short, commented simulation."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from servocell.config.documents import read_bytes
from servocell.config.errors import Place, shown
from servocell.config.motion import LINEAR, ROTARY, simulated_acceleration
from servocell.config.robot import can_name_an_axis, no_such_joint
from servocell.config.urdf import MAX_URDF_BYTES, SINGLE_AXIS_TYPES, Urdf, UrdfJoint, parse_urdf
from servocell.config.writing import quoted
from servocell.contract.codes import MAX_AXES

_CONTINUOUS_REACH = round(math.tau, 4)
_RISE_S = 0.05  # from no acceleration to the most
_CHOOSE = "name the joints to drive with --joints"
_HEAD = """\
# A simulated cell. Run it with: rtctl up --config FILE
# Travel and velocity come from the URDF. This file adds only what the URDF lacks.
schema_version = 1
backend = "simulation"
cycle_ns = 1_000_000

[robot]
urdf = {urdf} # from this file's folder"""


class FoundRobot(NamedTuple):
    urdf: str  # its path from the machine file's folder
    driven: list[UrdfJoint]
    absent: list[str]


def found_robot(path: Path, folder: Path, joints: Sequence[str]) -> FoundRobot:
    at = Place(str(path))
    urdf = parse_urdf(read_bytes(path, MAX_URDF_BYTES), at)
    driven = _driven(urdf, joints, at)
    # Between real folders, since `..` does not lead back through a link.
    relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
    return FoundRobot(
        relative, driven, [name for name, one in urdf.joints.items() if one not in driven]
    )


def starter_file(path: Path, folder: Path, velocity: float | None, joints: Sequence[str]) -> str:
    """The TOML text of a machine file that is to lie in `folder`."""
    relative, driven, absent = found_robot(path, folder, joints)
    if velocity is None and (unlimited := [one.name for one in driven if one.velocity is None]):
        raise Place(str(path)).error(
            f"no velocity limit, or a zero one, for {', '.join(map(shown, unlimited))}. "
            'Set <limit velocity="..."> on each of these joints, or run this again with '
            "--velocity V (rad/s or m/s), which writes limits.max_velocity for them"
        )
    lines = [_HEAD.format(urdf=quoted(relative))]
    if absent:
        lines.append(f"absent_joints = [{', '.join(map(quoted, absent))}] # have no drive")
    for number, joint in enumerate(driven, 1):
        lines += _axis(joint, number, joint.velocity or velocity or 0.0)
    return "\n".join(lines) + "\n"


def _driven(urdf: Urdf, names: Sequence[str], at: Place) -> list[UrdfJoint]:
    for name in names:
        if name not in urdf.joints:
            raise Place("--joints").refuse(name, no_such_joint(name, urdf.joints, urdf.passive))
    driven = [urdf.joints[name] for name in dict.fromkeys(names or urdf.joints)]
    if not driven:
        raise at.error("has no revolute, continuous or prismatic joint to drive")
    for joint in driven:
        called = f"{joint.type} joint {shown(joint.name)}"
        if joint.type not in SINGLE_AXIS_TYPES:
            raise at.error(f"{called} cannot be one axis; {_CHOOSE}")
        if joint.travel is None and joint.type != "continuous":
            raise at.error(f"{called} has no travel; set <limit lower upper>, or {_CHOOSE}")
    if len(driven) > MAX_AXES:
        raise at.error(f"{len(driven)} joints move, and a cell has at most {MAX_AXES}; {_CHOOSE}")
    return driven


def _axis(joint: UrdfJoint, number: int, velocity: float) -> list[str]:
    sizes = LINEAR if joint.type == "prismatic" else ROTARY
    unit = sizes.unit
    lines = ["", "[[axes]]", f"robot_joint = {quoted(joint.name)}"]
    if not can_name_an_axis(joint.name):
        lines.append(f'name = "axis_{number}"')
    acceleration = simulated_acceleration(velocity, sizes)
    lines.append(f"max_acceleration = {acceleration} # {unit}/s^2")
    lines.append(f"max_jerk = {float(f'{acceleration / _RISE_S:.3g}')} # {unit}/s^3")
    if joint.velocity is None:
        lines.append(f"limits.max_velocity = {velocity} # {unit}/s; the URDF has none")
    if joint.travel is None:
        lines.append(f"limits.min = {-_CONTINUOUS_REACH} # rad; a continuous joint needs a travel")
        lines.append(f"limits.max = {_CONTINUOUS_REACH}")
    elif not joint.travel[0] < 0 < joint.travel[1]:
        lower, upper = joint.travel
        digits = 2 - math.floor(math.log10(upper - lower))
        middle = round((lower + upper) / 2, digits)
        lines.append(f"home_position = {middle} # {unit}; 0 is not inside {lower:g} to {upper:g}")
    return lines
