import asyncio
import functools
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import servocell
from servocell.contract.codes import JogReason, MotionMode
from tests.client.rig import LEASE_MS, MACHINE, fails, interrupted
from tests.daemons import eventually, running_cell

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["local", "remote"])
def cell(daemons, request):
    access = daemons.access() if request.param == "remote" else {"address": daemons.socket}
    with servocell.connect(**access) as connected:
        yield connected


def reach(robot, stream, position, pose):
    eventually(lambda: stream.set(position) and np.allclose(robot.target, pose, atol=1e-5))


def test_it_follows_targets_and_axes_left_out_keep_theirs(cell, robot):
    robot.move_to([0, 0.05])
    with robot.stream(lifetime=2) as stream:
        assert cell.status().motion.mode == MotionMode.IDLE
        assert stream.set({"turn": 0.01}, {"turn": 0.001})
        assert stream.set([0.1])
        reach(robot, stream, {"lift": -0.02}, [0.1, -0.02])
        assert cell.status().motion.mode == MotionMode.JOG
    assert cell.status().core.armed and cell.status().motion.mode == MotionMode.IDLE
    with pytest.raises(ValueError, match="stream has ended"):
        stream.set([0.1])


def test_a_bad_target_is_refused_by_name_and_counted_and_the_stream_goes_on(cell, robot):
    refused = cell.jog_ingress().refused
    with robot.stream(lifetime=2) as stream:
        with fails("start_discontinuity", r"lift: .* 0\.5 rad.* within 0\.02 rad") as far:
            stream.set([0, 0.5])
        assert far.value.axes == ("lift",) and not robot.target.any()
        assert stream.set([0.01, 0])
        with fails("outside_limits", r"turn: .*0\.6"):
            stream.set([0.6, 0.1])
        eventually(lambda: cell.jog_ingress().refused == refused + 2)
        reach(robot, stream, {"lift": 0.01}, [0.01, 0.01])


def test_after_a_lapse_it_goes_on_only_from_where_it_stopped(cell, robot):
    with robot.stream(lifetime=2) as stream:
        assert stream.set([0, 0])
        eventually(lambda: (stream.set([0, 1], lifetime=0.2) and stream.confirm()) or lapsed(cell))
        eventually(lambda: lapsed(cell))
        held = robot.target
        with fails("start_discontinuity"):
            stream.set([0, 1])
        reach(robot, stream, {"turn": 0.01}, [0.01, held[1]])


def lapsed(cell):
    return cell.jog_status().state_reason == JogReason.EXPIRED


def test_a_halt_ends_it_for_good(robot):
    with robot.stream(lifetime=2) as stream:
        assert stream.set([0, 0])
        robot.halt()
        with interrupted("halt"):
            stream.set([0, 0])


def test_other_axes_may_be_named_only_to_stay(robot):
    robot.move_to([0.05, 0])
    with robot.stream("lift", lifetime=2) as stream:
        for arguments, message in (
            (([0.3, 0],), "turn is not one of this stream's axes"),
            (({"lift": 0}, {"turn": 1}), "turn has a velocity, but no position"),
            (([0.05, np.nan],), "not a finite number"),
        ):
            with pytest.raises(ValueError, match=message):
                stream.set(*arguments)
        reach(robot, stream, [0.05, 0.01], [0.05, 0.01])


def test_asyncio_streams_too(daemons):
    async def main():
        async with (
            servocell.aio.connect(**daemons.access()) as cell,
            cell.control("test", lease_ms=LEASE_MS) as robot,
        ):
            await robot.home()
            await robot.power_on()
            async with robot.stream(lifetime=2) as stream:
                assert await stream.set(await robot.target())
                while not np.allclose(await robot.target(), [0.03, 0.02], atol=1e-5):
                    await stream.set([0.03, 0.02])

    asyncio.run(asyncio.wait_for(main(), 60))


@pytest.fixture
def example(monkeypatch):
    """Runs one, with a lease and a lifetime that a loaded host cannot outlast."""
    patient = functools.partialmethod
    monkeypatch.setattr(
        servocell.Cell, "control", patient(servocell.Cell.control, lease_ms=LEASE_MS)
    )
    monkeypatch.setattr(servocell.Robot, "stream", patient(servocell.Robot.stream, lifetime=2))

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name))

    return run


def streamed(address, after=0):
    with servocell.connect(address) as cell:
        records = np.concatenate([batch.records for batch in cell.telemetry_until_now(after)])
        assert not cell.status().core.safety_fault_mask
        counts = records["ax"]["target"][records["jog_has_input"] != 0, 0]
        return np.ptp(counts) * cell.axes.resolution[0]


def test_the_sine_example(daemons, example):
    with servocell.connect(daemons.socket) as cell:
        since = cell.telemetry_cursor()
    example("sine.py", 2, daemons.socket)
    assert streamed(daemons.socket, since) > 0.05


def test_the_leader_and_follower_example(daemons, example, capsys):
    with running_cell(MACHINE) as follower:
        example("leader_follower.py", daemons.socket, follower.socket)
        assert streamed(follower.socket) > 0.05
    assert float(capsys.readouterr().out.split()[-3]) < 0.1
