"""From the body of `prepare_trajectory` to a plan file."""

import hashlib
from io import BufferedIOBase

import msgspec
import numpy as np

from servocell.config.compiled import Machine
from servocell.contract.codes import MAX_IO_POINTS, MAX_TRAJECTORY_POINTS
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import MAX_COMMAND_BYTES, Request
from servocell.control.uploads.forks import Map
from servocell.control.uploads.points import BATCH_BYTES, KNOT, Batch, PointReader
from servocell.control.uploads.strict import SPACE, decode_strict, scan_envelope
from servocell.control.uploads.verdict import Verdict
from servocell.ipc.plan import Points, write_plan

_BAD_SIZE = "invalid RTCore trajectory identity/size"
_BAD_POINT = "invalid RTCore trajectory point {}"
_BAD_MARKER = "invalid I/O marker mask"


class TrajectoryUpload(msgspec.Struct, tag=True):
    request: Request  # without its points
    digest: bytes  # of the decoded payload, so spelling and key order make no difference
    points: int
    verdict: Verdict | None
    fd: int = -1  # the plan file; empty if there is a refusal

    @property
    def refusal(self) -> Refusal | None:
        """What is wrong with the mask or the points. It comes after the check of the fence."""
        return self.verdict.refusal() if self.verdict else None


def stage_trajectory(
    body: BufferedIOBase, machine: Machine, fd: int, mapper: Map = map
) -> TrajectoryUpload:
    """Write the plan to `fd`. Raises Refusal for a body that is not a well-formed request."""
    plan = _Plan(len(machine.axes))
    head = body.read(MAX_COMMAND_BYTES)
    _, start = scan_envelope(head)
    if start is not None and head.startswith(b"[", start):
        reader = PointReader(head[start:], body)
        for batch in reader.batches(mapper):
            plan.add(batch)
        request = _request(head[:start] + b"[]", reader.text, body)
    else:
        request = _request(b"", head, body)
    request.points = None
    verdict = _size_verdict(request.axis_mask, plan.count, machine) or plan.verdict
    if verdict is None:
        write_plan(fd, plan.points())
    return TrajectoryUpload(request, plan.digest(request), plan.count, verdict, fd)


def _request(head: bytes, tail: bytes, body: BufferedIOBase) -> Request:
    """Decode what surrounds the points. White space after it may go on up to the body's cap."""
    space = SPACE.encode()
    tail += body.read(MAX_COMMAND_BYTES)
    while more := body.read(BATCH_BYTES):
        if more.strip(space):
            tail += more
            break
    if len(tail.rstrip(space)) <= MAX_COMMAND_BYTES:
        return decode_strict(head + tail, Request)
    try:
        decode_strict(head + tail, Request)
    except Refusal as refusal:
        if refusal.reason is Reason.TRAILING_REQUEST_DATA:
            raise
    explanation = f"At most {MAX_COMMAND_BYTES} bytes may come before `points`, and as many after."
    raise Refusal(Reason.BODY_TOO_LARGE, explanation)


def _size_verdict(axis_mask: int, count: int, machine: Machine) -> Verdict | None:
    if not 0 < axis_mask <= machine.axis_mask:
        return Verdict(_BAD_SIZE, f"`axis_mask` is {axis_mask}, not 1 to {machine.axis_mask}.")
    if not 2 <= count <= MAX_TRAJECTORY_POINTS:
        explanation = f"A trajectory has 2 to {MAX_TRAJECTORY_POINTS} points, not {count}."
        return Verdict(_BAD_SIZE, explanation)
    return None


class _Plan:
    """Counts and hashes every point, but keeps them only while they can still make a plan."""

    def __init__(self, axes: int) -> None:
        self.count = 0
        self.verdict: Verdict | None = None
        self._axes = axes
        self._hashes = [hashlib.sha256() for _ in Batch._fields]
        self._kept = [bytearray() for _ in Batch._fields]
        self._last_time_ns = -1

    def add(self, batch: Batch) -> None:
        for sha256, values in zip(self._hashes, batch, strict=True):
            sha256.update(values.data)
        if self.verdict is None and self.count < MAX_TRAJECTORY_POINTS:
            self.verdict = self._first_bad_point(batch)
            self._last_time_ns = int(batch.knots["time_ns"][-1])
            for kept, values in zip(self._kept, batch, strict=True):
                kept += values.data
        self.count += len(batch.knots)

    def digest(self, request: Request) -> bytes:
        parts = [request, *(sha256.digest() for sha256 in self._hashes)]
        return hashlib.sha256(msgspec.msgpack.encode(parts)).digest()

    def points(self) -> Points:
        knots = np.frombuffer(self._kept[0], KNOT)
        positions, given = (np.frombuffer(kept) for kept in self._kept[1:])
        has_velocity = knots["velocities"] > 0
        velocities = given = given.reshape(-1, self._axes)
        if not has_velocity.all():
            velocities = np.zeros((self.count, self._axes))
            velocities[has_velocity] = given
        outputs = knots["io_mask"].astype(np.uint8), knots["io_values"].astype(np.uint8)
        positions = positions.reshape(-1, self._axes)
        return Points(knots["time_ns"], positions, velocities, has_velocity, *outputs)

    def _first_bad_point(self, batch: Batch) -> Verdict | None:
        time_ns, positions, velocities, mask, values = (batch.knots[k] for k in KNOT.names or ())
        ragged = (positions != self._axes) | ((velocities != self._axes) & (velocities != 0))
        late = time_ns <= np.concatenate([[self._last_time_ns], time_ns[:-1]])
        bad = ragged | late | (mask >> MAX_IO_POINTS != 0) | (values & ~mask != 0)
        if not bad.any():
            return None
        at = int(bad.argmax())
        point = self.count + at
        if ragged[at]:
            return Verdict(
                _BAD_POINT.format(point),
                f"Point {point} has {positions[at]} positions and {velocities[at]} velocities, "
                f"and the cell has {self._axes} axes.",
            )
        if late[at]:
            explanation = f"Point {point} is at {time_ns[at]} ns; times must rise from 0."
            return Verdict(_BAD_POINT.format(point), explanation)
        return Verdict(
            _BAD_MARKER,
            f"Point {point}: `io_mask` ({mask[at]}) must fit {MAX_IO_POINTS} bits, "
            f"and hold every bit of `io_values` ({values[at]}).",
        )
