"""Steps that take a while: a live bar on a terminal, and one plain line each when it is over."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from servocell.cli.output import console, printable, say
from servocell.client.move import Move

POLL_S = 0.02


@dataclass
class Step:
    show: Callable[[float | None, str], None]
    outcome: str = ""

    def follow(self, move: Move) -> None:
        while not move.done:
            self.show(move.progress, "")
            time.sleep(POLL_S)
        move.wait()


@contextmanager
def step(name: str, quiet: bool = False) -> Iterator[Step]:
    screen = console()
    bar = Progress(
        SpinnerColumn(),
        TextColumn(f"{name:10}"),
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        console=screen,
        transient=True,
        disable=quiet or not screen.is_interactive,
    )
    task = bar.add_task("", total=None)

    def show(share: float | None, remark: str) -> None:
        total = None if share is None else 1
        bar.update(task, total=total, completed=share, description=printable(remark))

    current, began = Step(show), time.monotonic()
    if bar.disable:
        yield current
    else:
        with bar:
            yield current
    if not quiet:
        say(f"  {name:10} {time.monotonic() - began:4.1f} s  {current.outcome}".rstrip())
