import numpy as np
import pytest

from servocell import TransportError
from servocell.client.telemetry import RECORD, read_batch, read_batches
from servocell.contract.telemetry import LAYOUT_DIGEST, MAGIC, BatchHeader


def batch(after, count, dropped=0, record=None, **wrong):
    records = np.zeros(count, RECORD)
    records["seq"], records["axes"] = after + dropped + 1 + np.arange(count), 2
    records["ax"]["position"][:, 1] = records["seq"]
    for name, value in (record or {}).items():
        records[name][-1] = value
    fields = {
        "magic": MAGIC,
        "version": 1,
        "header_bytes": 312,
        "record_bytes": 5392,
        "cycle_period_ns": 1_000_000,
        "axis_count": 2,
        "record_count": count,
        "dropped": dropped,
        "first_sequence": after + dropped + 1 if count else 0,
        "last_sequence": after + dropped + count,
        "record_layout_digest": tuple(LAYOUT_DIGEST.encode()),
        "adapter_incarnation": tuple(b"a" * 32),
        "daemon_incarnation": tuple(b"d" * 32),
        "machine_sha256": tuple(b"1" * 64),
        "deployment_sha256": tuple(b"2" * 64),
    }
    return bytes(BatchHeader(**fields | wrong)) + records.tobytes()


def test_a_batch_is_an_array_of_cycles_by_axes():
    read = read_batch(batch(7, 3, dropped=2), 7)
    assert read.axes["position"].tolist() == [[0, 10], [0, 11], [0, 12]]
    assert (read.dropped, read.last_sequence, read.daemon_incarnation) == (2, 12, "d" * 32)


@pytest.mark.parametrize("size", [1, 311, 5392, 10**6])
def test_a_stream_is_framed_by_its_headers_whatever_the_chunks(size):
    data = batch(0, 2) + batch(2, 0) + batch(2, 1, dropped=4)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert [one.records["seq"].tolist() for one in read_batches(chunks, 0)] == [[1, 2], [], [7]]


@pytest.mark.parametrize(
    ("data", "part"),
    [
        (b"RTB1", "header"),
        (batch(0, 2)[:-1], "length"),
        (batch(1, 2), "first_sequence"),
        (batch(0, 2, last_sequence=3), "last_sequence"),
        (batch(0, 2, magic=1), "magic"),
        (batch(0, 2, record_bytes=8), "size"),
        (batch(0, 2, record_layout_digest=tuple(b"0" * 64)), "layout digest"),
        (batch(0, 2, axis_count=17), "axis_count"),
        (batch(0, 2, record_count=4097), "record_count"),
        (batch(0, 2, cycle_period_ns=0), "cycle_period_ns"),
        (batch(0, 2, reserved=1), "reserved"),
        (batch(0, 2, machine_sha256=tuple(b"G" * 64)), "machine_sha256"),
        (batch(0, 2, record={"seq": 3}), "record order"),
        (batch(0, 2, record={"axes": 3}), "record's axis count"),
        (batch(0, 2, record={"reserved": 3}), "record's reserved"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_batch_is_refused(data, part):
    with pytest.raises(TransportError, match=f"bad {part}"):
        read_batch(data, 0)
