"""Telemetry batches as NumPy arrays."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from servocell.client.errors import TransportError
from servocell.contract.codes import MAX_AXES
from servocell.contract.layout import dtype_of, size_of
from servocell.contract.telemetry import (
    LAYOUT_DIGEST,
    MAGIC,
    MAX_BATCH_RECORDS,
    VERSION,
    BatchHeader,
    CycleRecord,
)

RECORD = dtype_of(CycleRecord)
_HEADER_BYTES = size_of(BatchHeader)
_IDENTITIES = "daemon_incarnation", "adapter_incarnation", "machine_sha256", "deployment_sha256"


@dataclass(frozen=True, eq=False)
class TelemetryBatch:
    """Consecutive cycles. Pass `last_sequence` as `after` to get the next ones."""

    records: NDArray[np.void]  # one per cycle, with the fields of contract.telemetry.CycleRecord
    last_sequence: int
    dropped: int  # cycles that were overwritten between `after` and the first record
    axis_count: int
    cycle_period_ns: int
    daemon_incarnation: str
    adapter_incarnation: str
    machine_sha256: str
    deployment_sha256: str

    @property
    def axes(self) -> NDArray[np.void]:
        """Cycles × axes, with the fields of contract.telemetry.AxisSample, in drive counts."""
        return self.records["ax"][:, : self.axis_count]


def read_batch(data: bytes, after: int) -> TelemetryBatch:
    """The batch that answers the cursor `after`. Its records are a view of `data`."""
    _require(len(data) >= _HEADER_BYTES, "header")
    header = _read_header(data)
    count = header.record_count
    _require(len(data) == _HEADER_BYTES + count * RECORD.itemsize, "length")
    records = np.frombuffer(data, RECORD, count, _HEADER_BYTES)
    before = after + header.dropped
    _require(header.first_sequence == (before + 1 if count else 0), "first_sequence")
    _require(header.last_sequence == before + count, "last_sequence")
    places = records["seq"] - np.uint64(header.first_sequence)
    _require(np.array_equal(places, np.arange(count)), "record order")
    _require(bool((records["axes"] == header.axis_count).all()), "record's axis count")
    _require(not records["reserved"].any(), "record's reserved field")
    identities = {name: bytes(getattr(header, name)).decode() for name in _IDENTITIES}
    return TelemetryBatch(
        records,
        header.last_sequence,
        header.dropped,
        header.axis_count,
        header.cycle_period_ns,
        **identities,
    )


def read_batches(chunks: Iterable[bytes], after: int) -> Iterator[TelemetryBatch]:
    """The batches of a stream, however it is cut into chunks."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= _HEADER_BYTES:
            size = _HEADER_BYTES + _read_header(pending).record_count * RECORD.itemsize
            if len(pending) < size:
                break
            batch = read_batch(bytes(memoryview(pending)[:size]), after)
            del pending[:size]
            after = batch.last_sequence
            yield batch


def _read_header(data: bytes | bytearray) -> BatchHeader:
    header = BatchHeader.from_buffer_copy(data)
    _require((header.magic, header.version) == (MAGIC, VERSION), "magic number or version")
    _require((header.header_bytes, header.record_bytes) == (_HEADER_BYTES, RECORD.itemsize), "size")
    _require(bytes(header.record_layout_digest) == LAYOUT_DIGEST.encode(), "layout digest")
    _require(1 <= header.axis_count <= MAX_AXES, "axis_count")
    _require(header.record_count <= MAX_BATCH_RECORDS, "record_count")
    _require(250_000 <= header.cycle_period_ns <= 10_000_000, "cycle_period_ns")
    _require(header.reserved == 0, "reserved field")
    for name in _IDENTITIES:
        _require(bool(re.fullmatch(b"[0-9a-f]+", bytes(getattr(header, name)))), name)
    return header


def _require(sound: bool, part: str) -> None:
    if not sound:
        raise TransportError(f"The cell sent a telemetry batch with a bad {part}.")
