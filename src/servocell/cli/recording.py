"""Recording a cell, and looking at what was recorded."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from servocell.cli import interrupts
from servocell.cli.failure import Exit, Failure
from servocell.cli.files import check_target
from servocell.cli.options import DEFAULT_CALL, Call, Seconds
from servocell.cli.output import say, say_json, show, table, warn

if TYPE_CHECKING:
    from servocell.recording.reader import Recording

Duration = Annotated[float, Parameter(validator=validators.Number(gt=0))]
Offset = Annotated[float, Parameter(validator=validators.Number(gte=-1e9, lte=1e9))]

_SUFFIXES = ".mcap", ".csv", ".jsonl"

recordings = App(name="recordings", help="The files that the flight recorder keeps on the cell.")


def record(
    file: Path,
    /,
    *,
    duration: Duration | None = None,
    last: Seconds | None = None,
    follow: bool = False,
    force: bool = False,
    link: Call = DEFAULT_CALL,
) -> None:
    """Save every cycle, with the events, until interrupted. It needs no control.

    Parameters
    ----------
    file
        The file to write: .mcap keeps everything, .csv and .jsonl have a row for each cycle.
    duration
        End after this many seconds.
    last
        Save this many seconds that have passed already, and end.
    follow
        With --last, go on until interrupted.
    force
        Replace a file of that name.
    """
    check_target(file, _SUFFIXES, force)
    seconds = duration or (0 if last and not follow else math.inf)
    with link.cell() as cell:
        recorder = cell.record(file, last=last or 0, replace=force)
        if seconds == math.inf:
            warn(f"Recording into {file}. Press Ctrl-C to finish.")
        with suppress(KeyboardInterrupt):
            recorder.wait(seconds)
        with suppress(KeyboardInterrupt), interrupts.postponed():
            recorder.close()
    files = list(map(str, recorder.paths))
    if recorder.dropped:
        warn(f"rtctl: warning: {recorder.dropped:,} cycles were overwritten before they were read")
    if link.json:
        say_json({"files": files, "cycles": recorder.cycles, "dropped": recorder.dropped})
    else:
        say(f"Saved {recorder.cycles:,} cycles in {', '.join(files)}")


@recordings.default
@recordings.command(name="list")
def list_recordings(*, link: Call = DEFAULT_CALL) -> None:
    """List them, oldest first."""
    with link.cell() as cell:
        kept = cell.recordings()
    if link.json:
        say_json(kept)
        return
    rows = [[one.name, f"{one.bytes / 1e6:.2f} MB"] for one in kept.recordings]
    if rows:
        show(table([f"In {kept.folder}", ">Size"], rows))
    else:
        say(f"There is no recording in {kept.folder}")
    if kept.under_way:
        say(f"{kept.under_way} being saved")
    if kept.lost:
        say(f"{kept.lost} could not be saved; rt-control's log says why")


@recordings.command
def fetch(
    name: str | None = None, /, *, to: Path = Path(), force: bool = False, link: Call = DEFAULT_CALL
) -> None:
    """Copy one from the cell.

    Parameters
    ----------
    name
        Its name in the list. The default is the newest.
    to
        The folder to put it in.
    force
        Replace a file of that name.
    """
    with link.cell() as cell:
        _report(link, cell.fetch_recording(name, to, replace=force))


def explain(file: Path | None = None, /, *, link: Call = DEFAULT_CALL) -> None:
    """Say what tripped first, on which axis, and its value against its bound.

    Parameters
    ----------
    file
        An .mcap recording. The default is the newest of the cell's flight recorder.
    """
    with _opened(file, link) as recording:
        account = recording.explain()
    if link.json:
        say_json(account)
    else:
        for line in str(account).split("\n"):
            say(line)


def plot(
    file: Path | None = None,
    /,
    *,
    out: Path | None = None,
    start: Offset | None = None,
    end: Offset | None = None,
    force: bool = False,
    link: Call = DEFAULT_CALL,
) -> None:
    """Write one HTML page that needs no other file and no network.

    Parameters
    ----------
    file
        An .mcap recording. The default is the newest of the cell's flight recorder.
    out
        The page. The default is the recording's name with .html, in the current folder.
    start
        Leave out what is before this time, in seconds as a plot or 'rtctl explain' shows them.
    end
        Leave out what is after this time. A shorter stretch shows more detail.
    force
        Replace a file of that name, even one that is no plot.
    """
    from servocell.recording.plot import is_plot

    with _opened(file, link) as recording:
        page = out or Path(f"{recording.path.stem}.html")
        check_target(page, (".html", ".htm"), force or is_plot(page))
        recording.plot(page, *_stretch(recording, start, end), replace=True)
    _report(link, page)


def export(
    file: Path,
    out: Path,
    /,
    *,
    start: Offset | None = None,
    end: Offset | None = None,
    force: bool = False,
) -> None:
    """Convert a recording, or a part of it. It needs no cell.

    Parameters
    ----------
    file
        An .mcap recording.
    out
        The file to write: .csv, .jsonl, or .mcap for a part or a copy with a fresh index.
    start
        Leave out what is before this time, in seconds as a plot or 'rtctl explain' shows them.
    end
        Leave out what is after this time.
    force
        Replace a file of that name.
    """
    check_target(out, _SUFFIXES, force)
    with _opened(file, DEFAULT_CALL) as recording:
        cycles = recording.export(out, *_stretch(recording, start, end), replace=force)
    say(f"Saved {cycles:,} cycles in {out}")


def _report(link: Call, file: Path) -> None:
    if link.json:
        say_json({"file": str(file)})
    else:
        say(f"Saved {file}")


@contextmanager
def _opened(file: Path | None, link: Call) -> Iterator[Recording]:
    from servocell.recording.reader import Recording

    with tempfile.TemporaryDirectory() as folder:
        if file is None:
            with link.cell() as cell:
                file = cell.fetch_recording(folder=folder)
                if problem := cell.diagnostics().recorder_problem:
                    warn(f"rtctl: warning: this is not the latest incident, since {problem}")
        try:
            recording = Recording(file)
            if not recording.complete:
                warn(f"rtctl: warning: {file} was cut short; this is what it holds")
            yield recording
        except ValueError as error:
            raise Failure(str(error), Exit.INVALID) from None


def _stretch(
    recording: Recording, start_s: float | None, end_s: float | None
) -> tuple[int, int | None]:
    origin_ns = recording.origin_ns
    start_ns = 0 if start_s is None else origin_ns + round(start_s * 1e9)
    end_ns = None if end_s is None else origin_ns + round(end_s * 1e9)
    if next(recording.records(start_ns, end_ns), None) is None:
        first, last = ((time - origin_ns) / 1e9 for time in (recording.start_ns, recording.end_ns))
        raise Failure(f"That stretch is empty: the recording runs from {first:g} to {last:g} s")
    return start_ns, end_ns
