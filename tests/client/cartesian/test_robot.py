"""The built-in cell, over TLS and in asyncio, which call the same code as a local script."""

import asyncio

import numpy as np
import pytest

import servocell
from tests.client.cartesian.arms import FOLDER
from tests.client.rig import LEASE_MS, fails
from tests.remote import remote_cell

PATIENT = '[control]\nlink_profile = "internet"\nmax_grant_lease_ns = 10_000_000_000\n'
PATIENT += "max_jog_input_age_ns = 2_000_000_000\n"


@pytest.fixture
def arm_cell(tmp_path):
    machine = tmp_path / "cell.toml"
    machine.write_text((FOLDER / "cell.toml").read_text() + PATIENT)
    (tmp_path / "cell.urdf").write_bytes((FOLDER / "cell.urdf").read_bytes())
    with remote_cell(machine) as running:
        yield running


def test_a_tool_is_moved_along_paths_lines_and_twists(arm_cell):
    async def drive(cell, robot):
        await robot.home()
        await robot.power_on()
        await robot.set_tool(offset=servocell.Pose([0, 0, 0.1]))
        assert (await robot.pose()).position == pytest.approx([0, 0, 1.6], abs=1e-3)
        with fails("singular"):
            await robot.move_linear([0, 0, 1.5])
        async with robot.jog(lifetime=2) as jog:
            with fails("singular"):
                await jog.set_twist([0, 0, -0.1])

        await robot.move_through([{"J3": 0.3}, {"J2": 0.2, "J3": 0.8, "J5": 0.7}])
        assert (await robot.target())[:5] == pytest.approx([0, 0.2, 0.8, 0, 0.7], abs=1e-5)
        goal = (await robot.pose()).moved([0, 0.02, -0.03], [0, 0, 0.1])
        move = await robot.move_linear(goal, velocity=0.1)
        assert (await robot.pose()).matrix == pytest.approx(goal.matrix, abs=1e-3)
        assert move.duration > np.hypot(0.02, 0.03) / 0.1

        async with robot.jog(lifetime=2) as jog:
            while not (await jog.set_twist([0, 0, -0.02], frame="tool") and await jog.confirm()):
                pass
            while (moved := (goal.inverse() @ await robot.pose()).position)[2] > -0.003:
                await jog.set_twist([0, 0, -0.02], frame="tool")
        assert moved[:2] == pytest.approx([0, 0], abs=2e-3)
        table = await cell.kinematics("table")
        assert table.pose(await cell.position()).position == pytest.approx([0.9, 0, 0.45], abs=1e-3)

    async def run():
        async with (
            servocell.aio.connect(**arm_cell.access()) as cell,
            cell.control("test", lease_ms=LEASE_MS) as robot,
        ):
            await asyncio.wait_for(drive(cell, robot), 120)

    asyncio.run(run())


def test_a_cell_without_a_urdf_has_no_pose(cell):
    with fails("no_kinematics", "robot.urdf"):
        cell.kinematics()
