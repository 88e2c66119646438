import json

import msgspec
import pytest

from servocell.config.compiler import compile_document, compile_file
from tests.config.machines import axis_of, refusal, servo, simulation

TORQUE = {"semantic": "torque", "index": 0x6077, "subindex": 0, "bits": 16}
SETTING = {"type": "u16", "min": 0, "max": 5, "object": {"index": 0x2000, "subindex": 8}}


def mapping(*extra):
    required = msgspec.to_builtins(axis_of({"profile": "cia402_sim"}).profile.ethercat.tx_layout)
    return {"profile": {"extends": "cia402_sim", "ethercat": {"tx_layout": [*required, *extra]}}}


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        (mapping(TORQUE | {"bits": 32}), "object 0x6077:00 (torque) is 16 bits wide"),
        (mapping(TORQUE | {"semantic": "torqe", "bits": 32}), '0x6077:00 is "torque" in CiA402'),
        (mapping(TORQUE, TORQUE), "already used"),
        (mapping({"semantic": "", "index": 0, "subindex": 0, "bits": 4}, TORQUE), "whole bytes"),
        (mapping(TORQUE | {"value": 1}), "only for an unnamed output"),
        (servo(ethercat={"mode_by_sdo": True}), "both 0x6060 and 0x6061 are in the PDOs"),
        (servo(ethercat={"rx_pdos": [{"index": 0x1600, "entries": 3}]}), "the layout has 4"),
        (servo(tolerated_without_battery=["0x7305"]), "not a warning"),
        (servo(ethercat={"tx_layout": []}), 'needs an entry for "sw" (0x6041)'),
        (
            mapping() | {"collision_watchdog": {"torque_abs_max_raw": 9, "sustained_cycles": 2}},
            'needs "torque"',
        ),
        (servo(native_home={"transaction": [{"op": "setmode"}]}), 'did you mean "set_mode"?'),
        (servo(native_home={"transaction": [{"op": "set_mode", "value": 6}]}), "refresh_truth"),
        (servo(coordinate_evidence={"source": "a6ec_sdo"}), "anchor_source: missing"),
        (servo(startup_schema={"gain": SETTING}) | {"startup": {"gain": 6}}, "from 0 to 5"),
        (servo(startup_schema={"gain": SETTING}) | {"startup": {"gian": 1}}, 'mean "gain"?'),
        (servo(alarms=[{"code": "a", "error_code": 1, "aux_code": 1}]), "alarm_aux_source"),
        (
            servo(
                alarms=[
                    {"code": "", "error_code": n, "invalidates_home": True} for n in range(1, 9)
                ]
            ),
            "9 error codes invalidate Home",
        ),
    ],
)
def test_a_profile_that_could_not_work_is_refused(axis, expected):
    assert expected in refusal(axis_of, axis)


def test_a_profile_can_describe_an_sdo_encoder_and_aux_codes():
    evidence = {
        "source": "a6ec_sdo",
        "sample_interval_ns": 500_000_000,
        "maximum_acquisition_duration_ns": 128_000_000,
        "anchor_source": {"index": "0x2040", "low_subindex": 33, "high_subindex": 35},
    }
    alarm = {"code": "Er41.1", "error_code": "0x7121", "aux_code": "0x0411"}
    reset = {"leave_fault_ms": 300, "min_interval_ms": 1000, "resettable_alarms": [alarm]}
    axis = axis_of(servo(coordinate_evidence=evidence, fault_reset=reset, jog={"arrest_ns": 1}))
    assert (axis.encoder.sdo.index, axis.encoder.bits) == (0x2040, 64)
    assert (axis.profile.alarms[-1].aux_code, axis.profile.leave_fault_ms) == (0x0411, 300)
    assert axis.profile.alarm_aux_source.index == 0x203F


def test_startup_writes_keep_the_file_order_which_no_digest_sees():
    schema = {"b": SETTING, "a": SETTING | {"object": {"index": 0x2001, "subindex": 1}}}
    machines = [
        compile_document(
            simulation(
                servo(startup_schema=order, startup_defaults={"a": 1, "b": 2})
                | {"startup": {"a": 0, "a_note": "why"}}
            )
        ).machine
        for order in (schema, dict(sorted(schema.items())))
    ]
    assert [(one.key, one.value) for one in machines[0].axes[0].startup] == [("b", 2), ("a", 0)]
    assert machines[0].configuration_sha256 == machines[1].configuration_sha256


def test_false_removes_what_is_inherited():
    axis = axis_of(servo(native_home=False, coordinate_evidence=False))
    assert (axis.profile.native_home, axis.encoder, axis.require_home) == (None, None, False)


def test_the_nearest_folder_supplies_a_profile(tmp_path):
    machine = tmp_path / "machines/m.json"
    for code, folder in enumerate(["machines/config/drives", "drives", "machines/drives", "mine"]):
        (tmp_path / folder).mkdir(parents=True)
        profile = {"extends": "cia402_sim", "ethercat": {"product_code": code}}
        (tmp_path / folder / "d.json").write_text(json.dumps(profile))
        machine.write_text(json.dumps(simulation({"profile": "d"})))
        compiled = compile_file(machine, tmp_path / folder if folder == "mine" else None).machine
        assert compiled.axes[0].profile.ethercat.product_code == code
    (tmp_path / "mine/d.json").write_text('{"extends": "d"}')
    assert "in a circle" in refusal(compile_file, machine, tmp_path / "mine")


def test_machines_sorted_into_subfolders_find_the_drives_beside_their_parent(tmp_path):
    machine = tmp_path / "machines/simulation/machine.json"
    machine.parent.mkdir(parents=True)
    machine.write_text(json.dumps(simulation({"profile": "d"})))
    (tmp_path / "drives").mkdir()
    (tmp_path / "drives/d.json").write_text('{"extends": "cia402_sim"}')
    assert compile_file(machine).machine.axes[0].profile.name == "d"


def test_a_terminal_may_mark_its_values_unverified():
    profile = {"_unverified": "guessed", "vendor_id_unverified": 2, "product_code_unverified": 7}
    io = compile_document(simulation(io={"profile": profile})).machine.io
    assert (io.vendor_id, io.product_code, io.slave_position) == (2, 7, 1)
