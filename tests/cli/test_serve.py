import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

import servocell
from servocell.cli import serve
from tests.cli.bench import LEASE_MS, MACHINE, finished, press_ctrl_c, started, state_of
from tests.daemons import eventually


@contextmanager
def up(folder, *arguments, env=None):
    """Gives the process, and its daemons' ids by name. Its temporary files go in `folder`."""
    with started("up", *arguments, env={"TMPDIR": str(folder), **(env or {})}) as process:
        yield process, eventually(lambda: daemons_of(process))


def daemons_of(process):
    assert process.poll() is None, process.communicate()
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    found = {
        name: int(pid)
        for pid in children
        for name in ("core", "control")
        if f"servocell.{name}.main" in Path(f"/proc/{pid}/cmdline").read_text()
    }
    return len(found) == 2 and found


def wait_until_ready(process):
    assert "ready" in process.stdout.readline()


def leftovers(folder):
    return [path for path in folder.rglob("*") if path != folder / "servocell"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_up_serves_until_a_signal_and_leaves_nothing(folder, machine_file, number):
    with up(folder, "--config", machine_file, "--pair-id", "line-3") as (process, daemons):
        wait_until_ready(process)
        with servocell.connect() as cell:
            binding = cell.binding()
        assert (binding.pair_id, binding.revision) == ("line-3", 1)
        for pid in daemons.values():
            assert "/dev/shm" not in Path(f"/proc/{pid}/maps").read_text()
        os.killpg(process.pid, number)
        assert finished(process)[0] == 0
    assert not any(map(state_of, daemons.values()))
    assert not leftovers(folder)


def test_a_home_that_a_fault_took_comes_back_with_the_same_zero(folder, machine_file, offline):
    with up(folder, "--config", machine_file) as (process, _):
        wait_until_ready(process)
        patient = "--lease-ms", str(LEASE_MS)
        assert offline("move", "0.01", *patient).status == 0
        assert offline("inject", "lost-frames", "30").status == 0
        eventually(lambda: offline("status", "--json").json["core"]["home_valid_mask"] == 0)
        eventually(lambda: offline("recover", *patient).status == 0)
        moved = offline("move", "0.01", "--relative", "--json", *patient)
        assert moved.json["position"]["J1"] == pytest.approx(0.02, abs=1e-3)


def test_ctrl_c_during_the_first_compile_leaves_nothing(folder, tmp_path):
    cold = {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_DISABLE_JIT": "0"}
    with up(folder, "--socket", folder / "new" / "api.sock", env=cold) as (process, daemons):
        assert "compiling" in process.stderr.readline()
        press_ctrl_c(process)
        assert finished(process)[:2] == (0, "")
    assert not any(map(state_of, daemons.values()))
    assert not leftovers(folder)


def test_the_daemons_die_with_up_and_the_next_start_tidies_up(folder, machine_file, offline):
    with up(folder, "--config", machine_file) as (process, daemons):
        wait_until_ready(process)
        second = offline("up")
        assert (second.status, "already running" in second.err) == (3, True)
        assert offline("status").status == 0
        process.kill()
        eventually(lambda: all(state_of(pid) in (None, "Z") for pid in daemons.values()))
    with up(folder, "--config", machine_file) as (process, daemons):
        wait_until_ready(process)
        os.kill(daemons["control"], signal.SIGKILL)
        status, _, err = finished(process)
    assert (status, "rt-control was ended by signal 9" in err) == (1, True)
    assert not any(map(state_of, daemons.values()))
    assert not leftovers(folder)


def test_up_says_so_when_the_core_dies(folder, machine_file):
    with up(folder, "--config", machine_file) as (process, daemons):
        os.kill(daemons["core"], signal.SIGKILL)
        status, _, err = finished(process)
    assert (status, "rt-core was ended by signal 9" in err) == (1, True)
    assert not any(map(state_of, daemons.values()))
    assert not leftovers(folder)


def test_a_live_machine_is_simulated_only_when_asked(offline, monkeypatch, machine_file):
    compilation = serve.compile_file(machine_file)
    compilation.machine.backend = "live"
    monkeypatch.setattr(serve, "compile_file", lambda *_: compilation)
    refused = offline("up", "--config", machine_file)
    assert (refused.status, "add --backend simulation" in refused.err) == (2, True)
    assert "this machine is a simulation" in offline("up", "--backend", "live").err


def test_up_refuses_a_bad_file_or_address_before_it_starts_anything(offline, folder):
    (folder / "bad.toml").write_text(MACHINE.replace("max_velocity", "max_velocty"))
    bad = offline("up", "--config", folder / "bad.toml")
    assert (bad.status, "max_velocty" in bad.err) == (1, True)
    assert "at most 107 bytes" in offline("up", "--socket", folder / ("x" * 120)).err
    assert offline("up", "--socket", folder / "bad.toml").status == 2
    assert leftovers(folder) == [folder / "bad.toml"]


def test_run_becomes_the_core(folder, machine_file):
    socket = folder / "core.sock"
    with started(
        "run", "--config", machine_file, "--backend", "ipc-only", "--socket", socket
    ) as core:
        eventually(socket.exists)
        assert "servocell.core.main" in Path(f"/proc/{core.pid}/cmdline").read_text()
        core.terminate()
        assert finished(core)[0] == 0
