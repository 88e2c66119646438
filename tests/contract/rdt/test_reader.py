import random
from math import inf, nan
from types import SimpleNamespace

import pytest

from servocell.contract.rdt import RdtError, place_markers, read_program
from servocell.contract.reasons import Reason
from tests.contract.rdt.bad_files import BAD_FILES
from tests.contract.rdt.files import build, edited, framed, marker, path, sample, sha


def axes(count=9, **fields):
    plain = {"unit": "rad", "sign": 1, "counts_per_unit": 1000.0}
    return [SimpleNamespace(**{"name": f"J{k}"} | plain | fields) for k in range(count)]


def refusal(data, cell=None, outputs=None):
    with pytest.raises(RdtError) as caught:
        place_markers(read_program(data, cell), 1, outputs)
    return caught.value


def eased(count, base, delta, torch=()):
    duration, samples = 0.01 * (count - 1), []
    for i in range(count):
        u = (i * 0.01) / duration
        q = [b + d * (3 * u * u - 2 * u * u * u) for b, d in zip(base, delta, strict=True)]
        qd = [d * ((6 * u - 6 * u * u) / duration) for d in delta] if 0 < i < count - 1 else []
        samples.append(sample(round(i * 0.01, 12), q, qd, i in torch))
    return samples, q


def test_the_reference_file_is_reproduced():
    base = [0.1, -0.25, 0.5, -0.75, 1.0, -1.25, 0.0, 0.7853981633974483, -0.5]
    move, end = eased(5, base, [0.02, -0.01, 0.005, 0.0, 0.015, -0.02, 0.0, 0.01, 0.0])
    weld, _ = eased(6, end, [0.001, 0.0005, 0.0, -0.001, 0.0, 0.0002, 0, 0, 0], range(1, 5))
    data = build(
        move,
        weld,
        kinds=["freespace", "weld"],
        sources=["move-1", "seam-4b1df2"],
        plan_id="reference-plan-0001",
        program_id="reference-program",
        program_digest="sha256:" + "ab" * 32,
        manifest_revision=7,
        plan_revision=3,
    )
    assert sha(data) == "sha256:45a0960f4bd2e58db6edecd5147704949001e6786f3d6be4ff382a2561efe7c0"
    program = read_program(data)
    digest = "sha256:ea9641e180f5587714a52927ab18f3cc4babc75ae8696ed0bc9b9184fa136990"
    assert program.source_digest == program.normalised_digest == digest
    assert program.time_ns.tolist() == [n * 10_000_000 for n in range(10)]
    assert program.segment_starts.tolist() == [0, 4]
    assert program.torch


def test_the_seam_and_marker_digests_are_reproduced():
    def dwells(**fields):
        return build(path(0, 0), path(5e-4, 5e-4), kinds=["dwell"] * 2, sources="ab", **fields)

    plain, data = read_program(dwells()), dwells(process_markers=[marker(1, 0, "gas")])
    marked = read_program(data)
    assert [plain.source_digest, plain.normalised_digest, marked.normalised_digest] == [
        "sha256:0ddc4120189d72fac28f1e6224abee5ac40b8d9262ecca6d9a29ff70e7048f2b",
        "sha256:5e61aa3d9f8c7839151488717f8e9d8df4f964e53791200c756ba9d821e4f853",
        "sha256:cef006aeb7c02575be4eecc517cd5e4427b0acd025006b80abd1e604b3414af8",
    ]
    assert marked.source_digest == sha(data)


@pytest.mark.parametrize("reason", BAD_FILES)
def test_each_bad_file_gets_its_reason(reason):
    assert refusal(BAD_FILES[reason](), axes()).reason == reason


@pytest.mark.parametrize(
    "value",
    [b"1.0", b"1e0", b"true", b'"1"', b"-1", b"18446744073709551616", b"NaN", b"[" * 9999],
    ids=lambda value: value[:20],
)
def test_a_revision_must_be_an_unsigned_integer(value):
    data = edited(build(), b'"plan_revision":1', b'"plan_revision":' + value)
    assert refusal(data).reason == "header_json_invalid"


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"3.0", b"1e999"), (b"3.0", b"9" * 400), (b'"plan"', b'"\\ud800"'), (b'"plan"', b'"\xff"')],
    ids=["infinite", "huge", "half a character", "not UTF-8"],
)
def test_a_header_holds_only_real_numbers_and_text(old, new):
    assert refusal(edited(build(), old, new)).reason == "header_json_invalid"


def test_header_keys_match_in_any_case_and_the_last_wins():
    keys = b'"PLAN_ID":"a","plan_id":"b","Plan_Id":"c","other":[{}],"process_markers":null'
    data = edited(edited(build(), b'"plan_id":"plan"', keys), b"3.0", b"3")
    assert read_program(data).header.plan_id == "c"
    assert refusal(framed(b"{}")).reason == "dense_schema_mismatch"


STILL = path(0, 0)
LONG = path(*[0] * 7000)  # hashed in threads, and checked in several pieces


@pytest.mark.parametrize(
    ("segments", "changes", "start"),
    [
        (
            [STILL, STILL],
            {"segments.0.block.sha256": "", "segments.1.kind": ""},
            "block_sha256_mismatch: segment 0: ",
        ),
        (
            [STILL, STILL],
            {"segments.1.block.sha256": "", "segments.0.kind": ""},
            "kind_invalid: segment 0: ",
        ),
        ([[sample(0, flags=4)] * 2], {"segments.0.block.sha256": ""}, "block_sha256_mismatch"),
        ([LONG, path(nan, 0)], {"trajectory_digest": ""}, "trajectory_digest_mismatch: the"),
        ([LONG, path(nan, 0)], {"segments.1.block.sha256": ""}, "block_sha256_mismatch: segment 1"),
        ([STILL, path(nan, 0)], {"segments.0.duration_s": 1}, "duration_mismatch: segment 0: "),
        ([path(0, 1, inf)], {}, "nonfinite_sample: segment 0: sample 2"),
        ([[sample(0, [0, nan], [4]), sample(0.01)]], {}, "qd_limit_exceeded"),
        ([[sample(0, flags=1), sample(nan)]], {}, "torch_outside_weld"),
        ([[sample(0), sample(0.02, [1])]], {}, "time_grid_invalid"),
        ([[sample(0), sample(0.01, [1]), sample(5)]], {}, "q_step_exceeded"),
        ([path(*[0] * 2048, 1)], {}, "q_step_exceeded: segment 0: sample 2048"),
        ([STILL, path(8e-4, 8e-4), path(16e-4, 16e-4)], {}, "boundary_q_discontinuity: segment 0"),
        ([path(0, 0.037), path(0.0379, 0.0379)], {}, "q_step_exceeded: segment 0: sample 1"),
    ],
)
def test_the_first_failure_in_the_formats_order_is_the_answer(segments, changes, start):
    assert refusal(build(*segments, changes=changes)).text.startswith(start)


def test_equality_with_a_threshold_passes():
    edge = [sample(0, qd=[1e-6]), sample(0.01, [1.25 * 3.0 * 0.01], [3.0]), sample(0.02)]
    assert len(read_program(build(edge, path(1e-3, 1e-3))).time_ns) == 4


def test_a_moving_seam_reports_its_gap_in_counts():
    data = build(STILL, path(0.25, 0.25), [sample(0, [0.75], [1]), sample(0.01, [0.75])], mask=3)
    text = "segment_boundary_discontinuous: boundary=1 gap_counts=[500 0]"
    assert refusal(data, axes(2)).text == text


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (axes(10), "dense_axis_map_requires_nine_ids"),
        (axes(unit="m"), "dense_axis_map_requires_nine_ids"),
        (axes(name="J"), "invalid_dense_axis_map"),
        (axes(sign=0), "invalid_dense_axis_map"),
        (axes(counts_per_unit=nan), "invalid_dense_axis_map"),
        (axes(1), "unmapped_dense_axis: source axis 2 is commanded but the cell maps 1 axes"),
        (axes(2), "unmapped_dense_axis: source axis 4 moves but the cell maps 2 axes"),
    ],
)
def test_columns_must_fit_the_cells_rotary_axes(cell, text):
    data = build([sample(0, [0, 0, 7]), sample(0.01, [0, 0, 7, 1e-9])], mask=3)
    assert refusal(data, cell).text == text


def test_seams_close_as_a_backward_walk_would_close_them():
    rng = random.Random(1)
    for _ in range(300):
        segments = [
            [
                [rng.choice([0.0, -0.0, 5e-13, 2e-4]), rng.choice([0.0, -0.0, 1e-7, end or 0.1])]
                for end in [1e-7, *[0] * rng.randrange(3), 1e-7]
            ]
            for _ in range(rng.randint(1, 5))
        ]

        def packed(segments=segments):
            return build(
                *([sample(i * 0.01, [q], [v]) for i, (q, v) in enumerate(s)] for s in segments)
            )

        program = read_program(packed())
        for index in range(len(segments) - 1, 0, -1):
            start, end = segments[index][0], segments[index - 1][-1][0]
            start[1] = 0.0
            for row in reversed(segments[index - 1]):
                if abs(row[1]) > 1e-6 or abs(row[0] - end) > 1e-12:
                    break
                row[:] = start
        assert program.normalised_digest == read_program(packed()).source_digest
        rows = [row for rows in segments for row in rows[:-1]] + [segments[-1][-1]]
        assert program.positions[:, 0].tolist() == [q for q, _ in rows]
        assert program.velocities[:, 0].tolist() == [v for _, v in rows]


def test_times_round_half_away_from_zero():
    program = read_program(build([sample(0), sample(2.5e-9)], dt_s=2.5e-9))
    assert program.time_ns.tolist() == [0, 3]


OUTPUTS = [SimpleNamespace(name="gripper", torch=False), SimpleNamespace(name="arc", torch=True)]


@pytest.mark.parametrize(
    ("markers", "outputs", "text"),
    [
        ([marker(action="torch")] * 25, OUTPUTS, "io_marker_invalid"),
        ([marker(segment=-1)], [], "io_marker_invalid"),
        ([marker(action="")], [], "io_marker_invalid"),
        ([marker(action="torch", value=False)], [], "process_io_executor_not_qualified"),
        ([marker()], [], "io_not_configured"),
        ([marker(action="arc"), marker(action="other")], OUTPUTS, "io_torch_unqualified"),
        ([marker(action="other"), marker(action="arc")], OUTPUTS, "io_marker_invalid"),
        ([marker(0, 1), marker(1, 0)], OUTPUTS, "io_marker_invalid"),
    ],
)
def test_markers_are_checked_in_order(markers, outputs, text):
    assert refusal(build(STILL, STILL, process_markers=markers), outputs=outputs).text == text


def test_mutated_files_only_ever_get_a_documented_refusal():
    rng, reasons = random.Random(2), set()
    segments = [path(0, 0.01, 0.02), path(0.02, 0.02)]
    sound = build(*segments, process_markers=[marker()])
    words = [b"", b"-", b"9" * 19, b"null", b"[", b"1e308", b"\xff", b"\\"]
    for _ in range(3000):
        if rng.random() < 0.5:
            end = 4 + int.from_bytes(sound[:4])
            at = rng.randrange(4, end)
            header = sound[4:at] + rng.choice(words) + sound[at + rng.randrange(3) : end]
            data = framed(header, sound[end:])
        else:  # under correct digests, so that the motion checks see it
            changed = [[bytearray(record) for record in samples] for samples in segments]
            record, at = rng.choice(rng.choice(changed)), rng.randrange(19) * 8
            record[at : at + 2] = rng.choice([rng.randbytes(2), b"\x7f\xf0", b"\x3f\x80"])
            data = build(*changed)
        try:
            place_markers(read_program(data, axes()), 1, OUTPUTS)
        except RdtError as error:
            reasons.add(Reason(error.reason))
    assert len(reasons) > 15
