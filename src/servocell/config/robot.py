"""Binding axes to a robot's joints, whose limits no machine file can override.

Each axis leaves here as a flat one, with the robot's values filled in.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from servocell.config import description as files
from servocell.config.compiled import Robot
from servocell.config.digests import sha256
from servocell.config.documents import MAX_DOCUMENT_BYTES, parse_document, read_bytes
from servocell.config.errors import Place, claim, shown, suggestion
from servocell.config.resources import Resources
from servocell.config.schema import AxisTable, MachineFile, Pin, RobotTable
from servocell.config.urdf import MAX_URDF_BYTES, SINGLE_AXIS_TYPES, Urdf, UrdfJoint, parse_urdf
from servocell.contract.codes import MAX_AXES

MAX_NAME_LENGTH = 64
_CALIBRATION_SCHEMA = "rosie.machine-planning-calibration.v1"
_FIXED = "robot_urdf_limits_required"


class Joint(NamedTuple):
    """What the robot's files say of one joint."""

    urdf: UrdfJoint | None
    defined: files.DefinedJoint | None = None
    defaults: files.JointDefaults | None = None
    acceleration: float | None = None


class BoundAxis(NamedTuple):
    table: AxisTable
    urdf_joint: str | None = None
    keeps_turns: bool = True  # false for an encoder that forgets them without power


class Binding(NamedTuple):
    axes: list[BoundAxis]
    robot: Robot | None
    content: dict[str, bytes]


class _Source(NamedTuple):
    model_id: str
    joints: dict[str, Joint]
    passive: dict[str, str]
    resources: Resources
    meshes: dict[str, str]


def bind(file: MachineFile, folder: Path, at: Place, warnings: list[str]) -> Binding:
    if file.robot is None:
        for index, axis in enumerate(file.axes):
            if axis.robot_joint is not None:
                here = at / "axes" / index / "robot_joint"
                raise here.refuse(axis.robot_joint, "needs robot.urdf or robot.robot_description")
        return Binding([BoundAxis(axis) for axis in file.axes], None, {})

    match file.robot:
        case RobotTable(urdf=str(path), robot_description=None):
            source = _from_urdf(folder / path, warnings)
        case RobotTable(urdf=None, robot_description=Pin() as pin):
            source = _from_description(pin, folder, at / "robot" / "robot_description")
        case _:
            raise (at / "robot").error("give either urdf or robot_description")
    axes = _bind_axes(file, file.robot.absent_joints, source, at)
    if file.drive_speed_limit_motor_rpm and any(axis.urdf_joint for axis in axes):
        raise (at / "drive_speed_limit_motor_rpm").refuse(
            file.drive_speed_limit_motor_rpm, f"{_FIXED}: the URDF sets each speed; remove this key"
        )
    identity = files.description_sha256(source.resources.listed())
    here = at / "robot" / "machine_planning_calibration"
    calibration = _calibration(file.robot.machine_planning_calibration, source, folder, here)
    source.resources.add(files.CALIBRATION, calibration, here)
    robot = Robot(
        model_id=source.model_id,
        robot_description_sha256=identity,
        machine_planning_calibration_sha256=f"sha256:{sha256(calibration)}",
        resources=source.resources.listed(),
        meshes=source.meshes,
    )
    return Binding(axes, robot, source.resources.content)


def can_name_an_axis(joint: str) -> bool:
    return joint.isprintable() and len(joint) <= MAX_NAME_LENGTH


def _from_urdf(path: Path, warnings: list[str]) -> _Source:
    """A lone URDF is served as a description too, under a manifest that is made here."""
    at = Place(str(path))
    data = read_bytes(path, MAX_URDF_BYTES)
    urdf = parse_urdf(data, at)
    model_id = urdf.name or "robot"
    resources = Resources()
    resources.add(files.URDF, data, at)
    meshes = resources.add_meshes(urdf.meshes, path, warnings)
    manifest = {
        "schema": files.MANIFEST_SCHEMA,
        "model_id": model_id,
        "files": sorted(resources.by_path),
    }
    resources.add(files.MANIFEST, _json(manifest), at)
    joints = {name: Joint(joint) for name, joint in urdf.joints.items()}
    return _Source(model_id, joints, urdf.passive, resources, meshes)


def _from_description(pin: Pin, folder: Path, at: Place) -> _Source:
    description, definition = files.load_description(pin, folder, at)
    at = description.file(files.DEFINITION)[1]
    urdf = Urdf(definition.robot_id, {}, {}, [])
    if files.URDF in description.resources.by_path:
        urdf = parse_urdf(*description.file(files.URDF))
    if urdf.name != definition.robot_id:
        problem = f"must be the URDF's robot name, {shown(urdf.name)}"
        raise (at / "robot_id").refuse(definition.robot_id, problem)
    joints = {}
    names: dict[object, Place] = {}
    mapped: dict[object, Place] = {}
    for index, defined in enumerate(definition.joints):
        here = at / "joints" / index
        claim(names, defined.name, here / "name")
        joint = Joint(None, defined, definition.defaults)
        if (name := defined.urdf_joint) is not None:
            if name not in urdf.joints:
                raise (here / "urdf_joint").refuse(
                    name, no_such_joint(name, urdf.joints, urdf.passive)
                )
            claim(mapped, name, here / "urdf_joint")
            if defined.mechanical_travel and urdf.joints[name].travel:
                problem = f"{_FIXED}: the URDF sets this joint's travel; remove this key"
                raise (here / "mechanical_travel").error(problem)
            joint = joint._replace(
                urdf=urdf.joints[name], acceleration=description.acceleration(name)
            )
        elif defined.cartesian_participates:
            raise (here / "cartesian_participates").refuse(True, "needs a urdf_joint")
        joints[defined.name] = joint
    if unmapped := [name for name in urdf.joints if name not in mapped]:
        raise (at / "joints").error(f"none maps the URDF's joint {shown(unmapped[0])}; add one")
    meshes = {name: name for name in urdf.meshes if name in description.resources.by_path}
    return _Source(definition.robot_id, joints, {}, description.resources, meshes)


def _bind_axes(
    file: MachineFile, absent: tuple[str, ...], source: _Source, at: Place
) -> list[BoundAxis]:
    taken: dict[object, Place] = {}

    def take(name: str, here: Place) -> Joint:
        if name not in source.joints:
            raise here.refuse(name, no_such_joint(name, source.joints, source.passive))
        claim(taken, name, here)
        return source.joints[name]

    for index, name in enumerate(absent):
        take(name, at / "robot" / "absent_joints" / index)
    tables = file.axes
    if not tables and file.simulated:
        tables = tuple(AxisTable(robot_joint=name) for name in source.joints if name not in taken)
        if len(tables) > MAX_AXES:
            raise (at / "robot").error(
                f"has {len(tables)} joints and a cell at most {MAX_AXES} axes; "
                "list the others in robot.absent_joints"
            )
    axes = []
    for index, table in enumerate(tables):
        here = at / "axes" / index
        if table.robot_joint is None:
            axes.append(BoundAxis(table))
        else:
            axes.append(_flat(table, take(table.robot_joint, here / "robot_joint"), here))
    if left := [name for name in source.joints if name not in taken]:
        raise (at / "axes").error(
            f"none drives the joint {shown(left[0])}; add an axis with that robot_joint, "
            "or list it in robot.absent_joints"
        )
    return axes


def no_such_joint(name: str, joints: dict[str, Any], passive: dict[str, str]) -> str:
    if name in passive:
        return f"this joint {passive[name]}, so it is not an axis; remove it"
    return f"the robot has no such joint; {suggestion(name, joints)}"


def _flat(table: AxisTable, joint: Joint, at: Place) -> BoundAxis:
    name = table.name or table.robot_joint or ""
    if not can_name_an_axis(name):
        raise (at / "name").error(f"missing; the joint's own, {shown(name)}, cannot serve")
    table = replace(table, name=name)
    if joint.defined and joint.defaults:
        table = _with_definition(table, joint.defined, joint.defaults, at)
    if joint.urdf:
        table = _with_urdf(table, joint.urdf, joint.acceleration, at)
    return BoundAxis(
        table,
        urdf_joint=joint.urdf.name if joint.urdf else None,
        keeps_turns=not joint.defined or joint.defined.encoder_battery == "present",
    )


def _with_definition(
    table: AxisTable, joint: files.DefinedJoint, defaults: files.JointDefaults, at: Place
) -> AxisTable:
    gearing = {
        "wire_counts_per_rev": None,
        "wire_revs_per_axis_rev": None,
        "motor_encoder_counts_per_rev": joint.motor_encoder_counts_per_rev,
        "gear_ratio": joint.gear_ratio,
        "sign": joint.sign,
    }
    for key in gearing:
        if getattr(table, key) is not None:
            raise (at / key).error(f"{files.DEFINITION} sets the gearing and sign; remove this key")
    required = defaults.home_policy == "required"
    if required and table.require_home is False:
        raise (at / "require_home").refuse(False, f"{files.DEFINITION} requires Home")
    limits = table.limits
    if travel := joint.mechanical_travel:
        ends = {}
        for key in "min", "max":
            stated = getattr(limits, key)
            ends[key] = getattr(travel, key) if stated is None else stated
            if not travel.min <= ends[key] <= travel.max:
                problem = f"outside the mechanical travel, {travel.min} to {travel.max}"
                raise (at / "limits" / key).refuse(ends[key], problem)
        limits = replace(limits, **ends)
    return replace(
        table,
        **gearing,
        limits=limits,
        profile=table.profile or joint.drive_profile or defaults.drive_profile,
        require_home=required or bool(table.require_home),
    )


def _with_urdf(
    table: AxisTable, joint: UrdfJoint, acceleration: float | None, at: Place
) -> AxisTable:
    called = f"joint {shown(joint.name)}"
    if joint.type not in SINGLE_AXIS_TYPES:
        problem = f"a {joint.type} joint cannot be one axis; list it in robot.absent_joints"
        raise (at / "robot_joint").refuse(joint.name, problem)
    kind = "linear" if joint.type == "prismatic" else "rotary"
    if table.type not in (None, kind):
        raise (at / "type").refuse(table.type, f"{called} is {joint.type}; remove this key")

    def merged(stated: float | None, given: float | None, here: Place) -> float | None:
        if given is None:
            return stated
        if stated is not None:
            problem = f"{_FIXED}: the robot's files give {given} for {called}; remove this key"
            raise here.refuse(stated, problem)
        return given

    lower, upper = joint.travel or (None, None)
    limits = {}
    for key, given, lack in (
        ("min", lower, "travel"),
        ("max", upper, "travel"),
        ("max_velocity", joint.velocity, "velocity limit"),
        ("jog_acceleration", acceleration, None),
    ):
        here = at / "limits" / key
        limits[key] = merged(getattr(table.limits, key), given, here)
        if limits[key] is None and lack:
            raise here.error(f"missing; state it, as the URDF gives {called} no {lack}")
    acceleration = merged(table.max_acceleration, acceleration, at / "max_acceleration")
    return replace(
        table,
        type=kind,
        limits=replace(table.limits, **limits),
        max_acceleration=acceleration or limits["jog_acceleration"],
    )


def _calibration(pin: Pin | None, source: _Source, folder: Path, at: Place) -> bytes:
    """Planners compare its digest, so a machine without one serves the empty document."""
    header = {"schema": _CALIBRATION_SCHEMA, "model_id": source.model_id}
    if pin is None:
        return _json(header)
    path = files.locate(pin, folder, at)
    data = read_bytes(path, MAX_DOCUMENT_BYTES)
    files.check_pin(pin, f"sha256:{sha256(data)}", at)
    document = parse_document(data, ".json", Place(str(path)))
    for key, value in header.items():
        if document.get(key) != value:
            raise (Place(str(path)) / key).refuse(document.get(key), f"must be {shown(value)}")
    return data


def _json(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"
