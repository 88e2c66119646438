import pytest

import servocell
from tests.client.rig import LEASE_MS, fails, interrupted, slow_move


def test_a_paused_move_rests_and_then_goes_on_at_the_speed_that_was_set(cell, robot):
    move = slow_move(robot)
    robot.pause()
    held, progress = robot.target, move.progress
    robot.set_speed(0.5)
    assert (robot.paused, robot.speed, move.done) == (True, 0.5, False)
    assert (robot.target == held).all() and move.progress == progress
    robot.resume()
    with fails("still_moving", kind=servocell.TimedOut):
        move.wait(0.05)
    assert not robot.paused and cell.diagnostics().playback.rate > 0
    robot.pause(wait=False)
    robot.halt()
    with interrupted("halt"):
        move.wait()
    assert not robot.paused


def test_a_pause_between_moves_holds_the_next_one_also_from_afar(daemons):
    with (
        servocell.connect(**daemons.access()) as cell,
        cell.control("test", lease_ms=LEASE_MS) as robot,
    ):
        robot.home()
        robot.power_on()
        start = robot.target
        robot.pause()
        with fails("paused", "robot.target"):
            robot.follow([0, 1], [start + 2 * robot.axes.resolution] * 2, wait=False)
        with robot.stream() as stream, fails("paused", "resume"):
            while not stream.set(start):
                pass
        move = robot.move_to(start + 0.01, wait=False)
        robot.pause()
        assert (robot.target == start).all() and not move.done
        robot.resume()
        move.wait()


def test_an_override_outlasts_power_off_and_a_fault_reset(robot):
    robot.set_speed(0.2)
    robot.power_off()
    robot.reset_fault()
    assert robot.speed == 0.2
    for speed in -1, 50, float("nan"):
        with pytest.raises(ValueError, match="0 to 1"):
            robot.set_speed(speed)


def test_a_path_runs_at_a_tenth_of_the_limits_on_a_live_cell(daemons, seems_live):
    with (
        servocell.connect(daemons.socket) as cell,
        cell.control("test", lease_ms=LEASE_MS) as robot,
    ):
        robot.home()
        robot.power_on()
        durations = []
        for speed in None, 0.1, 1:
            robot.pause()
            path = [{"lift": 0.4}, {"turn": 0.3}, {"lift": -0.4}]
            durations.append(robot.move_through(path, speed, wait=False).duration)
            robot.halt()
        assert durations[0] == durations[1] > 3 * durations[2]
