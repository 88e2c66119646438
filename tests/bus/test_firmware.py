import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from servocell.bus.drive import HomingMethod, PowerState, QuickStopOption
from servocell.config.compiled import ExternalEnable
from servocell.contract.injection import DriveAlarm, PowerLoss, Push
from tests.bus.bench import (
    ENCODER,
    ETHERCAT,
    INPUTS,
    MS,
    OUTPUTS,
    PROFILE,
    Bench,
    entries,
    machine,
)

REACHED, ATTAINED, HOMING_ERROR, REFERENCE = 1 << 10, 1 << 12, 1 << 13, 1 << 15
HOMING_BITS = REACHED | ATTAINED | HOMING_ERROR | REFERENCE
HOMED = REACHED | ATTAINED | REFERENCE

# The standard's commands as (mask, value), and what each does in each state.
COMMANDS = {
    "disable voltage": (0x02, 0x00),
    "quick stop": (0x06, 0x02),
    "shutdown": (0x07, 0x06),
    "switch on": (0x0F, 0x07),
    "enable": (0x0F, 0x0F),
}
TRANSITIONS = {
    "disabled": ["disabled", "disabled", "ready", "disabled", "disabled"],
    "ready": ["disabled", "disabled", "ready", "switched on", "enabled"],
    "switched on": ["disabled", "disabled", "ready", "switched on", "enabled"],
    "enabled": ["disabled", "quick stop", "ready", "switched on", "enabled"],
    "quick stop": ["disabled", "quick stop", "quick stop", "quick stop", "enabled"],
}


@pytest.mark.parametrize("steps", range(5))
def test_every_controlword_takes_the_standard_transition(steps):
    for word in range(16):
        bench = Bench()
        bench.drive.quick_stop_option = QuickStopOption.THEN_HOLD
        for earlier in (0x06, 0x07, 0x0F, 0x02)[:steps]:
            bench.run(cw=earlier)
        before = bench.state
        assert before == list(TRANSITIONS)[steps]
        [command] = [n for n, (mask, bits) in enumerate(COMMANDS.values()) if word & mask == bits]
        assert bench.run(cw=word).state == TRANSITIONS[before][command]


def test_a_drive_boots_still_and_disabled_at_its_home_position():
    bench = Bench(machine(home_position=0.25, sign=-1))
    assert (bench.state, bench["mode_disp"]) == ("disabled", 8)
    assert (bench["pos"], bench["velocity_actual"], bench["torque"]) == (-500_000, 0, 0)


def test_a_drive_that_is_not_ready_becomes_so_by_itself():
    bench = Bench()
    bench.drive.state = PowerState.NOT_READY
    assert bench.run().state == "disabled"


def test_a_profile_with_only_the_required_signals_touches_no_other_byte():
    required = {"cw", "target_pos", "mode", "sw", "pos", "mode_disp"}
    layouts = {"rx_layout": entries(OUTPUTS, required), "tx_layout": entries(INPUTS, required)}
    bench = Bench(machine(profile=replace(PROFILE, ethercat=replace(ETHERCAT, **layouts))))
    assert bench.enable().run(30, target_pos=-77)["pos"] == -77
    assert not any(bench.image.inputs[7:])


def test_a_quick_stop_ends_disabled_once_the_shaft_stands():
    bench = Bench().enable()
    bench.cruise(4e6, 20)
    assert bench.run(2, cw=0x02).state == "quick stop"
    assert bench.run(10).state == "disabled"


def test_the_quick_stop_input_overrules_the_controlword():
    bench = Bench().enable()
    bench.drive.quick_stop_input = True
    assert bench.run().state == "quick stop"
    assert bench.run().enable().state == "disabled"


def test_an_alarm_passes_through_the_fault_reaction_with_its_codes():
    bench = Bench().enable()
    bench.cruise(4e6, 20)
    bench.inject(DriveAlarm(0, 0x7121, 0xFEDC0411))
    assert bench.run(2).state == "fault reaction"
    assert bench.run(10).state == "fault"
    assert (bench["err"], bench["manufacturer_err"], bench["torque"]) == (0x7121, 0xFEDC0411, 0)


@pytest.mark.parametrize("every", [1, 4])
def test_only_a_new_edge_after_the_cause_has_gone_resets_a_fault(every):
    bench = Bench()
    bench.drive.controlword_every = every
    bench.inject(DriveAlarm(0))
    assert bench.run(8).run(8, cw=0x80).state == "fault"
    bench.inject(DriveAlarm(0, active=False))
    assert bench.run(8).state == "fault"
    assert bench.run(8, cw=0).enable().state == "fault"
    assert (bench.run(every, cw=0x80).state, bench["err"]) == ("disabled", 0)


def test_a_slow_drive_misses_a_short_controlword():
    bench = Bench()
    bench.drive.controlword_every = 4
    assert bench.run(3, cw=0x06).state == "disabled"
    assert bench.run().state == "ready"


def test_an_alarm_shorter_than_a_cycle_trips_the_drive_each_time():
    bench = Bench()
    for _ in range(2):
        bench.inject(DriveAlarm(0))
        bench.inject(DriveAlarm(0, active=False))
        assert bench.run(2, cw=0).state == "fault"
        assert bench.run(cw=0x80).state == "disabled"


def test_a_warning_shows_its_code_and_leaves_the_drive_enabled():
    bench = Bench().enable()
    bench.drive.warning_code, bench.drive.warning_aux_code = 0x7305, 0x0F90
    assert (bench.run().state, bench["err"], bench["manufacturer_err"]) == (
        "enabled",
        0x7305,
        0xF90,
    )
    assert bench["sw"] & 0x80


def test_power_loss_disables_without_a_fault_and_its_end_enables_nothing():
    bench = Bench().enable()
    bench.inject(PowerLoss())
    assert (bench.run().state, bench["err"], bench["sw"] & 0x10) == ("disabled", 0, 0)
    assert bench.enable().state == "disabled"
    bench.inject(PowerLoss(active=False))
    assert bench.run(5).state == "disabled"
    assert bench.enable().state == "enabled"


def test_a_power_cut_shorter_than_a_cycle_disables():
    bench = Bench().enable()
    bench.inject(PowerLoss(0))
    bench.inject(PowerLoss(0, active=False))
    assert bench.run().state == "disabled"


@pytest.mark.parametrize(
    ("polarity", "levels"), [("active_high", (32, 0)), ("active_low", (0, 32))]
)
def test_the_servo_on_input_follows_motor_power(polarity, levels):
    bench = Bench(machine(external_enable=ExternalEnable(5, polarity)))
    with_power = bench["di"]
    bench.inject(PowerLoss())
    assert (with_power, bench.run()["di"]) == levels


def test_a_speed_limit_of_zero_holds_the_shaft():
    assert Bench().enable().run(20, target_pos=1000, max_profile_vel=0)["pos"] == 0


def test_a_late_mode_shows_after_exactly_its_delay():
    bench = Bench()
    bench.drive.mode_delay_cycles = 20
    assert bench.trace("mode_disp", 21, mode=6) == [8] * 20 + [6]


def test_a_drive_stuck_in_another_mode_ignores_targets():
    bench = Bench()
    bench.drive.stuck_mode = -3
    bench.enable().run(20, target_pos=1000)
    assert (bench["mode_disp"], bench["pos"]) == (-3, 0)


def homing_bits(bench, cycles):
    bench.run(mode=6).enable()
    return [word & HOMING_BITS for word in bench.trace("sw", cycles, cw=0x1F)]


@pytest.mark.parametrize("method", [35, 37])
def test_homing_calls_the_present_position_the_offset_and_leaves_the_encoder_alone(method):
    bench = Bench(machine(home_position=0.5))
    bench.drive.homing_method, bench.drive.home_offset = method, -40
    count = bench["continuous_pos"]
    assert homing_bits(bench, 31) == [0] * 30 + [HOMED]
    assert (bench["sw"], bench["pos"], bench["continuous_pos"]) == (0x9637, -40, count)
    assert bench.run(cw=0)["sw"] == 0x9650
    assert bench.run(mode=8)["sw"] & HOMING_BITS == REFERENCE


def test_leaving_homing_mode_with_the_old_target_jumps():
    bench = Bench(machine(home_position=0.5))
    homing_bits(bench, 40)
    assert bench.run(30, mode=8)["pos"] == 1_000_000


def test_homing_to_the_switch_finds_the_same_place_from_either_side():
    bench = Bench()
    bench.drive.homing_method = HomingMethod.HOME_SWITCH
    before = bench["continuous_pos"]
    assert homing_bits(bench, 50)[-1] == 0
    assert bench["velocity_actual"] == pytest.approx(bench.drive.homing_speed, abs=1)
    assert (bench.run(100)["sw"] & HOMING_BITS, bench["pos"]) == (HOMED, 0)
    switch = bench["continuous_pos"]
    assert switch > before
    bench.inject(Push(0, 0.02))
    assert bench.run(100, cw=0)["pos"] == 40_000
    assert homing_bits(bench, 150)[-1] == HOMED
    assert (bench["pos"], bench["continuous_pos"]) == (0, switch)


@pytest.mark.parametrize(("quirk", "value"), [("homing_fails", True), ("homing_method", 1)])
def test_failed_homing_shows_the_error_and_keeps_the_position(quirk, value):
    bench = Bench(machine(home_position=0.5))
    setattr(bench.drive, quirk, value)
    assert homing_bits(bench, 40)[-1] == HOMING_ERROR | REACHED
    assert bench["pos"] == 1_000_000


@pytest.mark.parametrize("controlword", [0x0F, 0x17])
def test_interrupted_homing_never_completes(controlword):
    bench = Bench(machine(home_position=0.5))
    homing_bits(bench, 10)
    bench.run(2, cw=controlword)
    assert (bench.run(50, cw=0x0F)["sw"] & HOMING_BITS, bench["pos"]) == (REACHED, 1_000_000)


def test_an_old_success_can_linger_into_new_homing():
    bench = Bench()
    bench.drive.stale_attained_cycles, bench.drive.homing_duration_ns = 5, 12 * MS
    assert homing_bits(bench, 13) == [HOMED] * 5 + [0] * 7 + [HOMED]


def test_a_drive_that_always_shows_attained_still_tells_by_target_reached():
    bench = Bench()
    bench.drive.always_attained = True
    assert homing_bits(bench, 31) == [ATTAINED | REFERENCE] * 30 + [HOMED]


def test_noise_is_one_count_and_the_same_in_every_run():
    first, second = (Bench(noise=True).trace("pos", 200) for _ in range(2))
    assert first == second
    assert set(first) == {-1, 0, 1}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sampled_from([17, 26, 32]), st.integers(-(2**31), 2**31 - 1), st.integers(-999, 999))
def test_both_counters_wrap_at_their_width(bits, start, distance):
    bench = Bench(machine(encoder=replace(ENCODER, bits=bits)))
    bench.simulation.set_position(0, start)
    count = bench.run(target_pos=start)["continuous_pos"]
    target = (start + distance + 2**31) % 2**32 - 2**31
    assert bench.enable().run(30, target_pos=target)["pos"] == target
    assert bench["continuous_pos"] == (count + distance) % 2**bits


def test_either_counter_can_slip_alone():
    bench = Bench()
    count = bench["continuous_pos"]
    bench.drive.encoder_origin += 500
    assert (bench.run()["pos"], bench["continuous_pos"]) == (0, count + 500)
    bench.drive.position_offset += 70
    assert (bench.run()["pos"], bench["continuous_pos"]) == (70, count + 500)


def test_an_invalid_encoder_fails_the_profiles_validity_check():
    bench = Bench()
    assert bench["continuous_valid"] & ENCODER.validity_mask == ENCODER.validity_value
    bench.drive.encoder_invalid = True
    assert bench.run()["continuous_valid"] & ENCODER.validity_mask != ENCODER.validity_value


def test_a_misspelt_quirk_is_an_error():
    with pytest.raises(AttributeError, match="brake_faild"):
        Bench().drive.brake_faild = True
