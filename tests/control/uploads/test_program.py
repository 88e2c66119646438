import io
import os

import numpy as np
import pytest

from servocell.config.compiler import builtin_cell
from servocell.contract.codes import Limit
from servocell.contract.layout import dtype_of
from servocell.contract.rdt import Marker, Segment, write_program
from servocell.contract.wire import ProcessMarker, ProgramLimitViolation
from servocell.control.uploads import open_program
from servocell.core.plans import check_plan
from servocell.ipc.messages import Knot
from servocell.ipc.requests import Violation
from tests.contract.rdt.files import build, path, sample

CELL = builtin_cell().machine
STILL = Segment(np.zeros((3, 9)))


def plan_of(upload, axes=9):
    plan = os.pread(upload.fd, 1 << 20, 0)
    knots = np.frombuffer(plan, dtype_of(Knot), upload.points)
    return knots, *np.frombuffer(plan, offset=knots.nbytes).reshape(2, upload.points, axes)


def test_markers_become_output_bits_at_their_points():
    markers = [Marker(1, 0, "valve", True), Marker(0, 2, "gripper"), Marker(1, 2, "gripper", True)]
    data = write_program([STILL, STILL], markers=markers)
    with open_program(io.BytesIO(data), CELL, 1) as upload:
        knots, _, _ = plan_of(upload)
    assert knots["io_mask"].tolist() == [0, 0, 3, 0, 1]
    assert knots["io_values"].tolist() == [0, 0, 2, 0, 1]
    program = upload.program
    assert program.process_markers[0] == ProcessMarker(20_000_000, 1, 0, "valve", True)
    assert (program.segments, program.samples, program.normalised_samples) == (2, 6, 5)
    assert program.requires_process_io
    assert upload.late_refusal is None


def test_columns_skip_linear_axes():
    cell = builtin_cell().machine
    cell.axes = cell.axes[:3]
    cell.axes[1].unit = "m"
    data = write_program([[0.1, 0.2]] * 2, limits=[0.5, 0.6])
    with open_program(io.BytesIO(data), cell) as upload:
        assert plan_of(upload, 3)[1].tolist() == [[0.1, 0, 0.2]] * 2
    assert upload.program.axis_mask == 0b101
    assert upload.velocity_limits == [0.5, cell.axes[1].max_velocity, 0.6]


def test_a_wrong_revision_waits_for_the_limits():
    with open_program(io.BytesIO(write_program(STILL)), CELL, 2) as upload:
        assert upload.late_refusal.error == "manifest_revision_mismatch"
        assert check_plan(CELL, upload.fd, upload.points, upload.velocity_limits) is None


@pytest.mark.parametrize(
    ("data", "error", "kind"),
    [
        (
            build(path(2.9999, 2.9999), path(2.9999, 3.0001)),
            "native_limit_exceeded: segment=1 sample=1 axis=J1",
            "position",
        ),
        (
            build([sample(0), sample(0.01, [0.001], [0.2]), sample(0.02, [0.002])]),
            "native_limit_exceeded: segment=0 sample=1 axis=J1",
            "acceleration",
        ),
        (build(path(0, 0.03), path(0.03, 0.03)), "native_segment_rate_exceeded", "velocity"),
        (build(path(3.1, 3.1001)), "outside_limits_outward", None),
        (
            build([sample(0), sample(1e10)], dt_s=1e10),
            "time_grid_invalid: segment=0 sample=1",
            None,
        ),
        (
            build(*[[sample(0), sample(6e9)]] * 2, dt_s=6e9),
            "time_grid_invalid: segment=1 sample=1",
            None,
        ),
    ],
    ids=["position", "acceleration", "rate", "outward", "long segment", "long program"],
)
def test_the_cores_findings_become_the_documented_refusals(data, error, kind):
    with open_program(io.BytesIO(data), CELL) as upload:
        violation = check_plan(CELL, upload.fd, upload.points, upload.velocity_limits)
    refusal = upload.limit_refusal(violation)
    assert refusal.error == error
    assert (refusal.data and refusal.data.limit_violation.kind) == kind


def test_the_interval_into_a_seam_belongs_to_the_earlier_segment():
    with open_program(io.BytesIO(write_program([STILL, STILL])), CELL) as upload:
        refusal = upload.limit_refusal(Violation(Limit.VELOCITY, 2, 5, 4.0, 3.0))
        unprintable = upload.limit_refusal(Violation(Limit.POSITION, 0, 0, np.inf, 3.0))
    assert refusal.data.limit_violation == ProgramLimitViolation(
        "velocity", 0, 2, "J6", 4.0, 3.0, "rad/s"
    )
    assert unprintable.error == "native_limit_exceeded: segment=0 sample=0 axis=J1"
    assert unprintable.data is None
