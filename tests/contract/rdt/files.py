"""Builds .rdt files byte by byte, apart from the writer, so that they can be as bad as needed."""

import hashlib
import json
import struct

SCHEMA = "robot.v4.dense-joint-trajectory.v1"


def sha(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def sample(t, q=(), qd=(), flags=0):
    """Columns that are left out are zero."""
    return struct.pack(">19dB", t, *[*q, *[0] * 9][:9], *[*qd, *[0] * 9][:9], flags)


def path(*positions):
    """A segment's samples, at rest, with these positions in the first column."""
    return [sample(index * 0.01, [q]) for index, q in enumerate(positions)]


def marker(segment=0, sample=0, action="gripper", value=True):
    return {"segment": segment, "sample": sample, "action": action, "value": value}


def build(*segments, kinds=None, sources=None, mask=511, dt_s=0.01, changes=(), **fields):
    """`changes` maps paths in the header, such as "axes.axis_count", to what replaces them."""
    segments = segments or [path(0, 0)]
    blocks = [b"".join(samples) for samples in segments]
    content = [SCHEMA.encode(), b"\0", struct.pack(">QQdQ", 9, mask, dt_s, len(segments))]
    entries, offset = [], 0
    for index, (samples, block) in enumerate(zip(segments, blocks, strict=True)):
        kind, source = kinds[index] if kinds else "freespace", sources[index] if sources else ""
        for text in kind.encode(), source.encode():
            content += struct.pack(">Q", len(text)), text
        content += struct.pack(">Q", len(samples)), block
        entries.append(
            {
                "index": index,
                "kind": kind,
                "source_id": source,
                "sample_count": len(samples),
                "duration_s": round((len(samples) - 1) * dt_s, 12),
                "block": {"byte_offset": offset, "byte_length": len(block), "sha256": sha(block)},
            }
        )
        offset += len(block)
    header = {
        "schema": SCHEMA,
        "plan_id": "plan",
        "program_id": "program",
        "program_digest": "digest",
        "trajectory_digest": sha(b"".join(content) + struct.pack(">Q9d", 9, *[3.0] * 9)),
        "manifest_revision": 1,
        "plan_revision": 1,
        "created_at": "2026-09-01T00:00:00Z",
        "axes": {
            "axis_count": 9,
            "axis_mask": mask,
            "position_unit": "rad",
            "velocity_unit": "rad_s",
        },
        "sampling": {
            "dt_s": dt_s,
            "total_sample_count": sum(map(len, segments)),
            "total_duration_s": round(sum(entry["duration_s"] for entry in entries), 12),
        },
        "limits": {"max_abs_qd_rad_s": [3.0] * 9},
        "segments": entries,
        "sample_encoding": {"encoding": "f64-be-aos.v1", "record_bytes": 153},
    } | fields
    for place, value in dict(changes).items():
        *parents, last = (int(key) if key.isdigit() else key for key in place.split("."))
        target = header
        for key in parents:
            target = target[key]
        target[last] = value
    return framed(json.dumps(header, separators=(",", ":")).encode(), b"".join(blocks))


def framed(header, blocks=b""):
    return struct.pack(">I", len(header)) + header + blocks


def edited(data, old, new):
    """The file with a piece of its header's text replaced."""
    end = 4 + int.from_bytes(data[:4])
    assert old in data[4:end]
    return framed(data[4:end].replace(old, new, 1), data[end:])
