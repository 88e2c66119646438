from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from servocell.contract.injection import Collision, DriveAlarm, PowerLoss, Push
from tests.bus.bench import AXIS, BRAKE, COUNTS_PER_RAD, ENCODER, MS, Bench, machine

FULL_SPEED = AXIS.max_velocity * COUNTS_PER_RAD
RELEASED = 1 << BRAKE.released_signal.bit
every_cycle = pytest.mark.parametrize("cycle_ns", [MS // 4, MS, 10 * MS])


def released(**axis_fields):
    return Bench(machine(brake=BRAKE, **axis_fields)).enable().run(100)


@every_cycle
def test_the_shaft_trails_by_one_cycle_and_a_millisecond(cycle_ns):
    bench = Bench(cycle_ns=cycle_ns).enable()
    target = bench.cruise(1e6, 100)
    assert target - bench["pos"] == pytest.approx(cycle_ns / 1000 + 1000, abs=1)
    assert bench["following_error"] == pytest.approx(1000, abs=1)
    assert bench["velocity_actual"] == pytest.approx(1e6, abs=1)
    assert bench.run(100)["pos"] == target


def test_a_stale_target_makes_the_axis_jump():
    bench = Bench()
    bench.simulation.set_position(0, 1_234_567)
    assert bench.run()["pos"] == 1_234_567
    assert bench.enable().run(3)["pos"] < 200_000


def test_the_servo_catches_up_quietly_after_a_stall_of_the_host():
    bench = released()
    target = bench.cruise(FULL_SPEED, 50) + 250 * 4000
    bench.now_ns += 249 * MS
    for cycle in range(21):
        bench.run(target_pos=target + cycle * 4000)
        assert (bench.state, bench["err"]) == ("enabled", 0)
        assert abs(bench["torque"]) < 900
    assert bench["following_error"] == pytest.approx(4000, abs=2)


@every_cycle
@pytest.mark.parametrize("direction", [1, -1])
def test_torque_at_full_acceleration_is_inertia_and_friction(cycle_ns, direction):
    bench = Bench(cycle_ns=cycle_ns).enable()
    acceleration = direction * AXIS.max_acceleration * COUNTS_PER_RAD
    for cycle in range(200 * MS // cycle_ns):
        bench.run(target_pos=round(acceleration * (cycle * cycle_ns / 1e9) ** 2 / 2))
    assert direction * bench["torque"] == pytest.approx(300 + 30 + 35, abs=10)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 900 * MS), st.integers(-(10**9), 10**9)), max_size=30))
def test_any_steps_in_time_and_target_neither_overshoot_nor_look_like_a_collision(steps):
    bench = released()
    goal = 0
    for bench.cycle_ns, target in steps:
        before = bench["pos"]
        after = bench.run(target_pos=target)["pos"]
        assert min(before, goal) <= after <= max(before, goal)
        assert abs(bench["torque"]) <= 750
        goal = target


def test_a_blocked_axis_saturates_and_catches_up_when_freed():
    bench = Bench().enable()
    bench.inject(Collision(0))
    target = bench.cruise(-FULL_SPEED / 10, 20)
    assert (bench["pos"], bench["torque"]) == (0, -3000)
    assert bench["following_error"] == target + 400
    bench.inject(Collision(0, active=False))
    assert bench.run(30)["pos"] == target


def test_an_axis_disabled_while_blocked_does_not_spring_forward():
    bench = Bench().enable()
    bench.inject(Collision(0))
    bench.cruise(FULL_SPEED, 20)
    bench.run(cw=0)
    bench.inject(Collision(0, active=False))
    assert bench.run(30)["pos"] == 0


@every_cycle
def test_an_axis_that_loses_power_at_speed_stops_within_a_millisecond_of_travel(cycle_ns):
    bench = Bench(cycle_ns=cycle_ns).enable()
    bench.cruise(FULL_SPEED, 50)
    before = bench["pos"]
    bench.inject(PowerLoss())
    assert bench.run(100)["pos"] - before == pytest.approx(FULL_SPEED / 1000, abs=1)
    assert (bench["velocity_actual"], bench["torque"]) == (0, 0)


@pytest.mark.parametrize("brake", [None, BRAKE])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_push_moves_its_distance_at_a_speed_that_the_encoder_allows(brake, sign):
    bench = Bench(machine(brake=brake, sign=sign))
    bench.inject(Push(0, 0.004))
    bench.inject(Push(0, 0.006))
    positions = [0, *bench.trace("pos", 60)]
    assert positions[-1] == sign * 20_000
    fastest = max(abs(after - before) for before, after in pairwise(positions)) * 1000
    assert fastest < ENCODER.maximum_physical_speed_counts_per_second


def test_an_enabled_axis_resists_a_push_and_returns():
    bench = Bench().enable()
    bench.inject(Push(0, 0.01))
    assert (bench.run(40)["pos"], bench["torque"]) == (20_000, -3000)
    assert bench.run(30)["pos"] == 0


def test_the_brake_holds_against_the_servo_until_it_has_opened():
    bench = Bench(machine(brake=BRAKE)).enable()
    assert (bench.run(39, target_pos=500)["pos"], bench["di"]) == (0, 0)
    assert (bench.run(30)["pos"], bench["di"]) == (500, RELEASED)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_orderly_disable_keeps_torque_until_the_brake_has_closed(sign):
    bench = released(sign=sign)
    assert bench.trace("torque", 81, cw=0) == [sign * 200] * 80 + [0]
    assert (bench.run(500)["pos"], bench["torque"], bench["di"]) == (sign * -3, 0, 0)


@pytest.mark.parametrize("injection", [PowerLoss(), DriveAlarm(0)])
def test_a_sound_brake_catches_the_axis_after_any_trip(injection):
    bench = released()
    bench.inject(injection)
    assert bench.run(500)["pos"] == -3


@pytest.mark.parametrize("sign", [1, -1])
def test_a_failed_brake_drops_the_axis_onto_its_end_stop(sign):
    bench = released(sign=sign)
    bench.drive.brake_failed = True
    assert bench.run(80, cw=0)["pos"] == 0
    assert sign * bench.run(100)["pos"] < -10_000
    bench.cycle_ns = 5000 * MS
    assert bench.run(5)["pos"] == sign * -3.3 * COUNTS_PER_RAD


def test_a_failed_brake_without_gravity_moves_nothing():
    bench = Bench(machine(brake=replace(BRAKE, gravity_axis=False)))
    bench.drive.brake_failed = True
    assert bench.run(200)["pos"] == 0
