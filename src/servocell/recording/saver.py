"""The process that writes one automatic recording, so that rt-control never waits for a disk.

Its argument is the descriptor of a spool in memory, which holds pickles: the job, then blocks.
Standard input brings the offset at which each ends. When that closes, however rt-control ends,
the recording is finished. Standard output takes the file's name, or else the problem.
"""

import os
import pickle
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from servocell.recording.content import Block, Head
from servocell.recording.folder import Folder, name_for
from servocell.recording.writer import McapWriter

OFFSET_BYTES = 8

_NICENESS = 10


def main() -> int:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)  # The end of the input follows.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    os.nice(_NICENESS)
    spool = _Spool(int(sys.argv[1]))
    arriving = spool.arriving()
    if not (job := next(arriving, None)):
        return 1
    folder, head, reason = job
    try:
        answer, status = _save(folder, head, reason, arriving, spool), 0
    except OSError as error:
        answer, status = error.strerror or str(error), 1
    with suppress(OSError):
        os.write(sys.stdout.fileno(), answer.encode())
    return status


class _Spool:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._ends = [0]

    def arriving(self) -> Iterator[Any]:
        while end := sys.stdin.buffer.read(OFFSET_BYTES):
            self._ends.append(int.from_bytes(end))
            yield self._load(len(self._ends) - 1)

    def blocks(self) -> Iterator[Block]:
        return map(self._load, range(2, len(self._ends)))

    def _load(self, number: int) -> Any:
        start, end = self._ends[number - 1 : number + 1]
        return pickle.loads(os.pread(self._fd, end - start, start))


def _save(folder: Folder, head: Head, reason: str, blocks: Iterable[Block], spool: _Spool) -> str:
    with folder.draft(name_for(head.trigger_ns + head.unix_offset_ns, reason)) as file:
        _write(file, head, blocks)
        incidents = [one for block in spool.blocks() for one in block.incidents]
        subject = next((one for one in incidents if one.time_ns >= head.trigger_ns), None)
        reason, time_ns = (subject.name, subject.time_ns) if subject else (reason, head.trigger_ns)
        reach_ns = 10**10
        while (size := file.tell()) > folder.max_bytes:
            if not (reach_ns := int(reach_ns * min(0.7, folder.max_bytes / size))):
                raise OSError("not even its configuration fits runtime.telemetry.dump_bytes")
            file.truncate(0)
            _write(file, head, _around(spool.blocks(), time_ns, reach_ns))
        folder.publish(file, name := name_for(time_ns + head.unix_offset_ns, reason))
    return name


def _write(file: BinaryIO, head: Head, blocks: Iterable[Block]) -> None:
    writer = McapWriter(file, head)
    for block in blocks:
        writer.write(block)
    writer.finish()


def _around(blocks: Iterable[Block], time_ns: int, reach_ns: int) -> Iterator[Block]:
    """What led up to it counts for more than what followed."""
    first_ns, last_ns = max(0, time_ns - reach_ns), time_ns + reach_ns // 5
    for block in blocks:
        times = block.records["t_ns"]
        records = block.records[(first_ns <= times) & (times <= last_ns)]
        if len(records) or block.events or block.incidents:
            events = [one for one in block.events if first_ns <= one.time_ns]
            yield Block(records, events, block.incidents)


if __name__ == "__main__":
    sys.exit(main())
