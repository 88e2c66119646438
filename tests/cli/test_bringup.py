"""The bring-up commands, against emulated slaves on a private cable."""

import io
import json
import os
import re
import tomllib

import pytest

from servocell.bus.ethercat.segment import Segment
from servocell.config.compiler import compile_file
from servocell.contract.injection import DriveAlarm
from tests.config.esi.files import CW, MAX_TORQUE, POSITION, SW, TARGET, device, esi, pdo
from tests.config.machines import joint, live_axis, urdf
from tests.network import emulated, veth_namespace
from tests.wire import live

COUPLER = (0, 2, 0x044C2C52)
GENERIC = {
    "extends": "cia402_sim_servo",
    "simulation_only": False,
    "ethercat": {"vendor_id": 0x1A5, "product_code": 7, "revision_no": 3},
}
ANSWERS = {
    "wire_counts_per_rev": 131072,
    "wire_revs_per_axis_rev": 100,
    "lead_m_per_rev": 0.01,
    "sign": 1,
    "limits.min": -1,
    "limits.max": 1,
    "limits.max_velocity": 1,
    "max_acceleration": 2,
    "max_jerk": 40,
    "brake.present": "false",
    "brake.gravity_axis": "false",
    "homing_method": 35,
    "home_position": 0.25,
}
BATTERY_FAILED = DriveAlarm(axis=0, error_code=0x7305, aux_code=0x0208)


def machine_document(net, **first_axis):
    axes = [
        live_axis(**{"slave_position": 1, "profile": "a6ec", **first_axis}),
        live_axis(slave_position=2, profile=GENERIC),
        live_axis(slave_position=3, profile=GENERIC),
    ]
    unused = dict(zip(("slave_position", "vendor_id", "product_code"), COUPLER, strict=True))
    return {"interface": net.master, "axes": axes, "bus": {"unused_slaves": [unused]}}


@pytest.fixture(scope="module")
def net():
    with veth_namespace() as net:
        yield net


@pytest.fixture(scope="module")
def config(net, tmp_path_factory):
    path = tmp_path_factory.mktemp("bus") / "machine.json"
    path.write_text(json.dumps(machine_document(net)))
    return path


@pytest.fixture(scope="module")
def emulator(net, config):
    with emulated(net, config) as emulator:
        yield emulator


@pytest.fixture
def rtctl(offline, net, emulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROSIE_RT_ANCHOR_DIR", str(tmp_path))

    def call(*arguments):
        with net.entered():
            return offline(*arguments)

    yield call
    emulator.plug()


@pytest.fixture
def sdo(rtctl, net):
    return lambda *words, slave=2: rtctl("sdo", *words, "--interface", net.master, "--slave", slave)


def writes(emulator):
    return [slave.writes for slave in emulator.report().slaves]


def fill_in(path):
    blank = re.compile(r'^(\S+) = "FILL IN"', re.MULTILINE)
    path.write_text(blank.sub(lambda key: f"{key[1]} = {ANSWERS[key[1]]}", path.read_text()))


def test_looking_at_a_bus_writes_nothing_to_it(rtctl, net, config, emulator):
    before = writes(emulator)
    slaves = rtctl("scan", "--interface", net.master, "--json").json["slaves"]
    assert [(one["vendor_id"], one["is_drive"], one["profile"]) for one in slaves] == [
        (2, False, None),
        (0x400000, True, "a6ec"),
        (0x1A5, True, None),
        (0x1A5, True, None),
    ]
    row = rtctl("scan", "--interface", net.master).out.splitlines()[2]
    assert " ".join(row.split()).endswith("0x00400000 0x00000715 0x00002EF8 PREOP yes drive a6ec")
    assert rtctl("inventory", "--config", config).status == 0
    assert rtctl("init", "--interface", net.master).status == 0
    assert writes(emulator) == before


def test_an_empty_bus_and_a_wrong_name_say_what_to_try(rtctl, net, emulator):
    assert net.master in rtctl("scan", "--interface", "no-such").err
    emulator.unplug(0)
    for command in "scan", "init":
        result = rtctl(command, "--interface", net.master)
        assert result.status == 2 and "IN port" in result.err


def test_every_command_is_refused_by_name_while_the_bus_is_held(rtctl, sdo, net, config, emulator):
    with net.entered(), Segment(net.master):
        frames = emulator.report().frames
        for result in (
            sdo("read", "0x6041"),
            sdo("write", "0x607C", "1"),
            rtctl("scan", "--interface", net.master),
            rtctl("inventory", "--config", config),
            rtctl("init", "--interface", net.master),
            rtctl("recover-encoder", "--config", config, "--slave", 1, "--yes"),
        ):
            assert result.status == 2
            assert "rt-core" in result.err and f"process {os.getpid()}" in result.err
        assert emulator.report().frames == frames


def test_a_file_from_the_bus_compiles_only_once_it_is_filled_in(rtctl, net, tmp_path):
    assert rtctl("init", "--interface", net.master).status == 0
    path = tmp_path / "machine.toml"
    missing = rtctl("compile", "--config", path, "--out", tmp_path / "built")
    assert missing.status == 1
    assert all(key in missing.err for key in ANSWERS.keys() - {"lead_m_per_rev"})
    assert re.search(r'wire_counts_per_rev .*: "J2", "J3"\n', missing.err)
    fill_in(path)
    machine = compile_file(path).machine
    assert (machine.backend, machine.interface) == ("live", net.master)
    [drafted] = (tmp_path / "drives").iterdir()
    assert [axis.profile.name for axis in machine.axes] == ["a6ec", drafted.stem, drafted.stem]
    assert [slave.product_code for slave in machine.bus.unused_slaves] == [COUPLER[2]]
    assert rtctl("inventory", "--config", path, "--json").json["matches"]

    assert "--force" in rtctl("init", "--interface", net.master).err
    drafted.write_text(drafted.read_text() + "# mine\n")
    assert rtctl("init", "--interface", net.master, "--force").status == 0
    assert [one.read_text()[-7:] for one in drafted.parent.iterdir()] == ["# mine\n"]


def test_a_urdf_supplies_what_it_knows(rtctl, net, tmp_path):
    joints = (
        joint("base"),
        joint("spin", "continuous", ""),
        joint("lift", "prismatic"),
        joint("tip"),
    )
    (tmp_path / "arm.urdf").write_text(urdf(*joints))
    command = "init", "--interface", net.master, "--urdf", "arm.urdf"
    assert "4 joints to drive, and the bus 3 drives" in rtctl(*command).err
    assert [path.name for path in tmp_path.iterdir()] == ["arm.urdf"]
    assert rtctl(*command, "--joints", "base", "spin", "lift").status == 0
    path = tmp_path / "machine.toml"
    base, spin, lift = tomllib.loads(path.read_text())["axes"]
    assert "limits" not in base and len(spin["limits"]) == 3 and "lead_m_per_rev" in lift
    path.write_text(path.read_text().replace('lead_m_per_rev = "FILL IN"', "lead_m_per_rev = 1"))
    fill_in(path)
    axes = compile_file(path).machine.axes
    assert [(axis.name, axis.unit) for axis in axes] == [
        ("base", "rad"),
        ("spin", "rad"),
        ("lift", "m"),
    ]


def test_inventory_shows_both_sizes_of_a_pdo_that_differs(rtctl, net, tmp_path):
    shorter = {"extends": "a6ec_inputs", "ethercat": {"tx_pdo": 0x1B04}}
    path = tmp_path / "other.json"
    path.write_text(json.dumps(machine_document(net, profile=shorter)))
    result = rtctl("inventory", "--config", path)
    assert result.status == 2
    assert re.search("TxPDO 0x1B04 size +29 bytes +25 bytes +does not match", result.out)
    assert re.search("entry 6 +0x60F4:00, 32 bits +0x60B9:00, 16 bits", result.out)
    assert re.search(r"numerator \(0x6091:01\)|RxPDO assignment.*is set at start", result.out)


def test_inventory_names_an_object_that_the_drive_maps_wider(rtctl, config, emulator):
    emulator.resize_object(1, 0x6077, 0, 32)
    result = rtctl("inventory", "--config", config)
    emulator.resize_object(1, 0x6077, 0, 16)
    assert result.status == 2
    assert re.search("0x6077:00, 32 bits +0x6077:00, 16 bits +does not match", result.out)


def test_inventory_names_where_the_chain_ends(rtctl, config, emulator):
    emulator.unplug(3)
    result = rtctl("inventory", "--config", config, "--json")
    assert (result.status, result.json["reason"]) == (2, "declared_slave_missing")
    assert "the chain ends after slave 2" in result.err


def test_an_object_is_written_in_its_own_size_and_read_back(sdo):
    assert sdo("read", "1018:01").out == "0x1018:01 = 421 (0x000001A5, 32 bits)\n"
    assert sdo("write", "0x607C", "-5").out.endswith("-5 if signed)\n")
    assert sdo("read", "0x607C", "--type", "i32", "--json").json["value"] == -5
    assert sdo("write", "0x607C:0", "0x0", "--json").json["verified"]


@pytest.mark.parametrize(
    ("words", "slave", "expected"),
    [
        (["read", "0x5FFF"], 2, "0x5FFF:00 of slave 2 gave SDO abort 0x06020000 (the object does"),
        (["read", "24640"], 2, "in hexadecimal"),
        (["read", "0x6041", "--type", "u32"], 2, "16 bits wide"),
        (["read", "0x1000"], 0, "no CoE mailbox"),
        (["read", "0x1000"], 4, "there is no slave 4"),
        (["write", "0x6041", "1"], 2, "read-only"),
        (["write", "0x6098", "256"], 2, "no value of type u8"),
        (["write", "0x6098", "1.5"], 2, "no value of type u8"),
        (["write", "0x6040", "15"], 2, "could power the motor"),
    ],
)
def test_a_bad_transfer_is_refused_with_its_cause(sdo, words, slave, expected):
    result = sdo(*words, slave=slave)
    assert result.status == 2 and expected in result.err


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_recovering_an_encoder_asks_then_clears_it_and_removes_its_anchor(
    rtctl, sdo, config, emulator, tmp_path, monkeypatch
):
    own, other = tmp_path / "axis-0.anchor", tmp_path / "axis-1.anchor"
    own.touch(), other.touch()
    emulator.inject(BATTERY_FAILED)
    command = "recover-encoder", "--config", config, "--slave"
    assert "no encoder_recovery" in rtctl(*command, 2, "--yes").err
    assert "is no axis" in rtctl(*command, 0, "--yes").err
    before = writes(emulator)
    for answer in io.StringIO("yes\n"), Terminal("\n"):
        monkeypatch.setattr("sys.stdin", answer)
        result = rtctl(*command, 1)
        assert result.status == 2 and "Er20.8" in result.out and "--yes" in result.err
    assert own.exists() and writes(emulator) == before
    monkeypatch.setattr("sys.stdin", Terminal("yes\n"))
    assert rtctl(*command, 1).status == 0
    assert (own.exists(), other.exists()) == (False, True)
    assert sdo("read", "0x603F", "--json", slave=1).json["value"] == 0


def test_a_failed_recovery_leaves_no_anchor_either(rtctl, config, emulator, tmp_path, monkeypatch):
    installed = tmp_path / "installed" / "axis-0.anchor"
    own = tmp_path / "servocell" / "anchors" / "axis-0.anchor"
    for anchor in installed, own:
        anchor.parent.mkdir(parents=True)
        anchor.touch()
    monkeypatch.setattr("servocell.cli.host.units.ANCHORS", installed.parent)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for name in "ROSIE_RT_ANCHOR_DIR", "SUDO_USER":
        monkeypatch.delenv(name, raising=False)
    emulator.set(1, recovery_fails=True)
    result = rtctl("recover-encoder", "--config", config, "--slave", 1, "--yes")
    emulator.set(1, recovery_fails=False)
    assert result.status == 2 and "0x2031:11 reads 16" in result.err
    assert not (installed.exists() or own.exists())


def test_the_whole_journey_from_a_bare_bus_to_a_move(offline):
    with live.bench(live.document([live.drive(GENERIC), live.drive("a6ec")])) as bench:
        path = bench.folder / "machine.toml"
        with bench.net.entered():
            assert offline("init", "--interface", bench.net.master, "--out", path).status == 0
        fill_in(path)
        # Only the budgets are changed, to ones that a loaded host cannot exhaust.
        written = tomllib.loads(path.read_text())
        machine = live.document(written["axes"])
        for axis in machine["axes"]:
            axis["limits"] = live.drive()["limits"] | axis["limits"]
        with bench.cell(machine) as cell, live.powered(cell) as robot:
            assert cell.position == pytest.approx([0.25, 0.25], abs=1e-3)
            with bench.net.entered():
                refused = offline(
                    "sdo", "read", "1000", "--interface", bench.net.master, "--slave", 0
                )
            assert f"process {bench.core_pid()}" in refused.err
            robot.move_to([0.3, 0.2], speed=1)
            assert cell.position == pytest.approx([0.3, 0.2], abs=1e-3)


def test_a_profile_from_an_esi_runs_a_drive_with_several_pdos_and_no_mode(offline, tmp_path):
    pdos = (
        pdo(0x1600, CW, (0, 8)),
        pdo(0x1601, TARGET, MAX_TORQUE),
        pdo(0x1A00, SW, (0x2000, 3), (0, 5)),
        pdo(0x1A01, POSITION),
    )
    source, out = tmp_path / "drive.xml", tmp_path / "drive.json"
    source.write_text(esi(device(*pdos)))
    assert offline("profile", "from-esi", source, "--out", out).status == 0
    axis = live.drive(json.loads(out.read_text()), homing_method=37)
    del axis["collision_watchdog"]
    with live.bench(live.document([axis])) as bench, bench.cell() as cell:
        with live.powered(cell) as robot:
            robot.move_to([0.05], speed=1)
        assert cell.position == pytest.approx([0.05], abs=1e-3)
