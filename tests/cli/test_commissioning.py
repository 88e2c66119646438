import os
import pty

import pytest

import servocell
from tests.cli.bench import LEASE_MS, finished, started
from tests.daemons import eventually, running_cell


@pytest.fixture(scope="module")
def unhomed(machine_file):
    with running_cell(machine_file) as daemons, servocell.connect(daemons.socket) as cell:
        yield cell, ("--socket", daemons.socket, "--lease-ms", LEASE_MS)
        core = cell.status().core
        assert not (core.home_epoch or core.axis_enable_mask or core.safety_fault_mask)


def test_a_timed_jog_stops_at_its_distance_and_homes_nothing(offline, unhomed):
    cell, link = unhomed
    before = cell.position
    result = offline("commissioning-jog", "j2", "-90deg", "--duration", 3.5, *link)
    assert result.status == 0 and "J2: -0.1 rad/s, at most 0.2 rad either way" in result.err
    assert "J2 moved -0.2000 rad  (as far as one jog goes" in result.out
    assert cell.position - before == pytest.approx([0, -0.2], abs=1e-3)


def test_by_key_it_moves_only_while_keys_come(unhomed):
    cell, link = unhomed
    keys, terminal = pty.openpty()
    with started("commissioning-jog", "J1", *link, stdin=terminal) as jog:
        assert "at most" in jog.stderr.readline() and "Hold" in jog.stderr.readline()
        assert not cell.status().core.axis_enable_mask
        start = cell.position[0]
        eventually(lambda: os.write(keys, b"+") and cell.position[0] > start + 0.005)
        eventually(lambda: cell.diagnostics().axes[0].commanded_velocity == 0)
        assert cell.status().core.axis_enable_mask == 1
        eventually(lambda: os.write(keys, b"q") and jog.poll() is not None)
        status, out, _ = finished(jog)
    os.close(keys), os.close(terminal)
    assert (status, "J1 moved +0." in out) == (0, True)
    assert not cell.status().core.axis_enable_mask


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["J1"], "A jog needs an end"),
        (["J1", "--duration", 1], "needs a velocity"),
        (["J9", "0.1", "--duration", 1], "no axis 'J9'"),
        (["J1", "5mm", "--duration", 1], "'5mm' is not a value"),
        (["J1", "0.1", "0.1", "--duration", 1], "0.1"),
    ],
)
def test_a_bad_command_is_refused_before_control_is_taken(offline, unhomed, arguments, message):
    cell, link = unhomed
    generation = cell.status().generations.grant
    result = offline("commissioning-jog", *arguments, *link)
    assert (result.status, message in result.err) == (2, True), result.err
    assert cell.status().generations.grant == generation
