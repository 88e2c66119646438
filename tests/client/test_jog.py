import time

import pytest

import servocell
from servocell.contract.codes import JogReason, MotionMode
from tests.client.rig import fails, interrupted
from tests.daemons import eventually


@pytest.fixture(params=["local", "remote"])
def cell(daemons, request):
    access = daemons.access() if request.param == "remote" else {"address": daemons.socket}
    with servocell.connect(**access) as connected:
        yield connected


def taken(jog, *arguments, **options):
    return jog.set(*arguments, **options) and jog.confirm()


def test_a_jog_with_no_input_reserves_nothing(cell, robot):
    with robot.jog():
        assert cell.status().motion.mode == MotionMode.IDLE
    assert cell.status().core.armed


def test_leaving_the_block_ends_the_jog_at_a_powered_standstill(cell, robot):
    with robot.jog(lifetime=2) as jog:
        assert jog.set({"lift": -0.1})
        eventually(lambda: robot.position[1] < -0.005)
    status = cell.status()
    assert status.core.armed and status.motion.mode == MotionMode.IDLE
    assert status.jog.state_reason == JogReason.CLOSED
    assert robot.target[0] == 0
    with pytest.raises(ValueError, match="has ended"):
        jog.set([0.1])


def test_an_input_is_never_repeated_and_a_later_one_begins_again(cell, robot):
    with robot.jog() as jog:
        eventually(lambda: taken(jog, [0.1], lifetime=0.2))
        sent = cell.jog_status()
        eventually(lambda: cell.jog_status().state_reason == JogReason.EXPIRED)
        assert cell.jog_status().source_sequence == sent.source_sequence
        assert sent.input_deadline_host_ns - sent.observed_origin_host_ns <= 200_000_000
        assert jog.set([-0.1], lifetime=2)
        assert cell.jog_status().jog_generation == sent.jog_generation + 1


def test_an_input_during_the_stop_ramp_waits_for_its_end(cell, robot):
    with robot.jog() as jog:
        eventually(lambda: taken(jog, {"lift": 0.5}))
        eventually(lambda: not cell.jog_status().open)
        assert taken(jog, {"lift": -0.1}, lifetime=2)


def test_too_fast_an_input_shows_in_the_scale(robot):
    with robot.jog(lifetime=2) as jog:
        assert taken(jog, {"lift": 4})
        assert jog.scale == pytest.approx(0.25)


def test_outward_input_is_refused_by_axis_and_the_jog_goes_on(cell, robot):
    robot.move_to([0.5])
    with robot.jog(lifetime=2) as jog:
        with fails("outside_limits_outward", "turn"):
            taken(jog, [0.1, 0.1])
        assert jog.set([-0.1])
        eventually(lambda: robot.position[0] < 0.499)
    assert cell.status().core.armed and robot.target[1] == 0


def test_a_refusal_brakes_by_itself_and_is_raised_by_the_next_call(cell, robot):
    robot.move_to([0.5])
    with fails("outside_limits_outward", "turn"), robot.jog(lifetime=2) as jog:
        assert taken(jog, [0, 0.1])
        assert jog.set([0.1, 0.1])
        eventually(lambda: cell.jog_status().source_sequence == 3)
        with fails("outside_limits_outward", "turn"):
            jog.set([0, 0.1])
        assert cell.jog_status().observed_source_sequence == 3
        assert jog.set([0.1])
        eventually(lambda: cell.jog_status().source_sequence == 5)
    assert robot.target[1] < 0.15


def test_an_input_that_was_captured_long_ago_is_dropped(cell, robot):
    with robot.jog() as jog:
        assert not jog.set([0.1], captured=time.perf_counter() - 1)
        with pytest.raises(ValueError, match="perf_counter"):
            jog.set([0.1], captured=time.time())
        assert cell.status().motion.mode == MotionMode.IDLE


def test_a_halt_from_elsewhere_is_not_undone(cell, robot):
    with interrupted("halt"), robot.jog(lifetime=2) as jog:
        jog.set([0.01])
        cell.api.halt(robot.fence)
        eventually(lambda: jog.set([0.01]) and False)


@pytest.mark.parametrize("action", ["halt", "stop"])
def test_a_loop_of_inputs_cannot_undo_a_halt_or_stop(robot, action):
    with interrupted(action), robot.jog(lifetime=2) as jog:
        jog.set([0.01])
        getattr(robot, action)()
        jog.set([0.01])


def test_power_lost_after_the_last_input_is_reported_on_leaving(cell, robot):
    with interrupted("power_lost"), robot.jog(lifetime=2) as jog:
        jog.set([0.01])
        cell.inject.power_loss()
        eventually(lambda: not cell.status().core.armed)
        cell.inject.power_loss(active=False)


def test_a_jog_without_power_says_what_is_missing(robot):
    robot.power_off()
    with fails("not_ready", "not armed"), robot.jog() as jog:
        jog.set([0.1])


def test_input_outside_the_jogs_axes_or_lifetime_is_refused(robot):
    with robot.jog("turn") as jog:
        with pytest.raises(ValueError, match="lift is not one of"):
            jog.set([0, 0.1])
        with pytest.raises(ValueError, match="to 2 s"):
            jog.set([0.1], lifetime=2.1)
