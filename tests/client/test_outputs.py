import pytest

from tests.client.rig import fails
from tests.daemons import eventually

GRIPPER, VALVE = 0, 1


def output(cell, index):
    return cell.status().core.io.outputs[index]


def test_an_output_is_kept_on_past_its_expiry_until_switched_off(cell, robot):
    robot.set_output("gripper", True)
    eventually(lambda: output(cell, GRIPPER).readback)
    first = output(cell, GRIPPER)
    eventually(lambda: cell.status().time_ns > first.expiry_ns)
    assert output(cell, GRIPPER).changed_ns == first.changed_ns
    robot.set_output("gripper", False)
    assert not output(cell, GRIPPER).commanded


@pytest.mark.parametrize("cause", ["stop", "io_disarm", "fast input"])
def test_nothing_is_armed_again_until_the_caller_says_so(cell, robot, cause):
    robot.set_output("gripper", True)
    if cause == "fast input":
        cell.inject.input("consent", False)
        eventually(lambda: not cell.status().core.io.armed)
        cell.inject.input("consent", None)
    else:
        getattr(robot, cause)()
    eventually(lambda: not output(cell, GRIPPER).readback and cell.status().core.io.inputs[0].value)
    robot.power_on()
    with fails("io_not_armed"):
        robot.set_output("valve", True)
    robot.io_arm()
    robot.set_output("valve", True)
    assert [one.commanded for one in cell.status().core.io.outputs] == [False, True, False]


def test_a_marker_switches_a_held_output_off_for_good(cell, robot):
    robot.set_output("gripper", True)
    robot.set_output("valve", True)
    robot.follow([0, 0.05], [[0], [0]], outputs=[(0.05, "gripper", False)])
    expiry_ns = output(cell, VALVE).expiry_ns
    eventually(lambda: output(cell, VALVE).expiry_ns > expiry_ns)
    assert not output(cell, GRIPPER).commanded


def test_a_torch_an_unknown_output_and_a_value_in_words_are_refused(robot):
    with fails("io_torch_unqualified"):
        robot.set_output("torch", True)
    with pytest.raises(ValueError, match="gripper, valve, torch"):
        robot.set_output("griper", True)
    with pytest.raises(ValueError, match="True or False"):
        robot.set_output("gripper", "off")
