"""The JSON header. A missing key takes its zero value, which the checks then judge."""

import json
import sys
from typing import Annotated, Any

import msgspec
import numpy as np

from servocell.contract.codes import MAX_TRAJECTORY_POINTS
from servocell.contract.rdt.error import RdtError

SCHEMA = "robot.v4.dense-joint-trajectory.v1"
ENCODING = "f64-be-aos.v1"
KINDS = ("freespace", "weld", "dwell")
COLUMNS = 9
RECORD = np.dtype([("t", ">f8"), ("q", ">f8", COLUMNS), ("qd", ">f8", COLUMNS), ("flags", "u1")])
TORCH_FLAG = 1
LENGTH_BYTES = 4
MAX_HEADER_BYTES = 1 << 20
MAX_SAMPLES = MAX_TRAJECTORY_POINTS
MAX_FILE_BYTES = LENGTH_BYTES + MAX_HEADER_BYTES + MAX_SAMPLES * RECORD.itemsize

Int = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Unsigned = Annotated[int, msgspec.Meta(ge=0)]
Float = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class Axes(msgspec.Struct, frozen=True):
    axis_count: Int = 0
    axis_mask: Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)] = 0
    position_unit: str = ""
    velocity_unit: str = ""


class Sampling(msgspec.Struct, frozen=True):
    dt_s: Float = 0.0
    total_sample_count: Int = 0
    total_duration_s: Float = 0.0


class Limits(msgspec.Struct, frozen=True):
    max_abs_qd_rad_s: tuple[Float, ...] = ()


class Block(msgspec.Struct, frozen=True):
    byte_offset: Int = 0
    byte_length: Int = 0
    sha256: str = ""


class SegmentEntry(msgspec.Struct, frozen=True):
    index: Int = 0
    kind: str = ""
    source_id: str = ""
    sample_count: Int = 0
    duration_s: Float = 0.0
    block: Block = Block()


class SampleEncoding(msgspec.Struct, frozen=True):
    encoding: str = ""
    record_bytes: Int = 0


class Marker(msgspec.Struct, frozen=True):
    """Sets the cell output named `action` to `value`. `sample` counts within the segment."""

    segment: Int = 0
    sample: Int = 0
    action: str = ""
    value: bool = False


class Header(msgspec.Struct, frozen=True):
    schema: str = ""
    plan_id: str = ""
    program_id: str = ""
    program_digest: str = ""
    trajectory_digest: str = ""
    manifest_revision: Unsigned = 0
    plan_revision: Unsigned = 0
    created_at: str = ""
    axes: Axes = Axes()
    sampling: Sampling = Sampling()
    limits: Limits = Limits()
    segments: tuple[SegmentEntry, ...] = ()
    sample_encoding: SampleEncoding = SampleEncoding()
    process_markers: tuple[Marker, ...] = ()

    def __post_init__(self) -> None:
        if max(self.manifest_revision, self.plan_revision) >= 2**64:  # beyond msgspec's bounds
            raise ValueError("a revision must fit 64 bits")


def parse_header(text: bytes) -> Header:
    try:
        fields = json.loads(text.decode(), object_pairs_hook=_fields, parse_constant=_not_json)
        header = msgspec.convert(fields, Header)
        msgspec.json.encode(header)  # An escape can spell half a character, which is no text.
    except (ValueError, RecursionError) as error:
        raise RdtError("header_json_invalid", str(error)) from None
    return header


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keys match in any letter case, the last duplicate wins, and null is as good as missing."""
    fields = {key.lower(): value for key, value in pairs}
    return {key: value for key, value in fields.items() if value is not None}


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not a JSON number")
