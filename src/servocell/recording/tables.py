"""A recording as a table with a row for each cycle: CSV, or JSON Lines."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from servocell.contract.signals import Signals
from servocell.recording.content import Block, Head, Sink, no_signals
from servocell.recording.files import put
from servocell.recording.words import Kind, notes
from servocell.recording.writer import McapWriter

_FORMULA = re.compile(r"""(?:^|[;\t\r\n])[\s"]*(?=[=+@-])""")


class _Table(ABC):
    """`note` holds what happened since the row before."""

    def __init__(self, file: BinaryIO, head: Head) -> None:
        self._file, self._head = file, head
        self._start_ns: int | None = None
        self._waiting: list[tuple[int, str]] = []
        self._noted: dict[str, int] = {}
        self.names = [*(name for name, _ in self._columns(no_signals(head))), "note"]

    @abstractmethod
    def _lines(self, columns: list[list[Any]], remarks: list[str]) -> bytes: ...

    def write(self, block: Block) -> None:
        incidents = [one for one in block.incidents if self._noted.get(one.name) != one.time_ns]
        self._noted |= {one.name: one.time_ns for one in incidents}
        self._waiting += [
            (time_ns, f"mark: {text}" if kind == Kind.MARK else text)
            for time_ns, kind, text in notes(self._head, block.events, incidents)
        ]
        if not len(signals := block.signals(self._head)):
            return
        self._start_ns = self._start_ns or int(signals.time_ns[0])
        remarks = [""] * len(signals)
        waiting, self._waiting = self._waiting, []
        for time_ns, text in waiting:
            if (row := int(np.searchsorted(signals.time_ns, time_ns))) == len(signals):
                self._waiting.append((time_ns, text))
            else:
                remarks[row] += f" | {text}" if remarks[row] else text
        self._append(self._lines([part.tolist() for _, part in self._columns(signals)], remarks))

    def finish(self) -> None:
        os.fsync(self._file.fileno())

    def _append(self, lines: bytes) -> None:
        """All of them, or none."""
        start = self._file.tell()
        try:
            put(self._file, lines)
        except OSError:
            with suppress(OSError):
                self._file.truncate(start)
            raise

    def _columns(self, signals: Signals) -> Iterator[tuple[str, NDArray[Any]]]:
        yield "time_s", (signals.time_ns - (self._start_ns or 0)) / 1e9
        for name in "time_ns", "sequence", "work_ns", "lateness_ns", "armed", "mode", "fault_bits":
            yield name, getattr(signals, name).astype(np.int64)
        for index, axis in enumerate(self._head.axes):
            for name in "position", "target", "following_error":
                yield f"{axis.name}.{name}_{axis.unit}", getattr(signals, name)[:, index]
            yield f"{axis.name}.velocity_{axis.unit}_per_s", signals.velocity[:, index]
            yield f"{axis.name}.torque_of_rated", signals.torque[:, index]
            for name in "enabled", "drive_state", "error_code":
                yield f"{axis.name}.{name}", getattr(signals, name)[:, index].astype(np.int64)
        for point in self._head.inputs:
            yield f"{point.name}.input", point.is_on(signals.inputs).astype(np.int64)
        for point in self._head.outputs:
            yield f"{point.name}.output", point.is_on(signals.outputs).astype(np.int64)


class CsvWriter(_Table):
    def __init__(self, file: BinaryIO, head: Head) -> None:
        super().__init__(file, head)
        self._append(b",".join(map(_csv_text, self.names)) + b"\r\n")

    def _lines(self, columns: list[list[Any]], remarks: list[str]) -> bytes:
        # JSON's numbers are CSV's too, and msgspec writes them ten times as fast as `csv`.
        numbers = msgspec.json.encode(list(zip(*columns, strict=True))).replace(b"null", b"")
        rows = zip(numbers[2:-2].split(b"],["), map(_csv_text, remarks), strict=True)
        return b"".join([b"%b,%b\r\n" % row for row in rows])


class JsonLinesWriter(_Table):
    def __init__(self, file: BinaryIO, head: Head) -> None:
        super().__init__(file, head)
        fields = {f"column{index}": name for index, name in enumerate(self.names)}
        self._row = msgspec.defstruct("Row", list(fields), rename=fields, gc=False)

    def _lines(self, columns: list[list[Any]], remarks: list[str]) -> bytes:
        return msgspec.json.Encoder().encode_lines(map(self._row, *columns, remarks))


SINKS: dict[str, Callable[[BinaryIO, Head], Sink]] = {
    ".mcap": McapWriter,
    ".csv": CsvWriter,
    ".jsonl": JsonLinesWriter,
}


def sink_for(path: Path) -> Callable[[BinaryIO, Head], Sink]:
    if path.suffix.lower() not in SINKS:
        raise ValueError(f"{path}: the name must end in {' or '.join(SINKS)}")
    return SINKS[path.suffix.lower()]


def _csv_text(text: str) -> bytes:
    """A spreadsheet takes it as text, even if it splits the line at semicolons or tabs."""
    if not text:
        return b""
    safe = _FORMULA.sub(r"\g<0>'", text).replace('"', '""')
    return (safe if re.fullmatch(r"[\w.]+", safe) else f'"{safe}"').encode()
