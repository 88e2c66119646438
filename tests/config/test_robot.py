import hashlib
import json
import struct

import pytest

from servocell.config.compiler import compile_document
from tests.config.machines import LIMIT, joint, refusal, urdf

SPIN = joint("a", "continuous", '<limit lower="-1" upper="1" velocity="0.6"/>')


@pytest.fixture
def compile_urdf(tmp_path):
    def compile_(text, *axes, **top):
        folder = tmp_path / "pkg/urdf"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "bot.urdf").write_text(text)
        document = {"backend": "simulation", "robot": {"urdf": "bot.urdf"}, **top}
        return compile_document(document | ({"axes": list(axes)} if axes else {}), folder)

    return compile_


def test_only_joints_that_move_by_themselves_are_axes(compile_urdf):
    text = urdf(
        joint("a"),
        joint("copy", "continuous", '<mimic joint="a"/>'),
        joint("mount", "fixed", ""),
        '<transmission><joint name="a"/></transmission><gazebo><sensor:camera/></gazebo>',
        joint("grip-1", "prismatic", '<limit lower="-0.01" upper="0.019" velocity="4.8"/>'),
    )
    turn, grip = compile_urdf(text).machine.axes
    assert (turn.name, turn.min_position, turn.max_position, turn.max_velocity) == ("a", -1, 1, 2)
    assert (grip.name, grip.unit, grip.max_velocity) == ("grip-1", "m", 4.8)
    assert grip.counts_per_unit > 1e6


def test_a_continuous_joint_keeps_its_velocity_and_takes_its_travel_from_the_file(compile_urdf):
    axis = {"robot_joint": "a", "limits": {"min": -7, "max": 7}}
    (compiled,) = compile_urdf(urdf(SPIN), axis).machine.axes
    assert (compiled.max_position, compiled.max_velocity) == (7, 0.6)


@pytest.mark.parametrize("limits", [{"min": -0.5}, {"max": 1}, {"max_velocity": 1}])
def test_the_urdfs_limits_cannot_be_restated(compile_urdf, limits):
    message = refusal(compile_urdf, urdf(joint("a")), {"robot_joint": "a", "limits": limits})
    assert "robot_urdf_limits_required" in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (urdf(SPIN), 'joint "a" no travel'),
        (urdf(joint("a", inside=LIMIT.replace('"2"', '"0"'))), 'joint "a" no velocity limit'),
        (urdf(joint("a", inside='<limit upper="1"/>')), 'joint "a" no velocity limit'),
        (urdf(joint("a", inside=LIMIT.replace("-1", "3"))), "must be below upper"),
        (urdf(joint("a", inside=LIMIT.replace("-1", "-1,5"))), "must be a number"),
        (urdf(joint("a", inside=LIMIT.replace("-1", "${-pi}"))), "xacro"),
        (urdf('<xacro:include filename="arm.xacro"/>'), "xacro"),
        (urdf(joint("a"), joint("a")), "a name of its own"),
        (urdf(joint("a", "floating", "")), "absent_joints"),
        (urdf(*(joint(f"j{n}") for n in range(17))), "at most 16"),
        ('<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><robot>&b;</robot>', "XML entity"),
        ("<sdf/>", "not a URDF"),
        ("<robot>", "not valid XML"),
    ],
    ids=lambda value: "" if "<" in value else value,
)
def test_a_urdf_that_cannot_be_driven_is_explained(compile_urdf, text, expected):
    assert expected in refusal(compile_urdf, text)


def test_every_joint_is_accounted_for(compile_urdf):
    text = urdf(joint("a"), joint("b"), joint("c", inside='<mimic joint="a"/>'))
    assert 'none drives the joint "b"' in refusal(compile_urdf, text, {"robot_joint": "a"})
    assert 'mimics "a"' in refusal(compile_urdf, text, {"robot_joint": "c"})


def test_only_mesh_files_near_the_urdf_are_served(compile_urdf, tmp_path):
    meshes = tmp_path / "pkg/meshes"
    meshes.mkdir(parents=True)
    for name in "a.stl", "b.DAE", "c.stl", "notes.txt":
        (meshes / name).write_text(name)
    (meshes / "link.stl").symlink_to("notes.txt")
    served = ["package://pkg/meshes/a.stl", "../meshes/b.DAE"]
    others = ["../meshes/notes.txt", "../meshes/link.stl", str(meshes / "c.stl"), "gone.stl"]
    links = (
        f'<link><visual><geometry><mesh filename="{name}"/></geometry></visual></link>'
        for name in served + others
    )
    machine, warnings, content = compile_urdf(urdf(joint("a"), *links))
    paths = ["pkg/meshes/a.stl", "meshes/b.DAE"]
    assert machine.robot.meshes == dict(zip(served, paths, strict=True))
    assert {data for data in content.values() if len(data) < 20} == {b"a.stl", b"b.DAE"}
    assert "4 of 6 meshes" in warnings[0]


def test_more_meshes_than_can_be_served_do_not_stop_the_cell(compile_urdf, tmp_path):
    (tmp_path / "pkg").mkdir()
    for n in range(1030):
        (tmp_path / f"pkg/{n}.stl").touch()
    meshes = "".join(f'<mesh filename="../{n}.stl"/>' for n in range(1030))
    link = f"<link><visual><geometry>{meshes}</geometry></visual></link>"
    machine, warnings, _ = compile_urdf(urdf(joint("a"), link))
    assert len(machine.robot.resources) == 1024
    assert "9 of 1030 meshes" in warnings[0]


@pytest.fixture
def described(tmp_path):
    def defined(name, **more):
        gearing = {"gear_ratio": {"numerator": 50}, "motor_encoder_counts_per_rev": 4096}
        return {"name": name, "kind": "arm", "sign": -1, "cartesian_participates": False} | (
            gearing | more
        )

    def compile_(*axes, listed=(), tampered=False):
        definition = {
            "schema": "rosie.robot-definition.v1",
            "robot_id": "bot",
            "name": "Bot",
            "revision": 1,
            "calibration": {"identity": "home_calibration", "note": "none"},
            "defaults": {
                "drive_profile": "cia402_sim_home",
                "home_policy": "required",
                "coordinate_evidence_mode": "multi_turn",
            },
            "joints": [
                defined("J1", urdf_joint="a"),
                defined("J2", urdf_joint=None, mechanical_travel={"min": -3, "max": 3}),
            ],
        }
        files = {
            "robot.urdf": urdf(joint("a")),
            "config.json": json.dumps({"planning": {"joints": {"a": {"acceleration_rad_s2": 7}}}}),
            "rtcore_definition.json": json.dumps(definition),
        }
        files["robot_description_manifest.json"] = json.dumps(
            {"schema": "rosie.robot-manifest.v1", "model_id": "bot", "files": [*files, *listed]}
        )
        (tmp_path / "bot").mkdir(exist_ok=True)
        identity = b"rosie.robot-description.identity.v1\0" + struct.pack(">Q", len(files))
        for name, text in sorted(files.items()):
            (tmp_path / "bot" / name).write_text(text + " " * tampered)
            identity += struct.pack(">Q", len(name)) + name.encode()
            identity += hashlib.sha256(text.encode()).digest()
        pin = {"path": "bot", "sha256": f"sha256:{hashlib.sha256(identity).hexdigest()}"}
        tables = [{"robot_joint": f"J{n + 1}"} | axis for n, axis in enumerate(axes)]
        document = {"backend": "simulation", "robot": {"robot_description": pin}, "axes": tables}
        return compile_document(document, tmp_path).machine

    return compile_


def test_a_description_supplies_gearing_limits_and_resources(described):
    machine = described({}, {"limits": {"max": 2}})
    arm, extra = machine.axes
    assert (arm.name, arm.sign, arm.max_acceleration, arm.jog_acceleration) == ("J1", -1, 7, 7)
    assert arm.counts_per_unit == pytest.approx(32594.93)
    assert (extra.min_position, extra.max_position, extra.require_home) == (-3, 2, True)
    assert len(machine.robot.resources) == 5


def test_a_description_cannot_be_overridden_or_changed(described):
    assert "robot_urdf_limits_required" in refusal(described, {"max_acceleration": 1}, {})
    assert "sets the gearing and sign" in refusal(described, {"sign": 1}, {})
    assert "requires Home" in refusal(described, {"require_home": False}, {})
    assert "outside the mechanical travel" in refusal(described, {}, {"limits": {"max": 4}})
    assert "the files now give sha256:" in refusal(described, {}, {}, tampered=True)
    assert "plain path" in refusal(described, {}, {}, listed=["../other.json"])
