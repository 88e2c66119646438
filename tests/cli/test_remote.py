import json
import subprocess
import sys

import pytest

from servocell import pki
from tests.cli.bench import LEASE_MS, finished, press_ctrl_c, started
from tests.remote import RemoteCell, free_port, remote_cell


@pytest.fixture(scope="module")
def far(machine_file):
    with remote_cell(machine_file) as running:
        yield running


@pytest.fixture
def remotely(offline, far):
    def call(*arguments):
        result = offline(*arguments, *far.flags(), "--json", "--timeout", 60)
        assert result.status == 0, result.err
        return result.out and json.loads(result.out.splitlines()[-1])

    return call


def test_certificates_are_made_revoked_and_refused_with_a_cause(offline, folder):
    path = folder / "pki"
    for arguments in ("init", path, "cell-a"), ("issue-client", path, "a"), ("revoke", path, "a"):
        assert offline("pki", *arguments).status == 0
    assert "Re-signed" in offline("pki", "crl", path).out
    for arguments, cause in [
        (("init", path, "cell-a"), "exists already"),
        (("issue-client", path, "../a"), "client id"),
        (("crl", folder), "is not a PKI folder"),
    ]:
        result = offline("pki", *arguments)
        assert result.status == 2 and cause in result.err


def test_motion_and_observation_work_remotely(remotely):
    lease = "--lease-ms", LEASE_MS
    assert remotely("move", 0.05, *lease)["position"]["J1"] == pytest.approx(0.05, abs=1e-3)
    assert (
        remotely("jog", "J2=0.1", "--duration", 0.3, "--lifetime", 2, *lease)["position"]["J2"] > 0
    )
    assert remotely("jog-status")["JogGeneration"] >= 1
    for command in ["status"], ["describe"], ["events"], ["telemetry", "summary"], ["jog-clock"]:
        assert remotely(*command)


def test_single_calls_jog_remotely(remotely):
    remotely("move", 0, "--lease-ms", LEASE_MS)
    grant = remotely("acquire", "--lease-ms", LEASE_MS)
    fence = "--session", grant["session"], "--generation", grant["generation"]
    remotely("enable", "--axis-mask", 3, *fence)
    remotely("arm", *fence)
    while any(axis["readiness"] != "ready" for axis in remotely("status")["axes"]):
        remotely("renew", *fence)
    handle = remotely("begin-jog", "--axis-mask", 1, *fence)["handle"]
    remotely("update-jog", 0.05, "--jog-generation", handle, "--sequence", 1, *fence)
    remotely("release", *fence)
    assert 0.01 < remotely("status")["axes"][0]["logical_target"] <= 0.101


def test_half_a_remote_address_never_reaches_the_local_cell(offline, far):
    for flags in far.flags()[1:], far.flags()[:3], [*far.flags(), "--socket", far.socket]:
        result = offline("move", 1, *flags)
        assert result.status == 2 and "all of --remote" in result.err


def test_up_takes_a_pki_folder_and_the_values_that_linkcheck_proposes(
    remotely, offline, machine_file, folder
):
    report = remotely("linkcheck", "--duration", 0.2)
    assert report["max_uncertainty_ns"] > report["round_trip_max_ns"] > 0
    authority = pki.init(folder / "pki", "cell-b", "127.0.0.1")
    pki.issue_client(authority.path, "pendant")
    cell = RemoteCell(folder / "control.sock", free_port(), authority)
    listener = "--remote-listen", f"127.0.0.1:{cell.port}", "--remote-pki", authority.path
    arguments = "--config", machine_file, "--socket", cell.socket, *listener, *report["flags"]
    with started("up", *arguments) as up:
        assert any(" ".join(report["flags"]) in line for line in up.stdout)
        result = offline("jog", 0.1, "--duration", 0.2, "--lease-ms", LEASE_MS, *cell.flags())
        assert result.status == 0, result.err
        press_ctrl_c(up)
        assert finished(up)[0] == 0
    assert "needs --remote-listen" in offline("up", *listener[2:]).err
    assert "needs --remote-pki" in offline("up", *listener[:2]).err
    assert "are for 'cell-b'" in offline("up", *listener, "--pair-id", "cell-a").err


def run_alone(prelude, *arguments, status=0):
    script = f"{prelude}; from servocell.cli.main import run; sys.exit(run(sys.argv[1:]))"
    command = [sys.executable, "-c", f"import sys; {script}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


def forbidding(modules):
    return f"sys.modules.update(dict.fromkeys({modules.split()}))"


def test_status_loads_nothing_heavy(far):
    heavy = forbidding("numpy numba aiohttp cryptography websockets ssl")
    run_alone(heavy, "status", "--socket", far.socket)


def test_a_remote_jog_needs_nothing_that_only_unix_has(far):
    unix = forbidding("fcntl termios resource pwd grp uvloop numba")
    prelude = f"{unix}; import os, socket; del socket.AF_UNIX, os.getuid; import servocell.aio"
    run_alone(prelude, "jog", 0.01, "--duration", 0.1, "--lease-ms", LEASE_MS, *far.flags())


@pytest.mark.parametrize(("command", "answer"), [("scan", "needs Linux"), ("stauts", "status?")])
def test_elsewhere_a_command_for_linux_or_a_slip_gets_a_plain_answer(command, answer):
    elsewhere = f"{forbidding('pysoem')}; sys.platform = 'darwin'"
    assert answer in run_alone(elsewhere, command, status=2)
