import pytest

from servocell.config.compiled import WriteSdo
from servocell.config.compiler import compile_document
from tests.config.machines import live_axis, refusal


def compiled(*axes, **top):
    listed = [
        live_axis(**{"profile": "a6ec", "slave_position": place, **axis})
        for place, axis in enumerate(axes or [{}])
    ]
    return compile_document({"axes": listed, **top})


def a6ec(**changes):
    return compiled(changes).machine.axes[0]


def test_46_faults_can_be_reset_and_none_that_concerns_the_reference():
    alarms = {alarm.code: alarm for alarm in a6ec().profile.alarms}
    assert sum(alarm.resettable for alarm in alarms.values()) == 46
    assert not any(alarms[code].resettable for code in ("ErA0.1", "Er84.3", "Er20.8", "Er10.0"))
    assert {alarm.error_code for alarm in alarms.values() if alarm.invalidates_home} == {0x7305}
    for code, alarm in alarms.items():
        assert f"{alarm.aux_code:03X}" == code[2:].replace(".", "")
        assert alarm.warning == code.startswith("ALF")


@pytest.mark.parametrize(("profile", "input_bytes"), [("a6ec", 29), ("a6ec_inputs", 25)])
def test_only_presets_are_used_and_none_is_written(profile, input_bytes):
    ethercat = a6ec(profile=profile).profile.ethercat
    assert all(mapping.fixed for mapping in ethercat.rx_mappings + ethercat.tx_mappings)
    assert (ethercat.output_bytes, ethercat.input_bytes) == (19, input_bytes)


def test_tuning_is_written_only_when_an_axis_asks():
    writes = [(w.index, w.subindex, w.value, w.needs_power_cycle) for w in a6ec().startup]
    assert writes == [(0x2000, 8, 1, True), (0x6091, 1, 1, False), (0x6091, 2, 1, False)]
    tuned = a6ec(startup={"a6ec_load_inertia_ratio": 400})
    assert (tuned.startup[-1].subindex, tuned.startup[-1].value) == (7, 400)
    assert tuned.coordinate_identity == a6ec().coordinate_identity


def test_rotation_mode_is_refused():
    assert "wraps" in refusal(a6ec, startup={"a6ec_encoder_position_tracking_mode": 4})


def test_feedforward_on_some_axes_only_gives_a_warning():
    tuned = {"startup": {"a6ec_speed_feedforward_source": 1}}
    assert "lag unequally" in str(compiled(tuned, {}).warnings)
    assert "lag unequally" not in str(compiled(tuned, tuned).warnings)


def test_the_motor_speed_is_held_against_its_rating():
    assert "rated" not in str(compiled().warnings)
    assert "above its rated 3000" in str(compiled(drive_speed_limit_motor_rpm=4000).warnings)
    assert "allows 6000" in refusal(compiled, drive_speed_limit_motor_rpm=6001)


def test_without_a_battery_its_low_warning_alone_is_tolerated_and_no_anchor_is_kept():
    assert a6ec().encoder and not a6ec().profile.tolerated_alarms
    axis = a6ec(encoder_battery="absent")
    [alarm] = axis.profile.tolerated_alarms
    assert (alarm.error_code, alarm.aux_code, axis.encoder) == (0x7305, 0x0F90, None)
    assert axis.start_alignment_floor_counts == 50


def test_the_brake_may_settle_as_it_takes_the_load_even_without_a_gear():
    assert a6ec(wire_revs_per_axis_rev=1).brake.hold_tolerance_counts > 33


def test_naming_its_own_homing_method_changes_nothing():
    assert a6ec(homing_method=35) == a6ec()
    steps = a6ec().profile.native_home.transaction
    assert [step.index for step in steps if isinstance(step, WriteSdo)] == [0x60E6, 0x607C, 0x6098]
