from math import nan

import numpy as np
import pytest

from servocell.contract.rdt import Marker, Segment, read_program, write_program


def test_what_is_written_is_read_back():
    rng = np.random.default_rng(3)
    for _ in range(100):
        width, dt_s = rng.integers(1, 10), rng.choice([0.001, 0.004, 0.01, 1 / 30])
        place, segments = rng.normal(size=width), []
        for _ in range(rng.integers(1, 5)):
            steps = rng.uniform(-dt_s, dt_s, (rng.integers(2, 30), width))
            steps[0] = 0
            velocities = steps / dt_s
            velocities[-1] = 0
            segments.append(Segment(place + steps.cumsum(axis=0), velocities, "weld", "naht-ü"))
            place = segments[-1].positions[-1]
        markers = (Marker(len(segments) - 1, 1, "gripper", True),)
        program = read_program(write_program(segments, dt_s=dt_s, markers=markers))
        for start, segment in zip(program.segment_starts, segments, strict=True):
            rows = slice(start, start + len(segment.positions))
            assert np.array_equal(program.positions[rows, :width], segment.positions)
            assert np.array_equal(program.velocities[rows, :width], segment.velocities)
        assert np.allclose(np.diff(program.time_ns), dt_s * 1e9, rtol=0, atol=1)
        assert not program.positions[:, width:].any()
        assert program.header.axes.axis_mask == 2**width - 1
        assert program.header.process_markers == markers


def test_estimated_velocities_follow_the_path_and_keep_a_hold_still():
    program = read_program(write_program([0, 0.01, 0.03, 0.04, 0.04, 0.04, 0.05]))
    assert program.velocities[:, 0] == pytest.approx([0, 1.5, 1.5, 0, 0, 0, 0])


def test_default_ids_follow_the_content():
    first, second = (read_program(write_program([0, q])).header for q in (0.01, 0.02))
    assert first.plan_id != second.plan_id
    assert first.program_digest != second.program_digest


def test_numpy_scalars_are_accepted():
    markers = [Marker(np.int64(0), np.int32(1), "valve", np.True_)]
    data = write_program([0, 0], markers=markers, manifest_revision=np.uint64(4))
    assert read_program(data).header.process_markers == (Marker(0, 1, "valve", True),)


@pytest.mark.parametrize(
    ("motion", "options", "message"),
    [
        ([], {}, "segments_empty"),
        ([[0, 0]], {}, "segment_too_short"),
        (np.zeros((0, 3)), {}, "segment_too_short"),
        (np.zeros((2, 10)), {}, "1 to 9 columns"),
        ([[0, 0], [0]], {}, "no table of numbers"),
        (np.zeros(250_001), {}, "sample_count_overflow"),
        ([0, 0, nan, 0], {}, "nonfinite_sample: segment 0: sample 2: J1"),
        ([0, 0.5], {}, "q_step_exceeded"),
        ([0, 0], {"velocities": [0, 0, 0]}, r"velocities \(3, 1\)"),
        ([0, 0], {"velocities": [0, 1]}, "boundary_qd_nonzero"),
        ([0, 0], {"dt_s": 0}, "time_grid_invalid"),
        ([0, 0], {"dt_s": nan}, "time_grid_invalid"),
        ([0, 0], {"dt_s": 1e-10}, "time_grid_invalid"),
        ([0, 0], {"dt_s": 1e10}, "time_grid_invalid"),
        ([0, 0], {"limits": [1, 2]}, "limits_invalid"),
        ([0, 0], {"limits": np.inf}, "limits_invalid"),
        ([0, 0], {"program_id": ""}, "program_id is empty"),
        ([0, 0], {"manifest_revision": -1}, "manifest_revision"),
        ([0, 0], {"markers": [Marker(0, 2, "a", True)]}, "no sample 2 in segment 0"),
        ([Segment([0, 0]), Segment([1, 1])], {}, "boundary_q_discontinuity: segment 1"),
        ([Segment([0, 0]), Segment(np.zeros((2, 2)))], {}, "same number of columns"),
        ([Segment([0, 0]), [0, 0]], {}, "nothing but Segment"),
        ([Segment([0, 0])] * 7000, {}, "too many segments"),
    ],
)
def test_a_program_that_cannot_be_written_says_why(motion, options, message):
    with pytest.raises(ValueError, match=message):
        write_program(motion, **options)
