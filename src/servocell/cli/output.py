"""Everything that rtctl prints passes through here, so that no text is ever read as a command."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from servocell.config.errors import printable as printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.text import Text

Cell = str | tuple[str, str]
"""Text, or text and its style."""


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def warn(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(_compact(plain(value)), flush=True)


def plain(value: object) -> Any:
    """A wire type as dicts and lists, with its keys as they are sent."""
    return msgspec.json.decode(msgspec.json.encode(value))


def say_fields(value: object) -> None:
    """Each field of a wire type on a line, with dotted names for nested ones."""
    fields = dict(flattened(plain(value)))
    width = max(map(len, fields))
    for name, text in fields.items():
        say(f"{name:{width}}  {text}".rstrip())


def flattened(fields: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, str) else _compact(value)


def console() -> "Console":
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    # A file or pipe has no width, and a digest or a row must stay on its line there.
    width = None if sys.stdout and sys.stdout.isatty() else 1000
    return Plain(markup=False, emoji=False, highlight=False, width=width)


def text(cell: Cell) -> "Text":
    from rich.text import Text

    words, style = (cell, "") if isinstance(cell, str) else cell
    return Text(printable(words), style)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> "RenderableType":
    """A heading that starts with '>' is aligned right. Empty headings give no header row."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        justify: Any = "right" if heading.startswith(">") else "left"
        grid.add_column(text(heading.removeprefix(">")), justify=justify, overflow="fold")
    for row in rows:
        grid.add_row(*map(text, row))
    return grid


def spaced(*parts: "RenderableType") -> "RenderableType":
    from rich.console import Group

    return Group(*[line for part in parts for line in ("", part)][1:])


def show(*parts: "RenderableType") -> None:
    screen = console()
    if screen.is_terminal:
        screen.print(spaced(*parts))
        return
    with screen.capture() as captured:
        screen.print(spaced(*parts))
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n", flush=True)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))  # ASCII only, so safe on any terminal
