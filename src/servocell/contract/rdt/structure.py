"""Checks that a file's bytes are what its header says."""

import numpy as np

from servocell.contract.rdt.digests import block_of, content_digest, digest
from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.header import (
    COLUMNS,
    ENCODING,
    KINDS,
    LENGTH_BYTES,
    MAX_FILE_BYTES,
    MAX_HEADER_BYTES,
    MAX_SAMPLES,
    RECORD,
    SCHEMA,
    TORCH_FLAG,
    Header,
    SampleEncoding,
    SegmentEntry,
    parse_header,
)


def split_file(data: memoryview) -> tuple[Header, memoryview]:
    """The header, sound in itself, and the blocks that follow it."""
    if len(data) > MAX_FILE_BYTES:
        raise RdtError("body_too_large", explanation=f"a file has at most {MAX_FILE_BYTES} bytes")
    length = int.from_bytes(data[:LENGTH_BYTES])
    if len(data) >= LENGTH_BYTES and length > MAX_HEADER_BYTES:
        explanation = (
            f"the file announces a header of {length} bytes, above the cap of {MAX_HEADER_BYTES}: "
            "it is not an .rdt file, or it has too many segments and markers"
        )
        raise RdtError("body_too_large", explanation=explanation)
    end = LENGTH_BYTES + length
    if len(data) < end:
        raise RdtError("header_truncated", f"the file ends after {len(data)} bytes")
    header = parse_header(bytes(data[LENGTH_BYTES:end]))
    check_header(header)
    return header, data[end:]


def check_header(header: Header) -> None:
    if header.schema != SCHEMA:
        raise RdtError("dense_schema_mismatch", f"schema is {header.schema!r:.80}, not {SCHEMA}")
    if (count := header.axes.axis_count) != COLUMNS:
        raise RdtError("axis_count_mismatch", f"axis_count is {count}, not {COLUMNS}")
    if header.sample_encoding != SampleEncoding(ENCODING, RECORD.itemsize):
        detail = f"samples must be {ENCODING} records of {RECORD.itemsize} bytes"
        raise RdtError("sample_encoding_mismatch", detail)
    limits = header.limits.max_abs_qd_rad_s
    if len(limits) != COLUMNS or not all(0 < limit < np.inf for limit in limits):
        raise RdtError("limits_invalid", "every column needs one finite, positive speed limit")
    if not 0 < header.sampling.dt_s < np.inf:
        raise RdtError("time_grid_invalid", f"dt_s is {header.sampling.dt_s}; it must be positive")
    if not header.segments:
        raise RdtError("segments_empty", "the program has no segment")


def check_layout(header: Header, blocks: memoryview) -> None:
    """Everything about the blocks but their hashes, which take far longer.

    A failure here still gives way to a wrong hash that the format checks before it.
    """
    whole = len(blocks) // RECORD.itemsize
    reserved = np.flatnonzero(np.frombuffer(blocks, RECORD, whole)["flags"] > TORCH_FLAG)
    first_reserved = int(reserved[0]) if len(reserved) else whole
    samples = placed = 0
    try:
        for index, segment in enumerate(header.segments):
            _check_entry(index, segment, samples, whole)
            placed += 1
            if first_reserved < samples + segment.sample_count:
                detail = f"sample {first_reserved - samples} sets a flag other than the torch"
                raise RdtError("reserved_flags_set", detail, index)
            samples += segment.sample_count
        _check_totals(header, samples, len(blocks))
    except RdtError:
        check_block_digests(header.segments[:placed], blocks)
        raise


def check_block_digests(segments: tuple[SegmentEntry, ...], blocks: memoryview) -> None:
    for segment in segments:
        if (found := digest(block_of(segment, blocks))) != segment.block.sha256:
            raise RdtError("block_sha256_mismatch", f"the block hashes to {found}", segment.index)


def check_content_digest(header: Header, blocks: memoryview) -> None:
    if (found := content_digest(header, blocks)) != header.trajectory_digest:
        raise RdtError("trajectory_digest_mismatch", f"the content hashes to {found}")


def _check_entry(index: int, segment: SegmentEntry, earlier: int, whole: int) -> None:
    count = segment.sample_count
    if segment.index != index:
        raise RdtError("segment_index_out_of_order", f"its index is {segment.index}", index)
    if segment.kind not in KINDS:
        detail = f"kind {segment.kind!r:.80} is none of {', '.join(KINDS)}"
        raise RdtError("kind_invalid", detail, index)
    if count < 2:
        raise RdtError("segment_too_short", f"it needs 2 samples or more, and has {count}", index)
    offset, length = earlier * RECORD.itemsize, count * RECORD.itemsize
    if (segment.block.byte_offset, segment.block.byte_length) != (offset, length):
        detail = f"its block must have offset {offset} and length {length}"
        raise RdtError("block_layout_invalid", detail, index)
    if earlier + count > whole:
        raise RdtError("blob_length_mismatch", "the file ends inside its block", index)


def _check_totals(header: Header, samples: int, block_bytes: int) -> None:
    if spare := block_bytes - samples * RECORD.itemsize:
        raise RdtError("blob_length_mismatch", f"{spare} bytes follow the last block")
    if (total := header.sampling.total_sample_count) != samples:
        detail = f"total_sample_count is {total}, but the segments have {samples}"
        raise RdtError("total_sample_count_mismatch", detail)
    check_sample_count(samples)


def check_sample_count(samples: int) -> None:
    if samples > MAX_SAMPLES:
        raise RdtError("sample_count_overflow", f"{samples} samples are more than {MAX_SAMPLES}")
