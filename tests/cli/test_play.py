import numpy as np
import pytest

import servocell
from servocell.contract.codes import MotionMode
from tests.cli.bench import records_since


def program(path, end, **options):
    """J1 from 0.1 to `end` in a second, in as few samples as are smooth."""
    u = np.linspace(0, 1, 101)
    positions = np.column_stack([0.1 + (end - 0.1) * (3 * u**2 - 2 * u**3), 0 * u])
    path.write_bytes(servocell.write_program(positions, program_id="test", **options))
    return path


def test_a_spreadsheet_is_played_smoothly_from_its_first_row(rtctl, cell, folder):
    sheet = folder / "pick.csv"
    sheet.write_text("\ufeffPick;;\r\n;Time (ms);j2 [deg]\r\n0;500;5\r\n1;800;7,5\r\n2;1200;-2\r\n")
    cursor, before = cell.telemetry_cursor(), cell.position
    result = rtctl("play", sheet)
    assert (result.status, result.err) == (0, "")
    assert cell.position == pytest.approx([before[0], np.radians(-2)], abs=1e-3)
    records = records_since(cell, cursor)
    played = records[records["active_mode"] == MotionMode.TRAJECTORY]
    rates = played["ax"]["target_velocity_counts_per_s"][:, 1] * cell.axes.resolution[1]
    gaps_s = np.diff(played["t_ns"]) / 1e9
    assert (np.abs(np.diff(rates)) <= 10 * gaps_s + 1e-3).all()


def test_rows_that_start_at_speed_are_eased_in(rtctl, cell, folder):
    (folder / "line.csv").write_text("t,J1\n0,0\n0.1,0.1\n0.2,0.2\n")
    result = rtctl("play", folder / "line.csv", "--approach-speed", 1)
    assert (result.status, "not 0.20 s" in result.err) == (0, True)
    assert cell.position[0] == pytest.approx(0.2, abs=1e-3)


def test_rows_may_lie_exactly_on_a_limit(rtctl, cell, folder):
    (folder / "edge.csv").write_text("t,J2\n0,1\n0.2,0.95\n0.4,1\n0.5,1\n")
    result = rtctl("play", folder / "edge.csv", "--approach-speed", 1)
    assert result.status == 0, result.err
    assert cell.position[1] == pytest.approx(1, abs=1e-3)


def test_a_program_is_played_from_its_first_sample(rtctl, cell, folder):
    assert rtctl("play", program(folder / "a.RDT", 0.3)).status == 0
    assert cell.position == pytest.approx([0.3, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("far.csv", "far.csv: line 4: J2 is 1.5 rad, outside"),
        ("fast.csv", "fast.csv: line 3: J1 would need 5 rad/s"),
        ("fast.rdt", "J1: "),
        ("text.rdt", "text.rdt: "),
        ("missing.csv", "missing.csv: No such file"),
    ],
)
def test_a_bad_file_is_refused_before_anything_has_power(rtctl, cell, folder, name, message):
    (folder / "far.csv").write_text("t,J2\n0,0\n1,0.5\n9,1.5\n")
    (folder / "fast.csv").write_text("t,J1\n0,0\n0.1,0.5\n")
    (folder / "text.rdt").write_text("t,J1\n0,0\n0.1,0.5\n")
    program(folder / "fast.rdt", 1.9)
    cursor = cell.telemetry_cursor()
    result = rtctl("play", folder / name)
    assert (result.status, message in result.err) == (2, True), result.err
    assert not records_since(cell, cursor)["axis_enable_mask"].any()


def test_check_judges_the_file_and_with_a_machine_its_limits(offline, folder, machine_file):
    good, fast = program(folder / "good.rdt", 0.3), program(folder / "fast.rdt", 1.9)
    assert offline("check", good, "--config", machine_file, "--json").json["samples"] == 101
    assert "Add --config" in offline("check", fast).out
    refused = offline("check", fast, "--config", machine_file)
    assert (refused.status, "native_limit_exceeded" in refused.err) == (1, True)
    assert "manifest_revision_mismatch" in offline("check", good, "--pair-revision", 7).err
    good.write_bytes(good.read_bytes()[:-1])
    assert offline("check", good, "--json").json["reason"] == "blob_length_mismatch"
