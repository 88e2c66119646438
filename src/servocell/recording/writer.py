"""A recording as MCAP: attachments that hold all of it exactly, and channels for other tools."""

import os
from contextlib import suppress
from io import BytesIO
from typing import Any, BinaryIO

import msgspec
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import DataEnd, Footer
from mcap.well_known import MessageEncoding, SchemaEncoding
from mcap.writer import MCAP0_MAGIC, Writer

from servocell.recording.content import (
    BLOCK_ATTACHMENT,
    FORMAT,
    HEAD_ATTACHMENT,
    Block,
    BlockHead,
    Head,
)
from servocell.recording.files import put
from servocell.recording.words import Kind, notes

_LOG_LEVELS = {Kind.EVENT: 2, Kind.MARK: 2, Kind.INCIDENT: 4}  # foxglove.LogLevel's INFO and ERROR


class _Cycle(msgspec.Struct, gc=False):
    """One cycle in rad or m, with an element for each axis. null is a signal without a value."""

    time_ns: int
    sequence: int
    work_ns: int
    lateness_ns: int
    armed: bool
    mode: int
    fault_bits: int
    inputs: int
    outputs: int
    position: list[float]
    target: list[float]
    following_error: list[float]
    velocity: list[float]
    torque: list[float]
    enabled: list[bool]
    drive_state: list[int]
    error_code: list[int]


class _Event(msgspec.Struct):
    """An event of the HTTP API. Its type brings one more field."""

    sequence: int
    time_ns: int
    type: str


class _Time(msgspec.Struct):
    sec: int
    nsec: int


class _Log(msgspec.Struct):
    timestamp: _Time
    level: int
    message: str
    name: str
    file: str
    line: int


class McapWriter:
    """`file` is new and unbuffered, and remains the caller's to close."""

    def __init__(self, file: BinaryIO, head: Head) -> None:
        self._head = head
        self._file = _WholeFile(file)
        self._mcap = Writer(self._file)
        self._pack = zstandard.ZstdCompressor(write_checksum=True).compress
        self._encode = msgspec.json.Encoder().encode
        self._mcap.start()
        self._mcap.add_metadata("servocell", {"format": str(FORMAT)})
        self._mcap.add_attachment(0, 0, HEAD_ATTACHMENT, "application/json", self._encode(head))
        axes = {
            "axes": ",".join(axis.name for axis in head.axes),
            "units": ",".join(axis.unit for axis in head.axes),
        }
        self._cycles = self._channel("/cycles", "servocell.Cycle", _Cycle, axes)
        self._events = self._channel("/events", "servocell.Event", _Event, {})
        self._log = self._channel("/log", "foxglove.Log", _Log, {})
        self._file.commit(_ENDING)

    def write(self, block: Block) -> None:
        signals, offset = block.signals(self._head), self._head.unix_offset_ns
        columns = [getattr(signals, name).tolist() for name in _Cycle.__struct_fields__]
        for cycle in map(_Cycle, *columns):
            self._add(self._cycles, cycle.time_ns, cycle)
        for event in block.events:
            self._add(self._events, event.time_ns, event)
        for time_ns, kind, text in notes(self._head, block.events, block.incidents):
            stamp = _Time(*divmod(time_ns + offset, 10**9))
            self._add(self._log, time_ns, _Log(stamp, _LOG_LEVELS[kind], text, kind, "", 0))

        times, sequences = columns[0] or [0], columns[1] or [0]
        about = BlockHead(
            len(signals), sequences[0], times[0], times[-1], block.events, block.incidents
        )
        packed = self._pack(self._encode(about))
        data = len(packed).to_bytes(4, "little") + packed + self._pack(block.records.tobytes())
        self._mcap.add_attachment(
            0, times[0] + offset, BLOCK_ATTACHMENT, "application/octet-stream", data
        )
        self._mcap.flush()  # type: ignore[no-untyped-call]
        self._file.commit(_ENDING)

    def finish(self) -> None:
        """Adds the index, which lets other tools seek."""
        self._mcap.finish()  # type: ignore[no-untyped-call]
        self._file.commit(b"")

    def _channel(self, topic: str, name: str, kind: type, metadata: dict[str, str]) -> int:
        schema = self._encode(_schema(kind))
        number = self._mcap.register_schema(name, SchemaEncoding.JSONSchema, schema)
        return self._mcap.register_channel(topic, MessageEncoding.JSON, number, metadata)

    def _add(self, channel: int, time_ns: int, message: object) -> None:
        unix_ns = time_ns + self._head.unix_offset_ns
        self._mcap.add_message(channel, unix_ns, self._encode(message), unix_ns)


class _WholeFile(BytesIO):
    """Gathers what is written until `commit`, which leaves a valid MCAP file on the disk.

    Each commit overwrites the last one's ending, so a kill between two loses only the index.
    """

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file = file
        self._committed = 0

    def tell(self) -> int:
        return self._committed + super().tell()

    def commit(self, ending: bytes) -> None:
        data = self.getvalue()
        try:
            self._put(data + ending)
        except OSError:
            with suppress(OSError):  # The last ending's place is still ours, even on a full disk.
                self._file.truncate(self._committed + len(_ENDING))
                self._put(_ENDING)
            raise
        self._committed += len(data)
        self.seek(0)
        self.truncate()

    def _put(self, data: bytes) -> None:
        self._file.seek(self._committed)
        put(self._file, data)
        os.fsync(self._file.fileno())


def _ending() -> bytes:
    builder: Any = RecordBuilder()
    DataEnd(0).write(builder)
    Footer(0, 0, 0).write(builder)
    return bytes(builder.end()) + MCAP0_MAGIC


def _schema(kind: type) -> Any:
    """Without references, which Foxglove does not follow."""
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {
            key: inlined(part) for key, part in definitions.get(node.get("$ref", ""), node).items()
        }

    return inlined(root)


_ENDING = _ending()
