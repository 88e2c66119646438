"""The joints of a URDF from its root to the tool."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from servocell.client.axes import Vector
from servocell.client.cartesian.library import NO_KINEMATICS
from servocell.client.cartesian.pose import Pose, shaped
from servocell.client.errors import Refused
from servocell.contract.markup import parse_markup

# What makers call the link that work is done with, the most telling first.
_TOOL_NAMES = "tcp", "tool0", "end_effector", "ee", "flange"


class Joint(NamedTuple):
    """Its position is `gain` × that of the cell's axis with the index `axis`, plus `offset`."""

    origin: Pose  # in the frame of the joint before
    direction: Vector
    slides: bool
    axis: int
    gain: float
    offset: float


class Chain(NamedTuple):
    base: str
    tool: str
    joints: list[Joint]
    end: Pose  # of the tool link, in the frame of the last joint


def read_chain(urdf: bytes, driven: Mapping[str, int], tool: str | None) -> Chain:
    """`driven` gives the index of the axis for each joint that has one."""
    # Direct children only: transmissions and plug-ins have <joint> tags of their own.
    elements = {joint.get("name", ""): joint for joint in parse_markup(urdf).iterfind("joint")}
    above = {_link(joint, "child"): joint for joint in elements.values()}
    routes = {link: _route(above, link) for link in above}
    tool = _likely_tool(routes) if tool is None else tool
    if tool not in routes:
        raise ValueError(f"No joint of the URDF carries a link {tool!r}. Try {', '.join(routes)}.")
    joints, origin = [], Pose()
    for joint in routes[tool]:
        origin @= _origin(joint)
        if joint.get("type") != "fixed":
            direction = _triple(joint, "axis", "xyz", "1 0 0")
            if not (length := np.linalg.norm(direction)):
                raise _unusable(joint, "has an axis of no length")
            drive = _drive(joint, elements, driven)
            joints.append(
                Joint(origin, direction / length, joint.get("type") == "prismatic", *drive)
            )
            origin = Pose()
    if not joints:
        raise ValueError(f"No axis moves the link {tool!r}.")
    return Chain(_link(routes[tool][0], "parent"), tool, joints, origin)


def _route(above: Mapping[str, Element], link: str) -> list[Element]:
    route: list[Element] = []
    while (joint := above.get(link)) is not None:
        if len(route) == len(above):
            raise _unusable(joint, "is part of a loop")
        route.append(joint)
        link = _link(joint, "parent")
    return route[::-1]


def _likely_tool(routes: Mapping[str, list[Element]]) -> str:
    """A link with a tool's name; else the end of the longest chain, or where that forks."""
    depths = {
        link: sum(joint.get("type") != "fixed" for joint in route) for link, route in routes.items()
    }
    ends = [link for link in routes if depths[link] == max(depths.values())]
    shared = [
        joints[0]
        for joints in zip(*(routes[link] for link in _tips(routes, ends)), strict=False)
        if len(set(joints)) == 1
    ]
    if shared and depths[fork := _link(shared[-1], "child")]:
        for name in _TOOL_NAMES:
            named = [
                link
                for link in routes
                if re.search(rf"(^|_){name}(_link|_frame)?$", link, re.I)
                and depths[link] >= depths[fork] - 1  # One finger may lie beyond the tool.
            ]
            if len(named) == 1:
                return named[0]
            if named:
                break
        else:
            return fork
    raise Refused(NO_KINEMATICS, f"The URDF has no one tool. Name one, such as {', '.join(ends)}.")


def _tips(routes: Mapping[str, list[Element]], links: list[str]) -> list[str]:
    """Those with nothing beyond them. A link fixed at its parent's origin is no branch."""
    distinct = [
        link
        for link in links
        if (joint := routes[link][-1]).get("type") != "fixed" or _origin(joint).position.any()
    ]
    passed = {joint for link in distinct for joint in routes[link][:-1]}
    return [link for link in distinct if routes[link][-1] not in passed]


def _drive(
    joint: Element, elements: Mapping[str, Element], driven: Mapping[str, int]
) -> tuple[int, float, float]:
    leader, gain, offset = joint, 1.0, 0.0
    for _ in elements:
        if (name := leader.get("name", "")) in driven:
            return driven[name], gain, offset
        if (mimic := leader.find("mimic")) is None or mimic.get("joint") not in elements:
            break
        try:
            given = shaped([mimic.get("multiplier", "1"), mimic.get("offset", "0")], "mimic", 2)
        except ValueError:
            raise _unusable(leader, "has a <mimic> whose values are not numbers") from None
        leader, gain, offset = (
            elements[mimic.get("joint", "")],
            gain * given[0],
            offset + gain * given[1],
        )
    raise _unusable(joint, "lies before the tool, and no axis of this cell drives it")


def _link(joint: Element, role: str) -> str:
    if (element := joint.find(role)) is None or not (link := element.get("link")):
        raise _unusable(joint, f"has no {role} link")
    return link


def _origin(joint: Element) -> Pose:
    return Pose.from_rpy(_triple(joint, "origin", "xyz"), _triple(joint, "origin", "rpy"))


def _triple(joint: Element, tag: str, key: str, default: str = "0 0 0") -> Vector:
    text = default if (element := joint.find(tag)) is None else element.get(key, default)
    try:
        return shaped(text.split(), key, 3)
    except ValueError:
        raise _unusable(joint, f"has {text!r} for its {tag}'s {key}, not three numbers") from None


def _unusable(joint: Element, why: str) -> Refused:
    return Refused(NO_KINEMATICS, f"The URDF's joint {joint.get('name')!r} {why}.")
