"""`rtctl emulate` on a veth, against pysoem and tshark, neither of which knows anything of it."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
from contextlib import closing, contextmanager

import pysoem
import pytest

from servocell.cli.main import run
from servocell.config.compiler import builtin_cell
from servocell.cycle.jit import PACKAGE
from tests.bus.bench import LIMITS
from tests.daemons import eventually
from tests.network import emulated, lacking, veth_namespace

CELL = PACKAGE / "config/cell/cell.toml"
ETHERCAT = builtin_cell().machine.axes[0].profile.ethercat
# SOEM sends from 01:01:01:01:01:01, and a slave must leave that bit as it is.
SOEMS_OWN_ADDRESS = "Source MAC must not be a group address: IEEE 802.3-2002, Section 3.2.3(b)"


@pytest.fixture(scope="module")
def net():
    with veth_namespace() as net:
        yield net


@pytest.fixture(scope="module")
def emulator(net):
    with emulated(net, CELL, extra=[(0, 0x2, 0x044C2C52)], quirks={"noiseless": True}) as emulator:
        yield emulator


@pytest.fixture(autouse=True)
def patient_soem():
    timeouts = pysoem.settings.timeouts
    before, timeouts.ret = timeouts.ret, 200_000  # A busy host must not pass for a lost frame.
    yield
    timeouts.ret = before


@pytest.fixture
def master(net, emulator):
    emulator.power_cycle()
    with net.entered(), closing(pysoem.Master()) as master:
        master.open(net.master)
        yield master


@contextmanager
def lone_master(folder, **machine):
    """In PREOP, on a bus of its own."""
    (folder / "machine.json").write_text(json.dumps({"backend": "simulation", **machine}))
    with (
        veth_namespace() as net,
        emulated(net, folder / "machine.json"),
        net.entered(),
        closing(pysoem.Master()) as master,
    ):
        master.open(net.master)
        master.config_init()
        master.manual_state_change = True
        yield master


def write_mapping(drive, assignment, pdo, layout):
    drive.sdo_write(assignment, 0, b"\0")
    drive.sdo_write(pdo, 0, b"\0")
    for subindex, entry in enumerate(layout, 1):
        drive.sdo_write(pdo, subindex, struct.pack("<BBH", entry.bits, entry.subindex, entry.index))
    drive.sdo_write(pdo, 0, bytes([len(layout)]))
    drive.sdo_write(assignment, 1, struct.pack("<H", pdo))
    drive.sdo_write(assignment, 0, b"\1")


def bring_up(master):
    assert master.config_init() == 11
    assert master.state_check(pysoem.PREOP_STATE, 5_000_000) == pysoem.PREOP_STATE
    master.manual_state_change = True
    drives = master.slaves[1:10]
    for drive in drives:
        write_mapping(drive, 0x1C12, 0x1600, ETHERCAT.rx_layout)
        write_mapping(drive, 0x1C13, 0x1A00, ETHERCAT.tx_layout)
    assert master.config_map() == 9 * (ETHERCAT.output_bytes + ETHERCAT.input_bytes) + 2
    assert master.config_dc()
    for slave in master.slaves:
        slave.set_watchdog("processdata", 0)

    def synchronised(drive):  # A stall can put SOEM's start time in the past.
        drive.dc_sync(True, 1_000_000)
        now_ns, start_ns = (struct.unpack("<q", drive._fprd(at, 8))[0] for at in (0x910, 0x990))
        return start_ns > now_ns

    for drive in drives:
        eventually(lambda drive=drive: synchronised(drive))
    for state in pysoem.SAFEOP_STATE, pysoem.OP_STATE:
        master.state = state
        master.write_state()
        cycle_until(master, lambda state=state: master.read_state() == state)


def cycle_until(master, condition):
    def cycle():
        master.send_processdata()
        return master.receive_processdata(200_000) == master.expected_wkc and condition()

    eventually(cycle)


def move(master, drive, target):
    for controlword, state in (0x06, 0x21), (0x07, 0x23), (0x0F, 0x27):
        drive.output = struct.pack("<Hiib", controlword, target, 0, 8)
        cycle_until(master, lambda state=state: drive.input[0] & 0x6F == state)
    cycle_until(master, lambda: struct.unpack_from("<i", drive.input, 2) == (target,))


def test_soem_finds_the_slaves_their_objects_and_their_delays(master):
    master.config_init()
    assert [slave.name for slave in master.slaves] == (
        ["coupler"] + ["cia402_sim_servo"] * 9 + ["dio_terminal"]
    )
    assert (master.slaves[0].man, master.slaves[0].id) == (0x2, 0x044C2C52)
    assert master.slaves[1].sdo_read(0x1008, 0) == b"cia402_sim_servo"
    with pytest.raises(pysoem.SdoError) as refusal:
        master.slaves[1].sdo_write(0x6041, 0, b"\0\0")
    assert refusal.value.abort_code == 0x06010002
    master.config_dc()
    delays = [struct.unpack("<I", slave._fprd(0x928, 4))[0] for slave in master.slaves[:10]]
    assert delays == list(range(0, 6000, 600))


def test_soem_moves_a_drive_and_rtctl_injects_faults(master, emulator, capsys):
    bring_up(master)
    drive, terminal = master.slaves[2], master.slaves[10]
    move(master, drive, 5000)
    terminal.output = b"\x01"
    cycle_until(master, lambda: terminal.input[0] & 0x10)
    assert emulator.report().slaves[2].syncs_with_one_target > 0

    def inject(*words):
        return run(["inject", *words, "--emulator", str(emulator.path)])

    assert inject("drive-alarm", "j2", "--code", "0x3210") == 0
    cycle_until(master, lambda: drive.input[7:9] == b"\x10\x32")
    emergencies = []
    drive.add_emergency_callback(emergencies.append)
    assert drive.sdo_read(0x603F, 0) == b"\x10\x32"
    assert [each.error_code for each in emergencies] == [0x3210]
    assert inject("drive-alarm", "J2", "--clear") == inject("push", "J1", "1deg") == 0

    assert inject("unplug", "4") == 0
    master.send_processdata()
    assert master.receive_processdata(2_000_000) == 9
    assert inject("plug") == inject("power-cycle", "1") == 0
    eventually(lambda: emulator.report().slaves[1].al_state == pysoem.INIT_STATE)

    assert inject("collision", "J77") == inject("unplug", "11") == 2
    assert "no slave 11" in capsys.readouterr().err


def test_soem_transfers_a_long_mapping_whole_and_in_segments(tmp_path):
    padding = [{"semantic": "", "index": 0, "subindex": 0, "bits": 8}] * 40
    layout = [
        {"semantic": each.semantic, "index": each.index, "subindex": 0, "bits": each.bits}
        for each in ETHERCAT.rx_layout
    ]
    profile = {
        "extends": "cia402_sim",
        "ethercat": {"complete_access": True, "rx_layout": layout + padding},
    }
    (tmp_path / "drives").mkdir()
    (tmp_path / "drives/long.json").write_text(json.dumps(profile))
    with lone_master(tmp_path, axes=[{"profile": "long", "limits": LIMITS}]) as master:
        whole = struct.pack("<H42I", 42, 0x60400010, *[8] * 40, 0x607A0020)
        master.slaves[0].sdo_write(0x1600, 0, whole, ca=True)
        assert master.slaves[0].sdo_read(0x1600, 0, ca=True) == whole
        assert master.config_map() == 46 + 7


def test_soem_maps_a_terminal_without_a_mailbox_from_its_eeprom(tmp_path):
    (tmp_path / "drives").mkdir()
    profile = {"vendor_id": 2, "product_code": 3, "rx_sync": 0, "tx_sync": 1}
    (tmp_path / "drives/plain.json").write_text(json.dumps(profile))
    io = {"profile": "plain", "outputs": [{"name": "valve", "bit": 1, "readback_bit": 5}]}
    with lone_master(tmp_path, axes=[{"profile": "cia402_sim", "limits": LIMITS}], io=io) as master:
        master.config_map()
        terminal = master.slaves[1]
        terminal.set_watchdog("processdata", 0)
        terminal.output = b"\x02"
        for state in pysoem.SAFEOP_STATE, pysoem.OP_STATE:
            terminal.state = state
            terminal.write_state()

        def reads_back():
            master.send_processdata()
            return master.receive_processdata(200_000) == 3 and terminal.input == b"\x20"

        eventually(reads_back)


def test_tshark_decodes_every_reply_without_complaint(net, master, tmp_path):
    if not shutil.which("tshark"):
        lacking("this test needs the program 'tshark'")
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as tap:
        tap.setsockopt(socket.SOL_SOCKET, 33, 1 << 27)  # SO_RCVBUFFORCE
        tap.bind((net.master, 0x88A4))
        bring_up(master)
        move(master, master.slaves[1], 100)
        master.slaves[1].sdo_read(0x1008, 0)
        with pytest.raises(pysoem.SdoError):
            master.slaves[1].sdo_read(0x5000, 0)
        tap.setblocking(False)
        capture, count = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1), 0
        with pytest.raises(BlockingIOError):
            while frame := tap.recv(2048):
                capture += struct.pack("<8xII", len(frame), len(frame)) + frame
                count += 1
    (tmp_path / "replies.pcap").write_bytes(capture)

    fields = ["-e", "frame.protocols", "-e", "_ws.expert.message", "-e", "ecat_mailbox.coe.sdoidx"]
    command = ["tshark", "-r", tmp_path / "replies.pcap", "-T", "fields", *fields]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [line.split("\t") for line in output.splitlines()]
    assert len(rows) == count > 1000
    assert [row for row in rows if ":ecat" not in row[0] or "malformed" in row[0]] == []
    assert {row[1] for row in rows} <= {"", SOEMS_OWN_ADDRESS}
    assert "0x1008" in {row[2] for row in rows}


def test_rubbish_on_the_socket_is_refused_and_the_emulator_carries_on(emulator):
    for rubbish in b"\xff\n", b'{"type": "Unplug"}\n', b"[" * 60_000 + b"\n":
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(str(emulator.path))
            link.sendall(rubbish)
            assert b"not an order" in link.recv(1000)
    assert len(emulator.report().slaves) == 11
    assert emulator.path.stat().st_mode & 0o777 == 0o600


def test_it_ends_cleanly_and_takes_its_socket_away():
    with veth_namespace() as net, emulated(net, CELL) as emulator:
        os.kill(emulator.pid, signal.SIGINT)
        eventually(lambda: not emulator.path.exists())
        with pytest.raises(ConnectionError, match="no emulator answers"):
            emulator.report()


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--interface", "nothing"], "there is no network interface 'nothing'"),
        (["--extra", "1:2"], "give POSITION:VENDOR:PRODUCT"),
        (["--quirk", "never_syncs"], "is not a quirk such as"),
        (["--quirk", "9:homing_fails=true"], "no quirk 'homing_fails' there"),
    ],
)
def test_bad_flags_are_refused_with_their_cause(net, flags, why, capsys):
    interface = [] if "--interface" in flags else ["--interface", net.slaves]
    with net.entered():
        assert run(["emulate", *interface, *flags]) == 2
    assert why in capsys.readouterr().err


def test_an_interface_that_is_no_veth_needs_the_users_word(net, monkeypatch, capsys):
    served = []
    monkeypatch.setattr("servocell.bus.ethercat.interface.is_veth", lambda name: False)
    monkeypatch.setattr("servocell.bus.emulator.server.serve", lambda *all: served.append(all[1]))
    with net.entered():
        assert run(["emulate", "--interface", net.slaves]) == 2
        assert "is not a veth" in capsys.readouterr().err
        assert not served
        assert run(["emulate", "--interface", net.slaves, "--real-interface"]) == 0
    assert served == [net.slaves]
