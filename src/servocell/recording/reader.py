"""Opening a recording. Only its events stay in memory; cycles are read when they are asked for."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import msgspec
import numpy as np
import zstandard
from mcap.exceptions import McapError
from mcap.records import Attachment, Footer
from mcap.stream_reader import StreamReader
from numpy.typing import NDArray

from servocell.contract import wire
from servocell.contract.codes import MAX_AXES
from servocell.contract.signals import Signals
from servocell.recording.content import (
    BLOCK_ATTACHMENT,
    FORMAT,
    HEAD_ATTACHMENT,
    Block,
    BlockHead,
    Head,
    no_signals,
    record_dtype,
)
from servocell.recording.files import new_file, put

if TYPE_CHECKING:
    from servocell.recording.account import Account

_MAX_RECORD_BYTES = 64 << 20
_CRC_BYTES = 4
_DAMAGE = McapError, struct.error, zstandard.ZstdError, ValueError, OverflowError, MemoryError


class _Stored(NamedTuple):
    about: BlockHead
    offset: int
    size: int


class _Version(msgspec.Struct):
    format: int


class Recording:
    """A file from the flight recorder or from `record`. ValueError says why a file is none.

    Times are nanoseconds on the cell's monotonic clock; `head.unix_offset_ns` dates them.
    `complete` is False if the writer was killed or the end is damaged: what came before is here.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.complete = False
        self._stored: list[_Stored] = []
        with self.path.open("rb") as file:
            self.head = self._index(file)
        heads = [stored.about for stored in self._stored]
        self.events = [event for about in heads for event in about.events]
        fullest = {(one.name, one.time_ns): one for about in heads for one in about.incidents}
        self.incidents = sorted(fullest.values(), key=lambda one: one.time_ns)
        if not (heads := [about for about in heads if about.cycles]):
            raise ValueError(f"{self.path}: the recording ended before it held a cycle")
        self.start_ns, self.end_ns = heads[0].first_ns, heads[-1].last_ns
        self.cycles = sum(about.cycles for about in heads)
        spanned = heads[-1].first_sequence + heads[-1].cycles - heads[0].first_sequence
        self.dropped = spanned - self.cycles

    def __repr__(self) -> str:
        return f"<Recording of {self.cycles} cycles in {self.path}>"

    @property
    def subject(self) -> wire.Incident | None:
        """What tripped first, or in an automatic recording, first from its trigger on."""
        since_ns = self.head.trigger_ns or self.start_ns
        return next((one for one in self.incidents if one.time_ns >= since_ns), None)

    @property
    def origin_ns(self) -> int:
        """Time 0 of an account or a plot: the subject, or else the mark, or else the start."""
        return self.subject.time_ns if self.subject else self.head.trigger_ns or self.start_ns

    def signals(self, start_ns: int = 0, end_ns: int | None = None) -> Signals:
        """The cycles between two times, both included, in rad or m."""
        parts = (Signals.of(part, self.head.scale) for part in self.records(start_ns, end_ns))
        return Signals.joined([no_signals(self.head), *parts])

    def records(self, start_ns: int = 0, end_ns: int | None = None) -> Iterator[NDArray[np.void]]:
        """The same as raw telemetry records, up to a thousand consecutive ones at a time."""
        last_ns = self.end_ns if end_ns is None else end_ns
        with self.path.open("rb") as file:
            for stored in self._stored:
                about = stored.about
                if about.cycles and start_ns <= about.last_ns and about.first_ns <= last_ns:
                    records = self._records(file, stored)
                    times = records["t_ns"].astype(np.int64)
                    first, end = np.searchsorted(times, [start_ns, last_ns + 1])
                    if first < end:
                        yield records[first:end]

    def export(
        self,
        path: str | os.PathLike[str],
        start_ns: int = 0,
        end_ns: int | None = None,
        *,
        replace: bool = False,
    ) -> int:
        """Write the cycles as .csv, .jsonl or .mcap, and return how many there were."""
        from servocell.recording.tables import sink_for

        make_sink, cycles = sink_for(Path(path)), 0
        first_ns, last_ns = start_ns, 2**63 if end_ns is None else end_ns
        events = [one for one in self.events if first_ns <= one.time_ns <= last_ns]
        incidents = [one for one in self.incidents if first_ns <= one.time_ns <= last_ns]
        with new_file(Path(path), replace) as file:
            sink = make_sink(file, self.head)
            sink.write(Block(np.empty(0, record_dtype(len(self.head.axes))), events, incidents))
            for records in self.records(start_ns, end_ns):
                sink.write(Block(records, [], []))
                cycles += len(records)
            sink.finish()
        return cycles

    def plot(
        self,
        path: str | os.PathLike[str],
        start_ns: int = 0,
        end_ns: int | None = None,
        *,
        replace: bool = False,
    ) -> None:
        """Write one HTML page that needs no other file and no network."""
        from servocell.recording.plot import page

        text = page(self, start_ns, end_ns)
        with new_file(Path(path), replace) as file:
            put(file, text.encode())

    def explain(self) -> Account:
        """What tripped first. `print` it to read it."""
        from servocell.recording.account import account_of

        return account_of(self)

    def _index(self, file: BinaryIO) -> Head:
        text = b""
        try:
            for record in StreamReader(file, False, True, False, _MAX_RECORD_BYTES).records:
                if isinstance(record, Footer):
                    self.complete = record.summary_start != 0
                elif isinstance(record, Attachment) and record.name == HEAD_ATTACHMENT:
                    text = record.data
                elif isinstance(record, Attachment) and record.name == BLOCK_ATTACHMENT:
                    self._stored.append(_locate(record.data, file.tell() - _CRC_BYTES))
        except _DAMAGE:
            self.complete = False
        try:
            if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
                raise ValueError(f"{self.path} has format {version}; it needs a newer servocell")
            head = msgspec.json.decode(text, type=Head)
            if 1 <= len(head.axes) <= MAX_AXES:
                return head
        except msgspec.DecodeError:
            pass
        raise ValueError(
            f"{self.path} is not an .mcap file from the flight recorder or from 'rtctl record'"
        )

    def _records(self, file: BinaryIO, stored: _Stored) -> NDArray[np.void]:
        file.seek(stored.offset)
        try:
            data = _unpack(file.read(stored.size))
            return np.frombuffer(data, record_dtype(len(self.head.axes)), stored.about.cycles)
        except _DAMAGE:
            seconds = (stored.about.first_ns - self.start_ns) / 1e9
            raise ValueError(
                f"{self.path}: the cycles from {seconds:.1f} s on are damaged, at byte "
                f"{stored.offset}"
            ) from None


def _locate(data: bytes, end: int) -> _Stored:
    split = 4 + int.from_bytes(data[:4], "little")
    about = msgspec.json.decode(_unpack(data[4:split]), type=BlockHead)
    return _Stored(about, end - len(data) + split, len(data) - split)


def _unpack(data: bytes) -> bytes:
    if not 0 <= zstandard.frame_content_size(data) <= _MAX_RECORD_BYTES:
        raise ValueError("larger than any block")
    return zstandard.decompress(data)
