"""The `points` array of a JSON body, decoded a batch at a time so that memory stays bounded."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from io import BufferedIOBase
from operator import iadd
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire.base import Int64, Uint32
from servocell.control.uploads.forks import Map
from servocell.control.uploads.strict import SPACE, malformed

BATCH_BYTES = 1 << 18
KNOT = np.dtype(
    [(name, np.int64) for name in ("time_ns", "positions", "velocities", "io_mask", "io_values")]
)

_SPACE = SPACE.encode()
_SPACES = re.compile(b"[%b]+" % _SPACE)
_EMPTY = re.compile(rb"\[[%b]*\]" % _SPACE)
_START = re.compile(rb"\[|\}[%b]*," % _SPACE)
_END = re.compile(rb"\}[%b]*\]" % _SPACE)
_PATH = re.compile(r"`\$\[(\d+)\]")
_PACKED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])


class SentPoint(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The wire's Point, except that it shows which keys were sent."""

    time_ns: Int64
    position: tuple[float, ...]
    velocity: tuple[float, ...] | UnsetType | None = UNSET
    io_mask: Uint32 | UnsetType = UNSET
    io_values: Uint32 | UnsetType = UNSET


_DECODER = msgspec.json.Decoder(list[SentPoint])


class Batch(NamedTuple):
    """Consecutive points. A knot counts its point's share of `positions` and `velocities`."""

    knots: NDArray[np.void]
    positions: NDArray[np.float64]
    velocities: NDArray[np.float64]


class PointReader:
    """Reads the array that starts `text` and goes on in `body`. `text` ends as what follows it.

    A valid point holds no brace but its own, so the text can be cut after any `}`. Where that
    assumption fails, the piece does not decode, and the body is rightly refused.
    """

    def __init__(self, text: bytes, body: BufferedIOBase) -> None:
        self.text = text
        self._body = body

    def batches(self, mapper: Map) -> Iterator[Batch]:
        count = 0
        try:
            for batch in mapper(_batch, self._arrays()):
                count += len(batch.knots)
                yield batch
        except _RepeatedKey:
            raise Refusal(Reason.DUPLICATE_REQUEST_FIELD, "A point has a key twice.") from None
        except msgspec.ValidationError as error:
            path = _PATH.sub(lambda at: f"`$.points[{count + int(at[1])}]", str(error))
            raise malformed(path) from None
        except ValueError as error:
            cause = str(error).partition(" (byte")[0]  # which counts from the start of the batch
            raise malformed(f"{cause}, in point {count} or a later one") from None

    def _arrays(self) -> Iterator[bytes]:
        """The points as short arrays, each of them JSON by itself."""
        while not (end := _EMPTY.match(self.text) or _END.search(self.text)):
            if (cut := self.text.rfind(b"}")) > 0:
                yield self._array(cut)
                self.text = self.text[cut:]  # The brace stays, as the array may end next.
            else:
                self.text = _SPACES.sub(b" ", self.text)
                if len(self.text) > BATCH_BYTES:
                    raise malformed(f"a point is longer than {BATCH_BYTES} bytes")
            if not (more := self._body.read(BATCH_BYTES)):
                raise malformed("the body ends inside `points`")
            self.text += more
        if end.start():
            yield self._array(end.start())
        self.text = self.text[end.end() :]

    def _array(self, last_brace: int) -> bytes:
        if not (start := _START.match(self.text)):
            raise malformed("a comma must come between two points")
        return b"".join([b"[", memoryview(self.text)[start.end() : last_brace + 1], b"]"])


class _RepeatedKey(Exception):
    pass


def _batch(text: bytes) -> Batch:
    points = _DECODER.decode(text)
    optional: dict[str, list[object]] = {
        "velocity": [point.velocity for point in points if point.velocity is not UNSET],
        "io_mask": [point.io_mask for point in points if point.io_mask is not UNSET],
        "io_values": [point.io_values for point in points if point.io_values is not UNSET],
    }
    # The decoder has refused every string but the known keys, so each colon belongs to a key.
    keys = 2 * len(points) + sum(map(len, optional.values()))
    if np.count_nonzero(np.frombuffer(text, np.uint8) == ord(":")) != keys:
        raise _RepeatedKey
    positions = [point.position for point in points]
    velocities = [point.velocity or () for point in points]
    knots = np.zeros(len(points), KNOT)
    knots["time_ns"] = [point.time_ns for point in points]
    knots["positions"] = list(map(len, positions))
    knots["velocities"] = list(map(len, velocities))
    for name in "io_mask", "io_values":
        if any(optional[name]):
            knots[name] = [getattr(point, name) or 0 for point in points]
    return Batch(knots, _flat(positions), _flat(velocities))


def _flat(vectors: Sequence[tuple[float, ...]]) -> NDArray[np.float64]:
    """MessagePack lays floats out evenly, and does so several times faster than NumPy can."""
    values: list[float] = reduce(iadd, vectors, [])
    packed = msgspec.msgpack.encode(values)
    start = len(packed) - len(values) * _PACKED_FLOAT.itemsize
    return np.frombuffer(packed, _PACKED_FLOAT, offset=start)["value"].astype(np.float64)
