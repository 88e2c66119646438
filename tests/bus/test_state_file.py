import os
import re
import signal
import subprocess
import sys

import pytest

from servocell.bus.simulation import Simulation
from servocell.contract.injection import Collision, DriveAlarm, LostFrames, PowerLoss
from tests.bus.bench import BRAKE, MS, Bench, machine


@pytest.fixture
def path(tmp_path):
    return tmp_path / "drives"


def leave_at(path, counts):
    simulation = Simulation(machine(), path)
    simulation.set_position(0, counts)
    simulation.close()


@pytest.mark.parametrize("restart_ns", [MS, 10**12 + 200 * MS, 10**14])
async def test_a_drive_keeps_all_but_its_power_over_a_restart(path, restart_ns):
    cell = machine(home_position=0.5)
    first = Bench(cell, now_ns=10**12, state_file=path)
    await first.simulation.download(0, 0x60C2, 1, b"\x04")
    first.run(mode=6).enable().run(40, cw=0x1F)
    first.run(30, mode=8, cw=0x0F, target_pos=777, target_vel=55)
    count = first["continuous_pos"]
    first.simulation.close()

    second = Bench(cell, now_ns=restart_ns, state_file=path)
    assert (second.state, second["pos"], second["continuous_pos"]) == ("disabled", 777, count)
    assert second["sw"] & 0x8000
    assert (second.drive.controlword, second.drive.target_velocity) == (0x0F, 55)
    assert await second.simulation.upload(0, 0x60C2, 1) == b"\x04"
    second.simulation.close()


def test_a_killed_core_leaves_the_pose_and_frees_the_file(path):
    script = (
        "import os, sys, pathlib; from tests.bus.bench import Bench\n"
        "Bench(state_file=pathlib.Path(sys.argv[1])).enable().run(30, target_pos=4321)\n"
        "os.kill(os.getpid(), 9)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    killed = subprocess.run([sys.executable, "-c", script, path], env=environment)
    assert killed.returncode == -signal.SIGKILL
    bench = Bench(state_file=path)
    assert (bench.state, bench["pos"]) == ("disabled", 4321)
    bench.simulation.close()


def test_a_restart_ends_injected_causes_but_not_the_fault(path):
    first = Bench(state_file=path)
    for injection in DriveAlarm(0), PowerLoss(), Collision(0), LostFrames(1000):
        first.inject(injection)
    first.run(5).simulation.close()
    second = Bench(state_file=path)
    assert second.state == "fault"
    assert second.run(cw=0x80).enable().run(30, target_pos=50)["pos"] == 50
    second.simulation.close()


@pytest.mark.parametrize(
    ("cell", "position"),
    [
        (machine(max_velocity=1, brake=BRAKE), 99),
        (machine(2), 0),
        (machine(sign=-1), 0),
        (machine(counts_per_unit=1000), 0),
    ],
)
def test_only_other_axes_start_afresh(path, cell, position):
    leave_at(path, 99)
    bench = Bench(cell, state_file=path)
    assert bench["pos"] == position
    bench.simulation.close()


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:100], lambda data: data + b"more", lambda data: b""]
)
def test_a_file_of_another_size_starts_afresh(path, spoil):
    leave_at(path, 99)
    path.write_bytes(spoil(path.read_bytes()))
    bench = Bench(state_file=path)
    assert bench["pos"] == 0
    bench.simulation.close()


def test_some_other_file_is_never_overwritten(path):
    path.write_text("[[axes]]")
    with pytest.raises(OSError, match=f"not a simulation state file.*{re.escape(str(path))}"):
        Simulation(machine(), path)
    assert path.read_text() == "[[axes]]"


def test_two_cores_never_share_a_file(path):
    first = Simulation(machine(), path)
    with pytest.raises(OSError, match=f"in use by another core: {re.escape(str(path))}"):
        Simulation(machine(2), path)
    assert first.bus.drive_count == 1
    first.close()
    Simulation(machine(), path).close()
