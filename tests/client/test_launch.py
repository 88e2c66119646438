"""Moves, trajectories and programs against a running cell."""

import threading

import numpy as np
import pytest

import servocell
from servocell.client.planning import plan_move
from tests.client.rig import before, fails, interrupted, press_ctrl_c, slow_move
from tests.daemons import eventually


def smooth_step(count, distance):
    u = np.linspace(0, 1, count)
    return distance * u * u * (3 - 2 * u), distance * 6 * u * (1 - u)


def arrived(robot, position):
    return robot.position == pytest.approx(position, abs=2 * robot.axes.tolerance.max())


def test_axes_that_are_left_out_hold(robot):
    robot.move_to({"lift": 0.02})
    move = robot.move_to(np.array([-0.03]))
    assert arrived(robot, [-0.03, 0.02])
    assert (move.done, move.progress) == (True, 1)


def test_a_limit_and_the_present_pose_are_valid_targets(robot):
    for _ in range(2):
        robot.move_to([0.5])
    robot.move_to(robot.target)
    assert arrived(robot, [0.5, 0])


def test_a_target_past_a_limit_costs_no_power(cell, robot):
    with fails("outside_limits", "turn"):
        robot.move_to([np.nextafter(0.5, 1)])
    assert cell.status().core.armed


def test_the_core_admits_every_plan(cell, robot):
    axes, random = robot.axes, np.random.default_rng(7)
    low, high = axes.min_position, axes.max_position

    def pose():
        gap = 10.0 ** random.uniform(-17, -0.5, 2)
        choices = [low, high, low + gap, high - gap, random.uniform(low, high)]
        return np.choose(random.integers(5, size=2), choices)

    for case in range(250):
        start = pose() * (1.05 if case % 5 == 0 else 1)  # then also from outside the travel
        target = pose() if case % 3 else np.clip(start + pose() * 1e-4, low, high)
        plan = plan_move(axes, start, target, 3, random.choice([1, 0.37, 1e-3]))
        prepared = cell.api.prepare_trajectory(robot.fence, 3, plan)
        assert prepared.data.state == "prepared"
        cell.api.discard_trajectory(robot.fence, prepared.handle)


def test_a_live_cell_moves_at_a_tenth_unless_told(seems_live, robot):
    planned = plan_move(robot.axes, robot.target, np.array([0.5, 0]), 1, 0.1)
    assert robot.move_to([0.5], wait=False).duration == planned.time_ns[-1] / 1e9


def test_a_move_shows_progress_and_outlives_a_wait_that_runs_out(robot):
    move = slow_move(robot)
    with fails("still_moving", kind=servocell.TimedOut):
        move.wait(0.01)
    assert 0 < move.progress < 1 and not move.done
    with fails("mode_conflict"):
        robot.move_to([0])


def test_a_halted_move_says_so_even_after_a_later_stop(robot):
    move = slow_move(robot)
    robot.halt()
    robot.move_to([0, 0])
    robot.stop()
    with interrupted("halt"):
        move.wait()


def test_a_move_that_arrived_is_not_blamed_for_a_later_fault(cell, robot):
    move = robot.move_to([0.01], wait=False)
    eventually(lambda: cell.status().motion.done)
    cell.inject.drive_alarm("turn")
    eventually(lambda: cell.status().core.safety_fault_mask)
    cell.inject.drive_alarm("turn", active=False)
    move.wait()
    assert move.progress == 1


@pytest.mark.parametrize("action", ["halt", "stop"])
def test_another_thread_can_end_a_move_that_is_waited_for(robot, action):
    move = slow_move(robot)
    thread = threading.Thread(target=getattr(robot, action))
    thread.start()
    with interrupted(action):
        move.wait()
    thread.join()


@pytest.mark.parametrize("action", ["halt", "stop"])
@pytest.mark.parametrize("step", ["prepare_trajectory", "start_trajectory"])
def test_a_move_that_is_still_being_set_up_is_cancelled_too(cell, robot, monkeypatch, action, step):
    before(monkeypatch, cell.api, step, getattr(robot, action))
    with interrupted(action):
        robot.move_to([0.5], speed=0.01)


def test_ctrl_c_in_a_wait_halts_even_if_it_is_caught(cell, robot, monkeypatch):
    move = slow_move(robot)
    before(monkeypatch, cell.api, "glance", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        move.wait()
    with interrupted("halt"):
        move.wait()


def test_a_start_whose_reply_is_lost_is_stopped_and_not_repeated(cell, robot, monkeypatch):
    start, starts = cell.api.start_trajectory, cell.status().execution.generation

    def lose_the_reply(*arguments):
        start(*arguments)
        raise servocell.TransportError("Lost.", uncertain=True)

    monkeypatch.setattr(cell.api, "start_trajectory", lose_the_reply)
    with pytest.raises(servocell.TransportError):
        robot.move_to([0.5], speed=0.01)
    status = cell.status()
    assert not status.core.armed and status.execution.generation == starts + 1


def test_refused_starts_explain_themselves_and_use_up_no_plan_slots(robot):
    robot.power_off()
    for _ in range(5):
        with fails("not_ready", "not armed"):
            robot.move_to([0.01])
    robot.power_on()
    robot.move_to([0.01])


def test_a_trajectory_may_start_from_the_measured_position(robot):
    start = robot.target[0] + robot.axes.tolerance[0] / 2
    path, rates = smooth_step(1001, 0.01)
    robot.follow(np.linspace(3, 3.2, 1001), {"turn": start + path}, {"turn": rates / 0.2})
    assert arrived(robot, [start + 0.01, 0])


def test_a_trajectory_that_starts_elsewhere_is_refused_without_a_fault(cell, robot):
    with fails("start_discontinuity", "lift.*Move to the first point"):
        robot.follow([0, 1], [[0, 0.1], [0, 0.2]])
    assert cell.status().core.armed


def test_a_curve_that_the_core_refuses_is_explained(cell, robot):
    with fails("native_rejected", r"turn: velocity .* exceeds 2"):
        robot.follow([0, 0.1], [[0], [0.4]], [[0], [0]])
    assert cell.status().core.armed


def test_a_program_runs_from_a_file_with_its_markers(cell, robot, tmp_path):
    path, _ = smooth_step(31, 0.02)
    marker = servocell.Marker(0, 30, "valve", True)
    (tmp_path / "p.rdt").write_bytes(
        servocell.write_program(np.outer(path, [1, -1]), markers=[marker])
    )
    after = cell.telemetry_cursor()
    assert robot.run(tmp_path / "p.rdt").duration == pytest.approx(0.3)
    assert arrived(robot, [0.02, -0.02])
    eventually(lambda: cell.telemetry(after).records["io_output_word"].max() == 2)
    with fails("start_discontinuity"):
        robot.run(tmp_path / "p.rdt")


def test_a_damaged_program_is_refused_with_its_reason(robot):
    with fails("blob_length_mismatch"):
        robot.run(servocell.write_program(np.zeros((3, 2)))[:-1])
