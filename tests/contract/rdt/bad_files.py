"""One minimal file for each reason, in a cell with nine rotary axes and pair revision 1."""

from math import nan

from tests.contract.rdt.files import build, framed, marker, path, sample

_START = sample(0)

# Each value makes the file, since one of them is 38 MB.
BAD_FILES = {
    "body_too_large": lambda: b"time,J1\n",
    "header_truncated": lambda: b"\0\0",
    "header_json_invalid": lambda: framed(b"{"),
    "dense_schema_mismatch": lambda: build(schema="other"),
    "axis_count_mismatch": lambda: build(changes={"axes.axis_count": 6}),
    "sample_encoding_mismatch": lambda: build(changes={"sample_encoding.record_bytes": 152}),
    "limits_invalid": lambda: build(changes={"limits.max_abs_qd_rad_s.8": 0}),
    "time_grid_invalid": lambda: build([_START, sample(0.02)]),
    "segments_empty": lambda: build(segments=[]),
    "segment_index_out_of_order": lambda: build(changes={"segments.0.index": 1}),
    "kind_invalid": lambda: build(kinds=["arc"]),
    "segment_too_short": lambda: build(path(0)),
    "block_layout_invalid": lambda: build(changes={"segments.0.block.byte_offset": 1}),
    "blob_length_mismatch": lambda: build()[:-1],
    "block_sha256_mismatch": lambda: build(changes={"segments.0.block.sha256": ""}),
    "reserved_flags_set": lambda: build([_START, sample(0.01, flags=2)]),
    "total_sample_count_mismatch": lambda: build(changes={"sampling.total_sample_count": 3}),
    "sample_count_overflow": lambda: build([_START] * 250_001),
    "trajectory_digest_mismatch": lambda: build(trajectory_digest=""),
    "nonfinite_sample": lambda: build(path(0, nan)),
    "qd_limit_exceeded": lambda: build([_START, sample(0.01, qd=[3.1])]),
    "torch_outside_weld": lambda: build([_START, sample(0.01, flags=1)]),
    "q_step_exceeded": lambda: build(path(0, 0.04)),
    "boundary_qd_nonzero": lambda: build([_START, sample(0.01, qd=[0.1])]),
    "boundary_q_discontinuity": lambda: build(path(0, 0), path(0.002, 0.002)),
    "segment_boundary_discontinuous": lambda: build(
        [_START, sample(0.01, qd=[0.1])], path(0.5, 0.5)
    ),
    "duration_mismatch": lambda: build(changes={"segments.0.duration_s": 0.02}),
    "program_identity_missing": lambda: build(plan_id=""),
    "io_marker_invalid": lambda: build(process_markers=[marker(sample=2)]),
    "manifest_revision_mismatch": lambda: build(manifest_revision=2),
    "process_io_executor_not_qualified": lambda: build(
        [_START, sample(0.01, flags=1)], kinds=["weld"]
    ),
}
