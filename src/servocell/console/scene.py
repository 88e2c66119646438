"""A URDF as links and triangles. As a program, it reads `Sources` and writes a `Scene`."""

import io
import math
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

import msgspec
import numpy as np
import trimesh
from numpy.typing import NDArray
from trimesh import Trimesh, creation

from servocell.console.model import Sources
from servocell.contract.markup import parse_markup

MAX_TRIANGLES = 1_000_000
_SECTIONS = 48
_MOVING = {"revolute": False, "continuous": False, "prismatic": True}  # whether it slides

Matrix = NDArray[np.float64]
Colour = tuple[float, float, float]


class Shape(msgspec.Struct):
    vertices: bytes  # float32 triples, in the link's frame
    faces: bytes  # uint32 triples
    colour: Colour | None


class Drive(msgspec.Struct):
    """The joint's value is `factor` × the position of `axis` + `offset`."""

    axis: int
    factor: float
    offset: float
    slides: bool
    direction: list[float]


class Link(msgspec.Struct):
    name: str
    parent: int | None  # an earlier link
    origin: list[float]  # 4 × 4, by columns
    drive: Drive | None
    shapes: list[Shape] = []


class Scene(msgspec.Struct):
    links: list[Link]
    note: str


def build(sources: Sources) -> Scene:
    """A link is drawn from its visuals, else its collision shapes, else as rods to its joints."""
    robot = parse_markup(sources.urdf)
    links = list(_tree(robot, sources.axes))
    elements = {element.get("name"): element for element in robot.iterfind("link")}
    colours = {
        material.get("name"): _colour(material)
        for material in robot.iter("material")
        if _colour(material)
    }
    room, lacking = MAX_TRIANGLES, 0
    radius = 0.03 * max(0.2, sum(math.hypot(*link.origin[12:15]) for link in links))
    for index, link in enumerate(links):
        element = elements.get(link.name, Element("link"))
        for kind in "visual", "collision":
            parts = _parts(element.findall(kind), sources.meshes, colours)
            if parts and (triangles := sum(len(mesh.faces) for mesh, _ in parts)) <= room:
                room -= triangles
                break
        else:
            has_geometry = element.find("*/geometry") is not None
            lacking += has_geometry
            bare = robot.find("link/*/geometry") is None
            parts = _rods(links, index, min(radius, 0.06)) if has_geometry or bare else []
        link.shapes = [
            Shape(mesh.vertices.astype("<f4").tobytes(), mesh.faces.astype("<u4").tobytes(), colour)
            for mesh, colour in parts
        ]
    note = f"{lacking} of {len(links)} links are drawn as rods: no usable mesh was found"
    return Scene(links, note if lacking else "")


def _tree(robot: Element, axes: list[str | None]) -> Iterator[Link]:
    """Parents come first. A joint that would close a loop is left out."""
    joints = robot.findall("joint")
    children = {_end(joint, "child") for joint in joints}
    named = [
        *(link.get("name", "") for link in robot.iterfind("link")),
        *(_end(j, "parent") for j in joints),
    ]
    order = [name for name in dict.fromkeys(named) if name not in children]
    yield from (Link(name, None, np.eye(4).ravel().tolist(), None) for name in order)
    for parent, name in enumerate(order):  # It grows as we go.
        for joint in joints:
            if _end(joint, "parent") == name and (child := _end(joint, "child")) not in order:
                order.append(child)
                yield Link(child, parent, _origin(joint).T.ravel().tolist(), _drive(joint, axes))


def _end(joint: Element, which: str) -> str:
    return _attribute(joint, which, "link", "")


def _drive(joint: Element, axes: list[str | None]) -> Drive | None:
    leader = _attribute(joint, "mimic", "joint", joint.get("name", ""))
    if leader not in axes or joint.get("type") not in _MOVING:
        return None
    [factor], [offset] = (
        _numbers(joint, "mimic", "multiplier", "1"),
        _numbers(joint, "mimic", "offset", "0"),
    )
    direction = trimesh.unitize(_numbers(joint, "axis", "xyz", "1 0 0")).tolist()
    return Drive(axes.index(leader), factor, offset, _MOVING[joint.attrib["type"]], direction)


def _parts(
    elements: list[Element], meshes: dict[str, bytes], colours: dict[str | None, Colour | None]
) -> list[tuple[Trimesh, Colour | None]]:
    """Nothing, unless all of them can be had."""
    parts = []
    try:
        for element in elements:
            material = element.find("material")
            colour = (
                None if material is None else _colour(material) or colours.get(material.get("name"))
            )
            for mesh in _geometry(element, meshes):
                parts.append((mesh.apply_transform(_origin(element)), _own_colour(mesh) or colour))
    except Exception:  # Each mesh format's parser has errors of its own.
        return []
    return [(mesh, colour) for mesh, colour in parts if np.isfinite(mesh.vertices).all()]


def _geometry(element: Element, meshes: dict[str, bytes]) -> list[Trimesh]:
    shape = element.findall("geometry/*")[0]
    match shape.tag:
        case "box":
            return [creation.box(_numbers(shape, ".", "size", ""))]
        case "sphere":
            return [creation.icosphere(radius=float(shape.attrib["radius"]))]
        case "cylinder":
            radius, length = float(shape.attrib["radius"]), float(shape.attrib["length"])
            return [creation.cylinder(radius, length, _SECTIONS)]
    name = shape.attrib["filename"]
    kind = PurePosixPath(name).suffix[1:].lower()
    loaded = trimesh.load_scene(io.BytesIO(meshes[name]), kind, process=False)
    # Only COLLADA states its unit.
    metres = (
        trimesh.units.unit_conversion(loaded.units, "meters")
        if kind == "dae" and loaded.units
        else 1
    )
    scale = np.multiply(_numbers(shape, ".", "scale", "1"), metres) * np.ones(3)
    parts = [part for part in loaded.dump() if isinstance(part, Trimesh) and len(part.faces)]
    return [part.apply_transform(np.diag([*scale, 1])) for part in parts]


def _rods(links: list[Link], index: int, radius: float) -> list[tuple[Trimesh, Colour | None]]:
    ends = [link.origin[12:15] for link in links if link.parent == index]
    rods = [
        creation.cylinder(0.7 * radius, segment=np.array([[0, 0, 0], end]), sections=_SECTIONS)
        for end in ends
        if math.hypot(*end) > 1e-6
    ]
    if drive := links[index].drive:
        half = 1.1 * radius * np.array(drive.direction)
        rods.append(creation.cylinder(radius, segment=[-half, half], sections=_SECTIONS))
    return [(rod, None) for rod in rods]


def _colour(material: Element) -> Colour | None:
    rgba = _attribute(material, "color", "rgba", "").split()
    return (float(rgba[0]), float(rgba[1]), float(rgba[2])) if len(rgba) >= 3 else None


def _own_colour(mesh: Trimesh) -> Colour | None:
    material = getattr(mesh.visual, "material", None)
    if material is None:
        return None
    red, green, blue = (material.main_color[:3] / 255).tolist()
    return red, green, blue


def _origin(element: Element) -> Matrix:
    turn, shift = (_numbers(element, "origin", key, "0 0 0") for key in ("rpy", "xyz"))
    matrix = trimesh.transformations.euler_matrix(*turn)  # type: ignore[no-untyped-call]
    matrix[:3, 3] = shift
    return np.asarray(matrix)


def _attribute(element: Element, path: str, key: str, default: str) -> str:
    found = element.find(path)
    return default if found is None else found.get(key, default)


def _numbers(element: Element, path: str, key: str, default: str) -> list[float]:
    return [float(word) for word in _attribute(element, path, key, default).split()]


if __name__ == "__main__":
    given = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Sources)
    sys.stdout.buffer.write(msgspec.json.encode(build(given)))
