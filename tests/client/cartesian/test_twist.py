import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest

from servocell.client.cartesian.kinematics import MIN_LEVERAGE
from servocell.client.cartesian.twist import Twist, resolve
from servocell.client.planning import plan_move
from tests.client.cartesian.arms import BENT, BUILT_IN, built_in_arm, off_line
from tests.client.paths.played import play
from tests.client.rig import fails
from tests.rig import powered

ARM = built_in_arm()
STILL = 0, 0, 0


@asynccontextmanager
async def arm_at(position):
    async with powered(BUILT_IN) as rig:
        await play(rig, plan_move(ARM.axes, rig.held, position, rig.all, 1))
        yield rig


async def jog(rig, twist, seconds):
    """At 50 Hz, and then to rest. The targets, and the share of each input."""
    since, shares = rig.cell.cycle, []
    await rig.begin_jog()
    for _ in range(round(seconds / 0.02)):
        velocity, share = resolve(ARM, rig.held, twist, 0.1, 0.02)
        shares.append(share)
        rig.jog_input(velocity)
        await asyncio.sleep(0.02)
    await rig.idle()
    assert not rig.faults
    return rig.targets(since)[::10], np.array(shares)


@pytest.mark.parametrize("frame", ["base", "tool"])
async def test_the_tool_goes_straight_at_the_velocity_that_was_asked(frame):
    async with arm_at(BENT) as rig:
        start, linear = ARM.pose(rig.held), np.array([-0.03, 0.08, -0.05])
        targets, shares = await jog(rig, Twist(linear, STILL, frame), 2)
        expected = start.moved(linear * 2.08, frame=frame).position  # The last input lasts longer.
        assert ARM.pose(rig.held).position == pytest.approx(expected, abs=2e-3)
        strayed, turned = off_line(ARM, targets, expected - start.position)
        assert strayed < 2e-4 and turned < 4e-4 and (shares == 1).all()


async def test_the_tool_turns_about_its_own_origin():
    async with arm_at(BENT) as rig:
        start = ARM.pose(rig.held)
        await jog(rig, Twist(STILL, [0.2, 0, 0], "tool"), 1)
        turned = start.moved(angular=[0.2 * 1.08, 0, 0], frame="tool")
        assert ARM.pose(rig.held).rotation == pytest.approx(turned.rotation, abs=3e-3)
        assert ARM.pose(rig.held).position == pytest.approx(start.position, abs=2e-4)


@pytest.mark.parametrize("speed", [0.2, 5.0])
async def test_the_arm_stops_short_of_a_straight_elbow_and_can_come_back(speed):
    async with arm_at(BENT) as rig:
        outward = np.array([speed, 0, 0])
        targets, shares = await jog(rig, Twist(outward, STILL, "base"), 5)
        assert shares[-1] < 0.01 and 0.03 < targets[:, 2].min() < 0.2
        assert off_line(ARM, targets, outward)[0] < 0.01 * speed
        assert (
            ARM.rates(ARM.jacobian(rig.held), np.append(outward, STILL)).leverage
            > MIN_LEVERAGE * 0.9
        )
        targets, shares = await jog(rig, Twist([-0.05, 0, 0], STILL, "base"), 2)
        assert shares[0] < 0.3 and shares[-1] == 1 and targets[-1, 2] > 0.5


async def test_a_wrist_that_is_nearly_straight_is_not_whirled_round():
    async with arm_at(np.array([0, 0.5, 1, 0.2, 0.1, 0, 0, 0, 0])) as rig:
        targets, shares = await jog(rig, Twist([0, 0, -0.05], STILL, "base"), 3)
        assert abs(np.diff(targets, axis=0)).max() / 0.01 < 0.5 and shares.min() < 0.5


async def test_the_tool_keeps_its_direction_as_an_axis_nears_its_limit():
    async with arm_at(BENT + 2.7 * np.eye(9)[0]) as rig:
        sideways = np.array([-0.03, -0.1, 0])
        targets, _ = await jog(rig, Twist(sideways, STILL, "base"), 2)
        assert rig.held[0] == pytest.approx(3, abs=1e-4)
        assert off_line(ARM, targets, sideways)[0] < 3e-4


def test_a_direction_that_a_singularity_has_taken_away_is_refused():
    with fails("singular", "Move its joints"):
        resolve(ARM, np.zeros(9), Twist([0, 0, -0.1], STILL, "base"), 0.1, 0.02)


def test_a_twist_that_dies_away_ends_as_a_standstill():
    for size in np.logspace(-323, -13, 200):
        velocity, share = resolve(ARM, BENT, Twist([size, 0, -size], STILL, "tool"), 0.1, 0.02)
        assert share == 1 and not velocity.any()
