import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from servocell import Pose
from tests.client.cartesian.arms import BENT, arm, built_in_arm, joint, urdf
from tests.client.cartesian.oracle import difference_from_kinpy
from tests.client.rig import fails


@pytest.mark.parametrize("seed", range(20))
def test_forward_kinematics_agrees_with_an_independent_library(seed):
    assert difference_from_kinpy(seed) < 1e-12


def test_the_jacobian_is_the_rate_of_the_pose_of_an_offset_tool():
    kinematics = built_in_arm(offset=Pose.from_rpy([0.02, 0, 0.1], [0.3, 0, 1]))
    here = kinematics.pose(BENT)
    for axis, column in enumerate(kinematics.jacobian(BENT).T):
        there = kinematics.pose(BENT + 1e-7 * np.eye(9)[axis])
        turn = Rotation.from_matrix(there.rotation @ here.rotation.T).as_rotvec()
        assert np.append(there.position - here.position, turn) / 1e-7 == pytest.approx(
            column, abs=1e-6
        )
    with pytest.raises(ValueError, match="lacks J6"):
        kinematics.pose(BENT[:5])


def test_a_mimic_joint_follows_its_leader_as_in_a_parallelogram():
    mimic = '<mimic joint="lift" multiplier="-1" offset="0.5"/>'
    text = urdf(joint("base", "lift"), joint("lift", "level", axis="0 2 0", more=mimic))
    pose = arm(text, ["lift"]).pose([1.0])
    assert pose.rpy == pytest.approx([0, 0.5, 0])
    assert pose.position == pytest.approx([0.3 * np.sin(1), 0, 0.3 + 0.3 * np.cos(1)])


def test_a_urdf_is_read_as_the_cell_reads_it():
    text = (
        b'\xef\xbb\xbf<robot name="a"><gazebo><sensor:camera/></gazebo>\r\n'
        b'<transmission><joint name="j"/></transmission>'
        b'<joint name="j" type="revolute"><parent link="base"/><child link="hand"/></joint></robot>'
    )
    assert arm(text, ["j"]).pose([0.5]).rpy == pytest.approx([0.5, 0, 0])


WRIST = joint("base", "a"), joint("a", "b"), joint("b", "wrist")
FINGERS = joint("wrist", "left"), joint("wrist", "right")


@pytest.mark.parametrize(
    ("more", "tool"),
    [
        ([joint("base", "table")], "wrist"),
        ([joint("wrist", "plate", "fixed")], "plate"),
        ([joint("wrist", "plate", "fixed"), joint("wrist", "hull", "fixed", "0 0 0")], "plate"),
        (FINGERS, "wrist"),
        ([*FINGERS, joint("wrist", "end_effector_link", "fixed")], "end_effector_link"),
        ([joint("wrist", "jaw"), joint("wrist", "hand_TCP", "fixed")], "hand_TCP"),
        ([joint("wrist", name, "fixed") for name in ("ee_link", "tool0", "camera")], "tool0"),
        ([joint("base", "tcp", "fixed")], "wrist"),
    ],
)
def test_the_default_tool_is_the_end_of_the_arm(more, tool):
    assert arm(urdf(*WRIST, *more), ["a", "b", "wrist"]).tool == tool


@pytest.mark.parametrize(
    ("joints", "message"),
    [
        ([joint("base", "a"), joint("base", "b")], "no one tool.* a, b"),
        ([joint("base", "a"), joint("a", "loose")], "'loose' lies before the tool"),
        ([joint("base", "a", xyz="0,5 0 0")], "'0,5 0 0' for its origin's xyz"),
        ([joint("base", "a", axis="0 0 0")], "axis of no length"),
        ([joint("b", "a"), joint("a", "b")], "loop"),
    ],
)
def test_a_urdf_that_gives_no_pose_is_refused_with_the_cause(joints, message):
    with fails("no_kinematics", message):
        arm(urdf(*joints), ["a", "b"])


def test_an_unknown_link_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"'hand'\. Try a, b, wrist"):
        arm(urdf(*WRIST), ["a", "b", "wrist"], "hand")


def test_without_the_extra_the_refusal_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pinocchio", None)
    with fails("no_kinematics", "kinematics extra"):
        built_in_arm()


def test_poses_use_the_conventions_of_urdf_and_scipy():
    turn = Rotation.from_euler("xyz", [0.3, -0.7, 2.0])
    pose = Pose.from_rpy([1, 2, 3], [0.3, -0.7, 2.0])
    assert pose.rotation == pytest.approx(turn.as_matrix())
    assert Rotation.from_quat(pose.quaternion).approx_equal(turn)
    assert Pose.from_quaternion([1, 2, 3], turn.as_quat()).matrix == pytest.approx(pose.matrix)
    assert repr(pose) == "Pose.from_rpy([1.0, 2.0, 3.0], [0.3, -0.7, 2.0])"
    assert (pose @ pose.inverse()).matrix == pytest.approx(np.eye(4))
    own = pose @ Pose.from_rpy([0, 0, 0.1], [0, 0, 0.5])
    assert pose.moved([0, 0, 0.1], [0, 0, 0.5], "tool").matrix == pytest.approx(own.matrix)
    lifted = Pose.from_rpy([1, 2, 3.1], [0.3, -0.7, 2.5])
    assert pose.moved([0, 0, 0.1], [0, 0, 0.5]).matrix == pytest.approx(lifted.matrix)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pose([1, 2]), "3 numbers"),
        (lambda: Pose([1e300, 0, 0]), "the most is"),
        (lambda: Pose([0, 0, 0], [0, 0, 1]), "3 × 3"),
        (lambda: Pose([0, 0, 0], np.diag([1, 1, -1])), "mirrors"),
        (lambda: Pose.from_quaternion([0, 0, 0], [0, 0, 0, 0]), "length 1"),
        (lambda: Pose.from_matrix(Pose([1, 0, 0]).matrix.T), "last row"),
        (lambda: Pose().moved(frame="world"), "'base' or 'tool'"),
    ],
)
def test_what_is_no_pose_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
