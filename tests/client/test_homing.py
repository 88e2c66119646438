from concurrent.futures import ThreadPoolExecutor

import pytest

import servocell
from tests.client.rig import LEASE_MS, MACHINE, fails, interrupted
from tests.daemons import eventually, running_cell


def test_a_valid_home_is_kept_even_with_power_on(cell, robot):
    robot.move_to([0.05])
    epoch = cell.status().core.home_epoch
    assert robot.home(rezero=True) == {"turn": "kept", "lift": "kept"}
    assert cell.status().core.home_epoch == epoch


def test_native_home_must_be_asked_for_and_never_cuts_power(cell, robot):
    robot.move_to([0.05])
    with fails("mode_conflict", "power_off"):
        robot.native_home("turn")
    assert cell.status().core.armed
    robot.power_off()
    robot.native_home("turn")
    assert robot.position[0] == pytest.approx(0, abs=1e-3)


def test_halt_does_not_wait_behind_a_home_but_stops_it(cell, robot):
    robot.power_off()
    with ThreadPoolExecutor() as pool:
        homing = pool.submit(robot.native_home, None)
        eventually(lambda: homing.done() or cell.status().core.commissioning_phase)
        robot.halt()
        with interrupted("stop"):
            homing.result()
    assert not cell.status().axes[1].home_valid


def test_a_home_that_failed_can_be_tried_again_at_once(cell, robot):
    robot.power_off()
    cell.inject.power_loss()
    try:
        with fails("native_rejected", "E-stop"):
            robot.native_home("turn")
    finally:
        cell.inject.power_loss(active=False)
    assert robot.home() == {"turn": "rezeroed", "lift": "kept"}


def test_a_live_axis_gets_a_new_zero_only_on_request_and_its_anchor_saves_that(
    seems_live, tmp_path
):
    with (
        running_cell(MACHINE, {"ROSIE_RT_ANCHOR_DIR": str(tmp_path)}) as daemons,
        servocell.connect(daemons.socket) as cell,
        cell.control("test", lease_ms=LEASE_MS) as robot,
    ):
        assert robot.home("lift", rezero=True) == {"lift": "rezeroed"}
        with fails("rezero_required", "anchor_missing") as refusal:
            robot.home()
        assert refusal.value.axes == ("turn",) and not cell.status().axes[0].home_valid
        assert robot.home(rezero=True) == {"turn": "rezeroed", "lift": "kept"}

        robot.power_on()
        robot.move_to([0.1], speed=1)
        cell.inject.lost_frames(10**6)
        eventually(lambda: cell.status().core.home_valid_mask == 0)
        cell.inject.lost_frames(0)
        eventually(lambda: all(axis.pdo_fresh for axis in cell.status().core.axes))
        robot.reset_fault()
        assert robot.home() == {"turn": "restored", "lift": "restored"}
        assert robot.position == pytest.approx([0.1, 0], abs=1e-3)
