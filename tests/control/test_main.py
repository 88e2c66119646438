"""The real process: its exit status, and what it leaves behind."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys

from servocell.control.main import Exit, main
from tests.daemons import clean_environment, eventually, running_cell


def get(path, route):
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(str(path))
        connection.request("GET", route)
        return json.load(connection.getresponse())["data"]


def test_a_bad_flag_is_named_and_gives_status_1(caplog, tmp_path):
    assert (
        main(
            ["--socket", str(tmp_path / "s"), "--pair-id", "cell-a", "--configuration-sha256", "0"]
        )
        == Exit.FAILED
    )
    assert "--pair-revision" in caplog.text


def test_a_second_daemon_gives_status_3_and_a_signal_ends_the_first_cleanly():
    with running_cell() as cell:
        digest = get(cell.socket, "/v1/describe")["configuration_sha256"]
        command = [sys.executable, "-m", "servocell.control.main", "--socket", cell.socket]
        command += ["--core-socket", cell.folder / "core.sock", "--configuration-sha256", digest]
        command += ["--backend", "simulation", "--pair-id", "a", "--pair-revision", "1"]
        second = subprocess.run(command, capture_output=True, env=clean_environment(), check=False)
        assert second.returncode == Exit.SOCKET_TAKEN
        assert (
            second.stderr.decode() == f"rt-control: socket owned by a live process: {cell.socket}\n"
        )

        os.kill(cell.control_pid, signal.SIGINT)
        waiting = os.WEXITED | os.WNOHANG | os.WNOWAIT
        ended = eventually(lambda: os.waitid(os.P_PID, cell.control_pid, waiting))
        assert (ended.si_code, ended.si_status) == (os.CLD_EXITED, Exit.STOPPED)
        assert not [*cell.folder.glob("control.sock*"), *cell.folder.glob("jog.sock*")]
