import numpy as np
import pytest

import servocell
from servocell.cli.failure import Failure
from servocell.cli.tool import completed
from tests.cli.bench import LEASE_MS
from tests.client.cartesian.arms import patient_cell
from tests.daemons import running_cell


def test_the_tool_is_shown_moved_along_a_line_and_jogged(offline, tmp_path):
    def drive(*arguments):
        return offline(*arguments, *link, "--lease-ms", LEASE_MS)

    def pose(*options):
        return offline("pose", "--json", *options, *link).json

    with running_cell(patient_cell(tmp_path)) as daemons, servocell.connect(daemons.socket) as cell:
        link = "--socket", daemons.socket, "--timeout", 60
        assert "not trusted" in offline("pose", *link).err
        for command, option in ("move-linear", "--relative"), ("jog-tool", "--duration=1"):
            refused = drive(command, "z=-5cm", option)
            assert (refused.status, "[singular]" in refused.err) == (2, True)
            assert "Power on" not in refused.out and cell.diagnostics().owner is None
        assert pose("--tip", 0, -0.1, 0.1)["position"] == pytest.approx([0, -0.1, 1.6], abs=1e-3)

        assert drive("move", 0, 0.2, 0.8, 0, 0.4).status == 0
        before = pose()
        assert drive("move-linear", "Y=20mm", "yaw=3deg", "--velocity", "200mm/s").status == 0
        after = pose()
        assert after["position"] == pytest.approx(
            np.add(before["position"], [0, 0.02, 0]), abs=1e-3
        )
        assert after["rpy"] == pytest.approx([0, 1.4, np.radians(3)], abs=5e-3)

        jog = "jog-tool", "z=-20mm", "--frame", "tool", "--duration", 0.3, "--lifetime", 2
        assert drive(*jog).status == 0
        start = servocell.Pose.from_quaternion(after["position"], after["quaternion"])
        moved = (start.inverse() @ servocell.Pose(pose()["position"])).position
        assert moved[2] < -0.001 and moved[:2] == pytest.approx([0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "any of x, y, z, roll"),
        (["0.5"], "not '0.5'"),
        (["x=1", "X=2"], "x is given twice"),
        (["x=5deg"], "x: '5deg' is not a value"),
        (["yaw=1", "--relative"], "rx, ry, rz"),
        (["z=1", "--frame", "tool"], "goes with --relative"),
        (["yaw=1", "--position-only"], "leave out yaw"),
        (["rz=270deg", "--relative"], "less than 180deg"),
        (["z=1", "--velocity", "0"], "above 0"),
    ],
)
def test_a_pose_that_is_badly_typed_is_refused_without_a_cell(offline, arguments, message):
    result = offline("move-linear", *arguments)
    assert (result.status, message in result.err) == (2, True), result.err


def test_a_roll_or_yaw_that_is_only_noise_is_never_kept():
    level = servocell.Pose.from_rpy([1, 0, 2], [0, np.pi / 2, 0]).moved(angular=[1e-6, 0, 1e-6])
    keep = np.nan
    for rpy in [keep, 1.4, keep], [keep, keep, 0], [0, 1.4, keep]:
        with pytest.raises(Failure, match="Give both"):
            completed(np.array([keep, keep, keep, *rpy]), level)
    tilted = completed(np.array([keep, keep, keep, 0, 1.4, 0]), level)
    assert [*tilted.position, *tilted.rpy] == pytest.approx([1, 0, 2, 0, 1.4, 0])
    lowered = completed(np.array([keep, keep, 1.5, keep, keep, keep]), level)
    assert lowered.matrix == pytest.approx(level.moved([0, 0, -0.5]).matrix, abs=1e-12)
