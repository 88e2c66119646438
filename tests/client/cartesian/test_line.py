import numpy as np
import pytest

from servocell import Refused
from servocell.client.cartesian.line import Line
from servocell.client.paths.timing import time_path
from tests.client.cartesian.arms import BENT, BUILT_IN, arm, built_in_arm, joint, off_line, urdf
from tests.client.paths.played import peaks, plan_of
from tests.client.rig import fails
from tests.rig import powered

ARM = built_in_arm()


def planned(kinematics, start, goal, max_pace=np.inf):
    path = Line(kinematics, np.array(start, float), goal).path()
    return time_path(kinematics.axes, path, kinematics.mask, 1, max_pace)


async def test_any_line_is_refused_or_is_straight_and_admitted_by_the_core():
    random, axes, reasons = np.random.default_rng(0), ARM.axes, []
    async with powered(BUILT_IN) as rig:
        for _ in range(60):
            start = random.uniform(axes.min_position, axes.max_position) * 0.9
            shift, turn = random.normal(0, 10 ** random.uniform(-2, -0.3), (2, 3))
            goal = ARM.pose(start).moved(shift, turn)
            try:
                trajectory = planned(ARM, start, goal)
            except Refused as refusal:
                reasons.append(refusal.reason)
                continue
            assert not (await rig.prepare(plan_of(trajectory), ARM.mask, check_only=True))[1]
            assert ARM.pose(trajectory.positions[-1]).matrix == pytest.approx(goal.matrix, abs=1e-9)
            assert off_line(ARM, trajectory.positions, shift)[0] < 3e-5
            assert (peaks(trajectory)[1] <= axes.max_acceleration).all()
            assert (trajectory.positions[:, 6:] == start[6:]).all()
    assert {"unreachable", "outside_limits"} <= set(reasons) and len(reasons) < 25


def test_the_tool_keeps_to_the_velocity_that_was_asked():
    trajectory = planned(ARM, BENT, ARM.pose(BENT).moved([0, 0.2, 0]), max_pace=0.05 / 0.2)
    speeds = [
        np.linalg.norm(ARM.jacobian(position)[:3] @ velocity)
        for position, velocity in zip(trajectory.positions, trajectory.velocities, strict=True)
    ]
    assert (np.median(speeds), max(speeds)) == pytest.approx((0.05, 0.05), rel=1e-3)


def test_a_line_is_refused_with_the_place_and_the_cause():
    with fails("unreachable", r"\d+% of the way along the line, at x 0\.9"):
        planned(ARM, BENT, ARM.pose(BENT).moved([1, 0, 0]))
    with fails("outside_limits", "J6 would be outside") as failure:
        near_limit = BENT + 6.5 * np.eye(9)[5]
        planned(ARM, near_limit, ARM.pose(near_limit).moved(angular=[0, 0, 1], frame="tool"))
    assert failure.value.axes == ("J6",)
    with fails("singular", "Where the line starts"):
        planned(ARM, np.zeros(9), ARM.pose(np.zeros(9)).moved([0, 0, -0.1]))


def test_the_tool_turns_as_asked_up_to_half_a_turn_which_has_no_direction():
    def turned(angle):
        return planned(ARM, BENT, ARM.pose(BENT).moved(angular=[0, 0, angle], frame="tool"))

    for sign in -1, 1:
        assert turned(sign * 3.1).positions[-1, 5] == pytest.approx(BENT[5] + sign * 3.1)
        with pytest.raises(ValueError, match="either way"):
            turned(sign * np.pi)


def test_a_straight_wrist_allows_lines_in_the_plane_of_the_arm_only():
    start = [0, 0.5, 1, 0, 0, 0, 0, 0, 0]
    trajectory = planned(ARM, start, ARM.pose(start).moved([-0.1, 0, -0.1]))
    assert not trajectory.positions[:, [0, 3, 5]].any()
    with fails("singular"):
        planned(ARM, start, ARM.pose(start).moved([0, 0.1, 0]))


def test_an_arm_of_few_axes_follows_a_line_if_its_tool_may_turn():
    joints = joint("base", "a", axis="0 0 1"), joint("a", "b"), joint("b", "c")
    text, start = urdf(*joints, joint("c", "tip", "fixed")), [0, 0.3, 1.2]
    rigid, free = arm(text, "abc"), arm(text, "abc", position_only=True)
    goal = rigid.pose(start).moved([0, 0.1, 0])
    with fails("unreachable", "3 axes.*position only"):
        planned(rigid, start, goal)
    assert off_line(free, planned(free, start, goal).positions, [0, 1, 0])[0] < 1e-5


def test_an_arm_of_seven_axes_follows_a_line():
    links = ["base", *"abcdefg"]
    joints = [
        joint(links[i], links[i + 1], xyz="0 0 0.2", axis="0 1 0" if i % 2 else "0 0 1")
        for i in range(7)
    ]
    seven, start = arm(urdf(*joints), "abcdefg"), [0, 0.4, 0.1, 1.4, 0, 1, 0]
    trajectory = planned(seven, start, seven.pose(start).moved([0, 0.3, 0]))
    assert max(off_line(seven, trajectory.positions, [0, 1, 0])) < 3e-5
    assert trajectory.time_ns[-1] < 1.2e9
