"""Recording a cell into a file, from a thread."""

from __future__ import annotations

import itertools
import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from servocell.client.cancellation import pause
from servocell.client.closing import Closing
from servocell.client.errors import Error, TransportError
from servocell.recording.content import BLOCK_CYCLES, Head, News, narrowed
from servocell.recording.tables import sink_for
from servocell.recording.writer import McapWriter

if TYPE_CHECKING:
    from servocell.client.cell import Cell

PART_CYCLES = 3_600_000  # An MCAP file's index is in memory until the file is finished.

_INTERVAL_S = 0.5
_SHORTEST_S = 0.02


class Recorder(Closing):
    """Made by `Cell.record`. A failure ends the recording, and `close` or `wait` raises it.

    `paths` are the files so far, and `dropped` counts cycles that were overwritten unread.
    """

    def __init__(self, cell: Cell, path: Path, last: float, replace: bool) -> None:
        self.paths = [path]
        self.cycles = self.dropped = 0
        self._cell, self._make_sink = cell, sink_for(path)
        self._after = cell.telemetry_cursor_before(last)
        status = cell.status()
        self._head = Head.of(cell.describe(), time.time_ns() - status.time_ns)
        self._core = status.daemon_incarnation
        self._heard = self._part_cycles = 0
        self._news: News | None = None
        self._failure: Exception | None = None
        self._stop, self._ended = threading.Event(), threading.Event()
        self._open = ExitStack()
        self._begin_part(replace)
        threading.Thread(target=self._run, name="servocell-recorder", daemon=True).start()

    def __repr__(self) -> str:
        return f"<Recorder of {self.cycles} cycles into {self.paths[0]}>"

    def wait(self, seconds: float) -> None:
        """Let it record for that long."""
        deadline = time.monotonic() + seconds
        while not self._ended.is_set() and (left := deadline - time.monotonic()) > 0:
            pause(min(left, _SHORTEST_S))
        self._raise_failure()

    def close(self) -> None:
        """Save every cycle up to now, and finish the file."""
        self._stop.set()
        self._ended.wait()
        self._raise_failure()

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            files = ", ".join(map(str, self.paths))
            failure.add_note(f"The {self.cycles:,} cycles before that are in {files}.")
            raise failure

    def _run(self) -> None:
        try:
            with self._open:
                try:
                    self._follow()
                except Error as lost:
                    self._failure = lost
                self._sink.finish()
        except Exception as error:
            if isinstance(error, OSError):
                error.filename = error.filename or str(self.paths[-1])
            self._failure = error
        finally:
            self._ended.set()

    def _follow(self) -> None:
        interval_s, stopping = _INTERVAL_S, False
        while True:
            for batch in self._cell.telemetry_until_now(self._after):
                if batch.daemon_incarnation != self._core:
                    raise TransportError("rt-core was restarted, which ends a recording.")
                if batch.dropped and self.cycles:  # The cell keeps less than an interval.
                    self.dropped += batch.dropped
                    interval_s = max(interval_s / 8, _SHORTEST_S)
                self._after = batch.last_sequence
                self._write(narrowed(batch.records, batch.axis_count))
            if stopping:
                return
            stopping = self._stop.wait(interval_s)

    def _write(self, records: NDArray[np.void]) -> None:
        if not len(records):
            return
        events, incidents = self._cell.events(self._heard), self._cell.incidents()
        self._heard = events[-1].sequence if events else self._heard
        for first in range(0, len(records), BLOCK_CYCLES):
            if self._part_cycles >= PART_CYCLES and isinstance(self._sink, McapWriter):
                self._next_part()
            some = records[first : first + BLOCK_CYCLES]
            self._news = self._news or News(int(some["t_ns"][0]))
            self._sink.write(self._news.block(some, events, incidents))
            self.cycles += len(some)
            self._part_cycles += len(some)
            events = []

    def _next_part(self) -> None:
        self._sink.finish()
        self._open.close()
        first = self.paths[0]
        names = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
        self.paths.append(next(name for name in names if not os.path.lexists(name)))
        self._begin_part(replace=False)
        self._news, self._part_cycles = None, 0

    def _begin_part(self, replace: bool) -> None:
        with ExitStack() as opening:
            file = opening.enter_context(self.paths[-1].open("wb" if replace else "xb", 0))
            self._sink = self._make_sink(file, self._head)
            self._open.push(opening.pop_all())
