"""A robot description: a folder of files under a manifest, pinned by one digest."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from servocell.config.compiled import Resource, Text, Value
from servocell.config.decoding import decode
from servocell.config.documents import Document, parse_document, read_bytes
from servocell.config.errors import Place, claim
from servocell.config.resources import MAX_RESOURCE_BYTES, MAX_RESOURCES, Resources
from servocell.config.schema import (
    GearRatio,
    Name,
    Natural,
    Pin,
    Position,
    Positive,
    Sign,
)
from servocell.contract.codes import MAX_AXES

MANIFEST = "robot_description_manifest.json"
DEFINITION = "rtcore_definition.json"
PLANNING = "config.json"
URDF = "robot.urdf"
CALIBRATION = "machine_planning_calibration.json"
MANIFEST_SCHEMA: Literal["rosie.robot-manifest.v1"] = "rosie.robot-manifest.v1"


class Manifest(Value):
    schema: Literal["rosie.robot-manifest.v1"]
    model_id: Text
    files: Annotated[tuple[Text, ...], Meta(min_length=1, max_length=MAX_RESOURCES - 2)]


class Travel(Value):
    min: Position
    max: Position


class DefinedJoint(Value):
    name: Name
    urdf_joint: Text | None
    kind: Literal["arm", "positioner", "external"]
    gear_ratio: GearRatio
    motor_encoder_counts_per_rev: Natural
    sign: Sign
    cartesian_participates: bool
    drive_profile: Name | None = None
    encoder_battery: Literal["present", "absent"] = "present"
    mechanical_travel: Travel | None = None


class JointDefaults(Value):
    drive_profile: Name
    home_policy: Literal["required", "optional"]
    coordinate_evidence_mode: Literal["multi_turn"]


class HomeCalibration(Value):
    identity: Literal["home_calibration"]


class Definition(Value):
    schema: Literal["rosie.robot-definition.v1"]
    robot_id: Name
    name: Text
    revision: int
    calibration: HomeCalibration
    defaults: JointDefaults
    joints: Annotated[tuple[DefinedJoint, ...], Meta(min_length=1, max_length=MAX_AXES)]


class PlannedJoint(Value):
    acceleration_rad_s2: Positive


class Description(NamedTuple):
    folder: Path
    resources: Resources

    def file(self, path: str) -> tuple[bytes, Place]:
        if path not in self.resources.by_path:
            raise (Place(str(self.folder / MANIFEST)) / "files").error(f'must list "{path}"')
        data = self.resources.content[self.resources.by_path[path].sha256]
        return data, Place(str(self.folder / path))

    def document(self, path: str) -> tuple[Document, Place]:
        data, at = self.file(path)
        return parse_document(data, ".json", at), at

    def acceleration(self, urdf_joint: str) -> float:
        """Planners own the rest of this file, so only the one value is judged."""
        table, at = self.document(PLANNING)
        for key in "planning", "joints", urdf_joint:
            inner: Any = table.get(key)
            table, at = inner if isinstance(inner, dict) else {}, at / key
        wanted = {key: table[key] for key in PlannedJoint.__struct_fields__ if key in table}
        return decode(wanted, PlannedJoint, at).acceleration_rad_s2


def description_sha256(resources: Iterable[Resource]) -> str:
    entries = sorted((resource.path.encode(), resource.sha256) for resource in resources)
    digest = hashlib.sha256(b"rosie.robot-description.identity.v1\0" + len(entries).to_bytes(8))
    for path, content in entries:
        digest.update(len(path).to_bytes(8) + path + bytes.fromhex(content))
    return f"sha256:{digest.hexdigest()}"


def locate(pin: Pin, folder: Path, at: Place) -> Path:
    """From the machine file's folder or one above it: the pin tells whether it is the right one."""
    for above in folder, *folder.resolve().parents:
        if os.path.exists(above / pin.path):  # noqa: PTH110 (Path.exists raises on a long name)
            return above / pin.path
    raise (at / "path").refuse(pin.path, "not found from the machine file's folder or above it")


def check_pin(pin: Pin, actual: str, at: Place) -> None:
    if pin.sha256.removeprefix("sha256:") != actual.removeprefix("sha256:"):
        problem = f"the files now give {actual}; if they were meant to change, pin that"
        raise (at / "sha256").refuse(pin.sha256, problem)


def load_description(pin: Pin, machine_folder: Path, at: Place) -> tuple[Description, Definition]:
    folder = locate(pin, machine_folder, at)
    description = Description(folder, Resources())
    description.resources.add(MANIFEST, read_bytes(folder / MANIFEST, MAX_RESOURCE_BYTES), at)
    document, manifest_at = description.document(MANIFEST)
    manifest = decode(document, Manifest, manifest_at)
    listed: dict[object, Place] = {}
    for index, path in enumerate(manifest.files):
        here = manifest_at / "files" / index
        claim(listed, path, here)
        description.resources.add(path, _read_inside(folder, path, here), here)
    check_pin(pin, description_sha256(description.resources.listed()), at)

    document, definition_at = description.document(DEFINITION)
    definition = decode(document, Definition, definition_at)
    for name, here in (
        (manifest.model_id, manifest_at / "model_id"),
        (definition.robot_id, definition_at / "robot_id"),
    ):
        if name != folder.resolve().name:
            raise here.refuse(name, f"must be the name of its folder, {folder.resolve().name}")
    return description, definition


def _read_inside(folder: Path, path: str, at: Place) -> bytes:
    plain = PurePosixPath(path)
    downward = not plain.is_absolute() and ".." not in plain.parts
    if not (downward and str(plain) == path != CALIBRATION and path.isprintable()):
        raise at.refuse(path, "must be a plain path to a file of the description")
    if not Path(os.path.realpath(folder / path)).is_relative_to(folder.resolve()):
        raise at.refuse(path, "leads out of the description's folder")
    return read_bytes(folder / path, MAX_RESOURCE_BYTES)
