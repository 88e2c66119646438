"""A live cell on emulated slaves, with budgets that a loaded host cannot exhaust."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import servocell
from tests.daemons import PATIENCE_S, clean_environment, eventually, short_folder
from tests.network import emulated, veth_namespace

MS = 1_000_000
CYCLE_NS = 4 * MS
SERVO = {"extends": "cia402_sim_servo", "simulation_only": False}
TERMINAL = {
    "profile": {"extends": "dio_terminal", "vendor_id": 2, "product_code": 7},
    "inputs": [{"name": "consent", "bit": 0}],
    "outputs": [{"name": "valve", "bit": 1, "readback_bit": 5}],
}


def drive(profile=SERVO, **fields):
    return {
        "profile": profile,
        "type": "rotary",
        "wire_counts_per_rev": 131072,
        "motor_encoder_counts_per_rev": 131072,
        "wire_revs_per_axis_rev": 10,
        "sign": 1,
        "require_home": True,
        "home_position": 0.0,
        "max_acceleration": 20.0,
        "brake": {"present": False},
        "collision_watchdog": {
            "torque_abs_max_raw": 1000,
            "following_error_counts_max": 10**6,
            "sustained_cycles": 1000,
        },
        "limits": {
            "min": -2.0,
            "max": 2.0,
            "max_velocity": 1.0,
            "jog_acceleration": 20.0,
            "max_target_lead": 1.0,
            "following_error": 1.0,
            "following_error_timeout_ms": 1000,
            "completion_tolerance": 0.001,
            "completion_timeout_ms": 10_000,
        },
    } | fields


def document(drives, terminal=False, **fields):
    """`drives` is a count, or a list from `drive`. The terminal comes after them."""
    drives = [drive()] * drives if isinstance(drives, int) else drives
    lost_frames = {"in_a_row": 100, "span_ns": 1000 * MS, "per_1000_cycles": 100}
    return {
        "backend": "live",
        "cycle_ns": CYCLE_NS,
        "max_cycle_lateness_ns": 249 * MS,
        "control": {"max_grant_lease_ns": 10_000 * MS, "max_jog_input_age_ns": 2000 * MS},
        "runtime": {"telemetry": {"retention_ms": 20_000}},
        "drive_supervision": {"enable_timeout_ms": 5000},
        "bus_bringup": {"wait_before_safeop_ms": 0},
        "axes": [{"name": f"J{i + 1}", "slave_position": i} | d for i, d in enumerate(drives)],
        **({"io": TERMINAL | {"slave_position": len(drives)}} if terminal else {}),
        **fields,
        "bus": {"lost_frames": lost_frames} | fields.get("bus", {}),
    }


class Bench:
    """A cable with an emulator at its far end."""

    def __init__(self, net, folder, machine):
        self.net, self.folder = net, folder
        self.file = self.write(machine, "machine.json")
        self.socket, self.log = folder / "control.sock", folder / "log"
        self.environment = clean_environment() | {"ROSIE_RT_ANCHOR_DIR": str(folder / "anchors")}

    def write(self, machine, name):
        (self.folder / name).write_text(json.dumps(machine))
        return self.folder / name

    @contextmanager
    def started(self, machine=None):
        """`rtctl up`, by default on the machine that is emulated."""
        file = self.write(machine, "other.json") if machine else self.file
        command = [*self.net.prefix, sys.executable, "-m", "servocell.cli.main", "up"]
        command += ["--config", file, "--interface", self.net.master, "--without-realtime"]
        command += ["--socket", self.socket]
        with (
            self.log.open("w") as log,
            subprocess.Popen(command, env=self.environment, stdout=log, stderr=log) as process,
        ):
            try:
                eventually(lambda: "is ready" in self.log.read_text() or process.poll() is not None)
                self.process = process
                yield process
            finally:
                process.terminate()
                process.wait(PATIENCE_S)
                print(self.log.read_text())

    @contextmanager
    def cell(self, machine=None):
        with self.started(machine) as process:
            assert process.poll() is None, self.log.read_text()
            with servocell.connect(self.socket) as cell:
                yield cell

    def refusal(self, machine=None):
        """What `rtctl up` says as it gives up."""
        with self.started(machine) as process:
            assert process.poll() == 1
        assert "Traceback" not in self.log.read_text()
        return self.log.read_text()

    def core_pid(self):
        pid = self.process.pid
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_child = f"\nPPid:\t{pid}\n" in (entry / "status").read_text()
                if is_child and "servocell.core.main" in (entry / "cmdline").read_text():
                    return int(entry.name)
        raise AssertionError("rt-core is not running")


@contextmanager
def bench(machine, **options):
    with veth_namespace() as net, short_folder() as folder:
        made = Bench(net, folder, machine)
        with emulated(net, made.file, **options) as made.emulator:
            yield made


@contextmanager
def powered(cell):
    with cell.control("test", lease_ms=10_000) as robot:
        robot.home(rezero=True)
        robot.power_on()
        yield robot
