"""The joints and meshes that a URDF declares."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element

from servocell.config.documents import parse_xml
from servocell.config.errors import Place, shown, suggestion
from servocell.config.schema import MAX_MAGNITUDE

MAX_URDF_BYTES = 16 << 20
SINGLE_AXIS_TYPES = ("revolute", "continuous", "prismatic")
_TYPES = (*SINGLE_AXIS_TYPES, "fixed", "floating", "planar")
_XACRO = "this is xacro; expand it first, as in 'xacro robot.urdf.xacro > robot.urdf'"


class UrdfJoint(NamedTuple):
    """None stands for a limit that the file lacks, or gives as zero or as endless."""

    name: str
    type: str
    travel: tuple[float, float] | None
    velocity: float | None


class Urdf(NamedTuple):
    name: str
    joints: dict[str, UrdfJoint]  # those that move by themselves, in the file's order
    passive: dict[str, str]  # the others, each with why it is no axis
    meshes: list[str]


def parse_urdf(data: bytes, at: Place) -> Urdf:
    robot = parse_xml(data, at)
    if robot.tag != "robot":
        raise at.error(f"not a URDF: its top element is {shown(robot.tag)}, not <robot>")
    if any(element.tag.startswith("xacro:") for element in robot.iter()):
        raise at.error(_XACRO)
    joints: dict[str, UrdfJoint] = {}
    passive: dict[str, str] = {}
    # Direct children only: transmissions and plug-ins have <joint> tags of their own.
    for element in robot.iterfind("joint"):
        name, kind = element.get("name", ""), element.get("type", "")
        here = Place(at.file, f"joint {shown(name)}")
        if not name or name in joints or name in passive:
            raise here.error("each joint needs a name of its own")
        if _unexpanded(name):
            raise here.error(_XACRO)
        if kind not in _TYPES:
            raise (here / "type").refuse(kind, f"unknown; {suggestion(kind, _TYPES)}")
        if kind == "fixed":
            passive[name] = "is fixed"
        elif (mimic := element.find("mimic")) is not None:
            passive[name] = f"mimics {shown(mimic.get('joint'))}"
        else:
            joints[name] = _joint(name, kind, element.find("limit"), here / "limit")
    meshes = (mesh.get("filename") for mesh in robot.iterfind("link/*/geometry/mesh"))
    return Urdf(robot.get("name", ""), joints, passive, sorted(set(filter(None, meshes))))


def _joint(name: str, kind: str, limit: Element | None, at: Place) -> UrdfJoint:
    given = {} if limit is None else limit.attrib
    lower, upper, velocity = (
        _number(given.get(key, "0"), at / key) for key in ("lower", "upper", "velocity")
    )
    bounded = kind != "continuous" and lower != upper and max(-lower, upper) <= MAX_MAGNITUDE
    if bounded and lower > upper:
        raise (at / "lower").refuse(lower, f"must be below upper, {upper}")
    limited = 1 / MAX_MAGNITUDE <= velocity <= MAX_MAGNITUDE
    return UrdfJoint(name, kind, (lower, upper) if bounded else None, velocity if limited else None)


def _number(text: str, at: Place) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise at.refuse(text, _XACRO if _unexpanded(text) else "must be a number, such as 1.57")
    return number + 0.0  # no −0.0


def _unexpanded(text: str) -> bool:
    return "${" in text or "$(" in text
