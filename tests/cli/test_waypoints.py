import os
import pty
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest

from servocell.contract.codes import MotionMode
from tests.cli.bench import LEASE_MS, RTCTL, records_since
from tests.daemons import PATIENCE_S, clean_environment, eventually


def test_typed_waypoints_are_passed_in_one_move(rtctl, cell):
    cursor = cell.telemetry_cursor()
    result = rtctl("move-through", "0.1", "-0.1", "then", "J2=6deg", "then", "j1=0")
    assert result.status == 0, result.err
    assert cell.position == pytest.approx([0, np.radians(6)], abs=1e-3)
    records = records_since(cell, cursor)
    moving = records[records["active_mode"] == MotionMode.TRAJECTORY]
    assert len(set(moving["active_traj_id"])) == 1


@pytest.mark.parametrize(
    "text",
    [
        "J1,J2\n0.05,0\n0,0.05\n",
        "J1,J2\n0,0.05\n",
        "\ufeffPick\r\nNo;Time;j2 (rad);J1\r\n1;9;0;0,05\r\n2;3;0,05;0\r\n",
    ],
)
def test_waypoints_come_from_a_sheet_with_or_without_times(rtctl, cell, folder, text):
    (folder / "path.csv").write_text(text)
    result = rtctl("move-through", "--file", folder / "path.csv")
    assert result.status == 0, result.err
    assert cell.position == pytest.approx([0, 0.05], abs=1e-3)


def test_bad_waypoints_are_refused_before_control_is_taken(rtctl, cell, folder):
    (folder / "far.csv").write_text("J2\n0\n45\n")
    generation = cell.status().generations.grant
    for arguments, message in [
        ([], "either waypoints"),
        (["0.1", "then"], "Give either values"),
        (["0", "0", "then", "J2=3"], "J2: "),
        (["--file", folder / "far.csv"], "line 3: J2 is 45 rad"),
    ]:
        result = rtctl("move-through", *arguments)
        assert (result.status, message in result.err) == (2, True), result.err
    assert cell.status().generations.grant == generation


def test_keys_slow_pause_resume_and_halt_a_move(daemons, cell):
    def press(key, until):
        eventually(lambda: until(cell.diagnostics().playback) or not os.write(keys, key))

    def drain():
        with suppress(OSError):
            while os.read(keys, 4096):
                pass

    keys, terminal = pty.openpty()
    in_the_foreground = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    arguments = "move", 1.9, "--speed", 0.002, "--socket", daemons.socket, "--lease-ms", LEASE_MS
    command = [sys.executable, "-c", in_the_foreground, *RTCTL, *map(str, arguments)]
    env = clean_environment() | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen(command, stdin=terminal, env=env) as move:
        os.close(terminal)
        (reader := threading.Thread(target=drain)).start()
        try:
            eventually(lambda: cell.diagnostics().playback.rate == 1)
            press(b"-", lambda playback: playback.speed < 1)
            press(b" ", lambda playback: playback.paused and not playback.rate)
            press(b"r", lambda playback: playback.rate > 0)
            press(b"q", lambda playback: not playback.rate)
            assert move.wait(PATIENCE_S) == 2
        finally:
            move.kill()
    reader.join()
    os.close(keys)
    assert (cell.diagnostics().owner, cell.diagnostics().last_halt) == (None, "on_path")
