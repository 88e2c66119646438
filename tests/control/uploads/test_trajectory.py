import io
import json
import random
import tempfile
import tracemalloc

import msgspec
import numpy as np
import pytest

from servocell.contract.layout import dtype_of
from servocell.contract.reasons import Refusal
from servocell.contract.wire import Point, Request
from servocell.control.uploads import points as point_reader
from servocell.control.uploads.strict import decode_strict
from servocell.control.uploads.trajectory import stage_trajectory
from servocell.ipc.messages import Knot
from tests.rig import machine

CELL = machine()


def stage(body):
    with tempfile.TemporaryFile() as file:
        upload = stage_trajectory(io.BytesIO(body), CELL, file.fileno())
        file.seek(0)
        return upload, file.read()


def request(count=2, last=(), **fields):
    points = [{"time_ns": n, "position": [n / 7, -1]} for n in range(count)]
    points[-1:] = [point | dict(last) for point in points[-1:]]
    return {"axis_mask": 3, "points": points} | fields


def text(*args, **fields):
    return json.dumps(request(*args, **fields)).encode()


def test_the_batch_decoder_knows_the_wires_point():
    assert point_reader.SentPoint.__struct_fields__ == Point.__struct_fields__


@pytest.mark.parametrize("count", [2, 9000])
def test_points_reach_the_plan_file_exactly(count):
    last = {"time_ns": 2**63 - 1, "velocity": [0.1, 5e-324], "io_mask": 255, "io_values": 2}
    upload, plan = stage(text(count, last, identity={"plan_id": "}]"}))
    knots = np.frombuffer(plan, dtype_of(Knot), count)
    positions, velocities = np.frombuffer(plan, offset=knots.nbytes).reshape(2, count, 2)
    assert (upload.points, upload.refusal, upload.request.points) == (count, None, None)
    assert upload.request.identity.plan_id == "}]"
    assert knots["time_ns"].tolist() == [*range(count - 1), 2**63 - 1]
    assert knots[["has_velocity", "io_mask", "io_values"]][-2:].tolist() == [(0, 0, 0), (1, 255, 2)]
    assert positions.tolist() == [[n / 7, -1] for n in range(count)]
    assert velocities.tolist() == [[0, 0]] * (count - 1) + [last["velocity"]]


@pytest.mark.parametrize("count", [2, 9000])
@pytest.mark.parametrize(
    ("last", "error"),
    [
        ({"position": [0]}, "invalid RTCore trajectory point {}"),
        ({"velocity": [0, 0, 0]}, "invalid RTCore trajectory point {}"),
        ({"time_ns": 0}, "invalid RTCore trajectory point {}"),
        ({"io_mask": 256}, "invalid I/O marker mask"),
        ({"io_mask": 1, "io_values": 2}, "invalid I/O marker mask"),
    ],
)
def test_a_bad_point_is_refused_later(count, last, error):
    assert stage(text(count, last))[0].refusal.error == error.format(count - 1)


def test_a_bad_mask_or_size_is_refused_later():
    small = [text(0), text(1), text(axis_mask=0), text(axis_mask=4), text(points=None), b"{}"]
    for body in [*small, text(250_001)]:
        assert stage(body)[0].refusal.error == "invalid RTCore trajectory identity/size"


def test_a_type_error_names_its_point_in_the_whole_body():
    with pytest.raises(Refusal, match=r"points\[8999\].position\[1\]"):
        stage(text(9000, {"position": [0, [0]]}))


def test_the_digest_follows_the_payload_and_not_its_spelling():
    sound = request(9000, {"velocity": None, "io_mask": 0})
    respelt = json.dumps(sound, indent=2, sort_keys=True).encode() + b" " * 300_000
    assert stage(respelt)[0].digest == stage(text(9000))[0].digest
    changes = [{}, {"time_ns": 5}, {"position": [1, 1]}, {"velocity": [0, 0]}, {"io_mask": 1}]
    bodies = [text(2, change) for change in changes] + [text(axis_mask=1)]
    assert len({stage(body)[0].digest for body in bodies}) == len(bodies)


def test_batches_are_exactly_as_strict_as_the_whole_body(monkeypatch):
    monkeypatch.setattr(point_reader, "BATCH_BYTES", 150)
    monkeypatch.setattr("servocell.control.uploads.trajectory.MAX_COMMAND_BYTES", 100)
    rng, outcomes = random.Random(4), set()
    sound = text(8, {"velocity": [0, 1], "io_mask": 1}, identity={"plan_id": "a"})
    words = [b"", b" ", b",", b"}", b"]", b"[", b"{", b'"', b":", b"0", b"-", b"null", b"\xff"]
    words += [b'"time_ns":1,', b'"p\\u006fsition":[],', b'"io_mask":0,', b'"x":1,', b"9" * 19]
    for _ in range(4000):
        at = rng.randrange(len(sound))
        body = sound[:at] + rng.choice(words) + sound[at + rng.randrange(2) :]
        try:
            decode_strict(body, Request)
        except Refusal as refusal:
            outcomes.add(refusal.reason)
            with pytest.raises(Refusal) as caught:
                stage(body)
            if refusal.reason == "duplicate_request_field":
                assert caught.value.reason == refusal.reason, body
        else:
            outcomes.add("accepted")
            compact = msgspec.json.encode(json.loads(body))
            assert stage(body)[0].digest == stage(compact)[0].digest, body
    assert outcomes >= {"accepted", "duplicate_request_field", "invalid_request_envelope"}


@pytest.mark.parametrize(
    ("start", "filler", "reason"),
    [
        (b'{"points":[{"position":[', b"0,", "invalid_request_envelope"),
        (b'{"points":[', b"[", "invalid_request_envelope"),
        (b'{"points":[', b"{},", "invalid_request_envelope"),
        (b'{"points":[', b" ", "invalid_request_envelope"),
        (b'{"points":[', b'{"time_ns":0,"position":[%b0]},' % (b"0," * 999), "invalid_request_env"),
        (b'{"points":[],"label":"', b"a", "body_too_large"),
        (b'{"velocity":[', b"0,", "body_too_large"),
        (b'{"points":[]}', b"{}", "trailing_request_data"),
    ],
    ids=lambda value: value[:24],
)
def test_an_endless_body_is_refused_in_bounded_memory(start, filler, reason):
    body = start + filler * (3_000_000 // len(filler))
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match=reason):
            stage(body)
        assert tracemalloc.get_traced_memory()[1] < 12_000_000
    finally:
        tracemalloc.stop()
