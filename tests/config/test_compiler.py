import copy
import json
import math
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from servocell.config import compiler
from servocell.config.compiler import BUILT_IN_CELL, builtin_cell, compile_document, compile_file
from servocell.config.errors import ConfigError
from servocell.contract.layout import size_of
from servocell.contract.telemetry import CycleRecord
from tests.config.machines import axis_of, digests, live_axis, refusal, servo, simulation

OUTPUT = {"name": "valve", "bit": 0, "readback_bit": 1}
FLAT = {
    "name": "A",
    "slave_position": 3,
    "profile": "cia402_sim",
    "type": "rotary",
    "wire_counts_per_rev": 131072,
    "motor_encoder_counts_per_rev": 131072,
    "motor_encoder_counts_per_rev_unverified": "from the label",
    "wire_revs_per_axis_rev": 100,
    "gear_ratio": {"numerator": 7, "denominator": 1, "_source": "counted"},
    "sign": -1,
    "coordinate_evidence_mode": "multi_turn",
    "require_home": False,
    "limits": {"min": -1, "max": 1, "max_velocity": 4, "jog_acceleration": 1},
}


def test_the_built_in_cell_is_nine_homed_axes_and_a_terminal():
    machine, warnings, _ = builtin_cell()
    assert warnings == []
    assert [axis.name for axis in machine.axes] == [f"J{n}" for n in range(1, 10)]
    for axis, position in zip(machine.axes, [0.5, -1, 1, 0, 0, 0, 0, 0, 0], strict=True):
        assert axis.require_home and axis.min_position < position < axis.max_position
    assert [axis.name for axis in machine.axes if axis.brake] == ["J2", "J3"]
    assert [output.name for output in machine.io.outputs if output.torch] == ["torch"]


def test_a_flat_axis_scales_by_its_wire_values_and_is_capped_by_motor_speed():
    machine, warnings, _ = compile_document(simulation(FLAT))
    (axis,) = machine.axes
    assert axis.counts_per_unit == pytest.approx(2086075.7)
    assert (axis.sign, axis.speed_cap_counts_per_s, axis.max_acceleration) == (-1, 6553600, 3.0)
    assert axis.max_velocity == pytest.approx(math.pi)
    assert "lowers it to 3.14159" in warnings[0]
    assert 'collision watchdog of "A" is off' in warnings[1]


def test_a_gear_ratio_scales_where_no_wire_ratio_is_given():
    axis = axis_of({"type": "linear", "lead_m_per_rev": 0.005, "gear_ratio": {"numerator": 2}})
    assert (axis.unit, axis.counts_per_unit) == ("m", 131072 * 2 / 0.005)


def test_later_keys_are_honoured_or_reported():
    document = simulation(
        {"brake": {"present": True, "release_delay_ms": 0}},
        tracking_lag_allowance={"lag_allowance_ms": 50},
        jog_jerk={"jerk_rad_s3": 150},
        drive_supervision={"enable_timeout_ms": 900, "disarm_motion_tolerance": 0.02},
        joint_unit_tolerances={"hold_displacement_tolerance_rad": 0.01},
        pair_id="cell-b",
    )
    machine, warnings, _ = compile_document(document)
    (axis,) = machine.axes
    assert (axis.profile.lag_allowance_ms, machine.enable_timeout_ms) == (50, 900)
    assert axis.brake.hold_tolerance_counts == int(0.01 * axis.counts_per_unit)
    assert axis.brake.hold_tolerance_counts < axis.brake.settling_tolerance_counts
    assert axis.brake.release_delay_ms == 0
    assert [warning.split(": ")[1] for warning in warnings] == ["pair_id"]


@pytest.mark.parametrize(
    ("table", "jog_jerk", "expected"),
    [
        ({}, None, (None, None)),
        ({"max_jerk": 80}, None, (80, 80)),
        ({}, 150, (150, 150)),
        ({"max_jerk": 200}, 150, (200, 150)),
        ({"max_jerk": 80}, 150, (80, 80)),
        ({"type": "linear"}, 150, (None, None)),
    ],
)
def test_jog_jerk_lowers_the_jerk_of_rotary_jogs_and_stands_in_for_none(table, jog_jerk, expected):
    settings = {"jog_jerk": {"jerk_rad_s3": jog_jerk}} if jog_jerk else {}
    machine, warnings, _ = compile_document(simulation(table, **settings))
    assert (machine.axes[0].max_jerk, machine.axes[0].jog_jerk) == expected
    assert bool(warnings) == ("type" in table)


def test_settings_of_an_undeclared_brake_give_a_warning():
    machine, warnings, _ = compile_document(simulation({"brake": {"hold_delay_ms": 5}}))
    assert machine.axes[0].brake is None
    assert "without present = true" in warnings[0]


def test_live_defaults_are_tight():
    machine = compile_document({"axes": [live_axis()]}).machine
    assert (machine.backend, machine.max_cycle_lateness_ns) == ("live", 1_000_000)
    assert (machine.axes[0].max_target_lead, machine.axes[0].following_error) == (0.01, 0.02)


@pytest.mark.parametrize("key", live_axis())
def test_a_live_axis_assumes_nothing_that_could_move_it_wrongly(key):
    axis = live_axis()
    del axis[key]
    message = refusal(compile_document, {"axes": [axis]})
    assert f"axes[0].{key}" in message and "a live machine must state it" in message


def test_home_defaults_to_a_point_in_the_travel_only_in_a_simulation():
    limits = {"min": 1, "max": 2, "max_velocity": 1}
    assert axis_of({"limits": limits}).home_position == 1.5
    message = refusal(compile_document, {"axes": [live_axis(limits=limits)]})
    assert "home_position: missing" in message


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(["rotary", "linear"]), st.floats(0.001, 500), st.floats(0.001, 100))
def test_a_simulated_axis_fits_int32_and_outlasts_a_stall(kind, reach, velocity):
    limits = {"min": -reach, "max": reach, "max_velocity": velocity}
    axis = axis_of({"type": kind, "limits": limits})
    assert axis.max_velocity == velocity
    assert axis.max_target_lead > velocity * 0.249
    assert (reach + axis.max_target_lead) * axis.counts_per_unit <= 2**30
    assert 30 * velocity * axis.counts_per_unit < axis.speed_cap_counts_per_s < 2**31
    assert axis.completion_tolerance * axis.counts_per_unit > 3


def test_travel_that_cannot_fit_the_counters_is_refused():
    fine = {"wire_counts_per_rev": 2**26, "wire_revs_per_axis_rev": 100}
    assert "int32" in refusal(axis_of, fine)
    far = {"wire_revs_per_axis_rev": 100, "limits": {"min": -600, "max": 600}}
    assert axis_of(far).counts_per_unit * 600 < 2**31
    assert "int32" in refusal(axis_of, far | {"home_position": 599})
    assert "26-bit encoder" in refusal(axis_of, far | servo(coordinate_evidence={"bits": 26}))


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (simulation(cycle_sn=1), 'cycle_sn = 1: unknown key; did you mean "cycle_ns"?'),
        (simulation({"max_velocity": 1}), 'did you mean "limits.max_velocity"?'),
        (simulation(cycle_ns=1e6), "cycle_ns = 1000000.0: must be a whole number from 250000"),
        (simulation(cycle_ns=300_000), "must be a multiple of 250000"),
        (simulation(cycle_note=5), "unknown key"),
        (simulation(schema_version=2), "schema_version = 2: must be 1"),
        (simulation({"sign": True}), "axes[0].sign = true: must be -1 or 1"),
        (simulation({"name": "a b"}), "letters, digits and underscores"),
        (simulation({"name": "J2"}, {}), "already used by axes[0].name"),
        (simulation(*[{}] * 17), "has 17 entries; it must have 1 to 16"),
        ({"backend": "simulation"}, "at least one axis"),
        (simulation({"limits": {"min": 9}}), "must be below limits.max"),
        (simulation({"limits": {"min": math.nan}}), "must be a finite number"),
        (simulation({"lead_m_per_rev": 1}), 'needs type = "linear"'),
        (simulation({"profile": "cia402_sin"}), 'did you mean "cia402_sim"?'),
        (simulation({"profile": "cia402_sim", "require_home": True}), "has no native_home"),
        ({"axes": [live_axis(profile="cia402_sim")]}, 'only for backend = "simulation"'),
        (simulation({"brake": {"gravity_axis": True}}), "needs a brake"),
        (simulation({"brake_override": {"present": False, "reason": "bench"}}), '"hold"'),
        (simulation({"collision_watchdog": {"disabled": True}}), "reason: missing"),
        (simulation(servo(ethercat={"rx_sync": 3})), "must differ from rx_sync"),
        (simulation(bus={"unknown_slaves": "hold"}), "unknown_slaves_note: missing"),
        (simulation(control={"max_grant_lease_ns": 1_500_000}), "whole milliseconds"),
        (simulation(runtime={"telemetry": {"retention_ms": 3_600_000}}), "2 GiB"),
        (simulation(io={"slave_position": 0}), "already used by axes[0].slave_position"),
        (simulation(io={"torch_qualified": True}), "must be false"),
        (simulation(io={"outputs": [OUTPUT | {"safe_state": True}]}), "must be false"),
        (
            simulation(io={"inputs": [{"name": "door", "bit": 1}], "outputs": [OUTPUT]}),
            "readback_bit = 1: already used by io.inputs[0].bit",
        ),
    ],
)
def test_a_mistake_is_named(document, expected):
    assert expected in refusal(compile_document, document)


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("m.json", b'{"cycle_ns": 1, "cycle_ns": 2}', 'duplicate key "cycle_ns"'),
        ("m.toml", b"a = 1\na = 2", "line 2"),
        ("m.json", b'{"cycle_ns": 1e999}', "finite"),
        ("m.json", b'{"a": "\\ud800"}', "not valid Unicode"),
        ("m.json", b"[" * 100_000, "nested"),
        ("m.toml", b"a." * 100_000 + b"a = 1", "nested"),
        ("m.toml", b"#" * (2**20 + 1), "1 MiB"),
        ("m.toml", b"# 90\xb0", "UTF-8"),
        ("m.json", b"[]", "a table of keys"),
        ("m.yaml", b"", ".toml or .json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, name, data, expected):
    (tmp_path / name).write_bytes(data)
    message = refusal(compile_file, tmp_path / name)
    assert message.startswith(str(tmp_path / name)) and expected in message


def test_spelling_and_location_change_no_digest(tmp_path):
    document = tomllib.loads(BUILT_IN_CELL.read_text()) | {"cycle_ns_note": "why"}
    document["axes"][0]["max_acceleration"] = 8
    document["robot"]["urdf"] = "other.urdf"
    robot = BUILT_IN_CELL.with_suffix(".urdf").read_bytes()
    (tmp_path / "other.urdf").write_bytes(robot)
    path = tmp_path / "m.JSON"
    path.write_text(json.dumps(document, sort_keys=True), encoding="utf-8-sig")
    expected = digests(builtin_cell().machine)
    assert digests(compile_file(path).machine) == expected
    (tmp_path / "other.urdf").write_bytes(b"\xef\xbb\xbf" + robot.replace(b"\n", b"\r\n"))
    assert digests(compile_file(path).machine)[1:] == expected[1:]


@pytest.mark.parametrize(
    ("document", "changed"),
    [
        (simulation({"sign": -1}), [True, True, False]),
        (simulation(bus={"lost_frames": {"in_a_row": 0}}), [True, True, False]),
        (simulation(runtime={"cpu": 1}), [True, False, True]),
        (simulation(servo(label="Mine", _note="x")), [False, False, False]),
    ],
)
def test_each_digest_covers_its_own_values(document, changed):
    pair = [digests(compile_document(one).machine) for one in (simulation(), document)]
    assert [a != b for a, b in zip(*pair, strict=True)] == changed


def test_coordinate_identity_follows_the_frame_and_not_the_limits():
    def identity(**changes):
        return axis_of({"wire_revs_per_axis_rev": 50} | changes).coordinate_identity_sha256

    assert identity() == identity(limits={"max": 1}, max_acceleration=1)
    others = identity(sign=-1), identity(home_position=0.1), identity(wire_revs_per_axis_rev=51)
    assert len({identity(), *others}) == 4


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data(), st.sampled_from([None, True, 0, -1, 2**63, 1e-9, 1e9, "", "\0", "0x10", [], {}]))
def test_any_wrong_value_compiles_or_is_a_config_error(data, value):
    drive = tomllib.loads((BUILT_IN_CELL.parents[1] / "drives/cia402_sim_servo.toml").read_text())
    axes = copy.deepcopy(FLAT), {"profile": drive, "brake": {"present": True}}
    document = simulation(*axes, io={"outputs": [dict(OUTPUT)]})
    slots = list(_slots(document))
    holder, key = slots[data.draw(st.integers(0, len(slots) - 1))]
    holder[key] = value
    try:
        assert compile_document(document).machine.axes
    except ConfigError as error:
        assert str(error).isprintable()


def test_the_ring_is_sized_by_the_real_record():
    assert size_of(CycleRecord) == compiler.TELEMETRY_RECORD_BYTES


def test_compiling_loads_no_heavy_library():
    code = "import sys, servocell.config.compiler; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_one_message_lists_every_blank(tmp_path):
    blank = {"sign": "FILL IN", "brake": {"present": "FILL IN"}}
    path = tmp_path / "machine.json"
    path.write_text(json.dumps({"axes": [live_axis(name="lift", **blank), {"sign": "FILL IN"}]}))
    heading, sign, brake = refusal(compile_file, path).splitlines()
    assert heading.endswith('3 values are still "FILL IN":')
    assert sign.startswith("  sign (") and sign.endswith('"lift", axes[1]')
    assert brake.startswith("  brake.present (") and brake.endswith('"lift"')
