"""The digests that identify a program."""

import hashlib
import struct

import msgspec

from servocell.contract.rdt.header import COLUMNS, SCHEMA, Header, SegmentEntry


def digest(*parts: bytes | memoryview) -> str:
    sha256 = hashlib.sha256()
    for part in parts:
        sha256.update(part)
    return f"sha256:{sha256.hexdigest()}"


def block_of(segment: SegmentEntry, blocks: memoryview) -> memoryview:
    return blocks[segment.block.byte_offset :][: segment.block.byte_length]


def content_digest(header: Header, blocks: memoryview) -> str:
    """Covers what decides the motion, and leaves out the program's ids and its markers."""
    grid = COLUMNS, header.axes.axis_mask, header.sampling.dt_s, len(header.segments)
    parts: list[bytes | memoryview] = [SCHEMA.encode(), struct.pack(">xQQdQ", *grid)]
    for segment in header.segments:
        parts += _counted(segment.kind), _counted(segment.source_id)
        parts += segment.sample_count.to_bytes(8), block_of(segment, blocks)
    return digest(*parts, struct.pack(f">Q{COLUMNS}d", COLUMNS, *header.limits.max_abs_qd_rad_s))


def with_markers(content: str, header: Header) -> str:
    markers = header.process_markers
    return digest(content.encode(), msgspec.json.encode(markers)) if markers else content


def _counted(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes(8) + encoded
