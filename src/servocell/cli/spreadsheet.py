"""Reads a CSV of times and joint positions, as spreadsheets and pandas save one.

A misread number moves a robot, so whatever has two readings is refused.
"""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from servocell.cli.units import UNITS
from servocell.contract.codes import MAX_TRAJECTORY_POINTS

T = TypeVar("T")

MAX_TITLE_LINES = 200
MAX_DURATION_S = 24 * 3600
_NOT_UTF8 = "this is not UTF-8 text; save it as 'CSV UTF-8'"
_AXIS_UNITS = "in rad or deg, m or mm"
_SEPARATORS = ",;\t| "
_TIME_NAMES = "time", "t", "times", "timestamp", "elapsed", "elapsed time", "time from start"
_INDEX = re.compile(r"unnamed \d+|index|idx|level 0|row|no|nr|id|n|step|sample|point|frame")
_SUMMARY = re.compile(r"\s*(?:(?:grand |sub-?)?totals?|sum|average|avg|mean)[\s:]*", re.I)
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):|(?=.*\.))(\d+):(\d\d(?:\.\d+)?)")
_ALL_UNITS = {word for units in UNITS.values() for word in units}
_WITH_UNIT = re.compile(rf"[-+−]?[\d.,]+\s*(?:{'|'.join(UNITS['rad'] | UNITS['m'])})", re.I)
# No-break spaces group thousands. float() would read 1_0 as 10.
_PLAIN = str.maketrans({",": ".", "−": "-", "\xa0": "", "\u202f": "", "_": "?"})


class SheetError(ValueError):
    pass


class Sheet(NamedTuple):
    time_s: NDArray[np.float64]  # from 0
    positions: dict[str, NDArray[np.float64]]  # by axis name, in rad or m
    lines: list[int]  # where each row stands in the file


class _Column(NamedTuple):
    heading: str
    axis: str | None  # None for the time
    base: str  # s, rad or m
    unit: str  # as the file states it, or empty
    cells: Sequence[str] = ()

    @property
    def scale(self) -> float:
        return UNITS[self.base][self.unit or self.base]


def read_sheet(
    data: bytes, axes: Mapping[str, str], ignore: Sequence[str] = (), timed: bool = True
) -> Sheet:
    """`axes` gives the unit of each axis by name; `ignore` has headings to leave out.

    Unless it is `timed` a sheet needs no times, and its rows count as a second apart.
    """
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise SheetError(_NOT_UTF8)
    file = io.StringIO(text, newline=None)
    title, separator, headings = _find_header(file, axes, timed)
    header_line = len(title) + 1
    width = len(headings)
    lines, cells, comments = _read_rows(file, separator, header_line, width)
    if lines and _are_units(cells[:width]):
        headings = list(map(_with_unit, headings, cells))
        del lines[0], cells[:width]  # The units had a row of their own.
    if len(lines) < 1 + timed:
        fewest = "2 rows" if timed else "a row"
        raise SheetError(f"a motion needs at least {fewest} below the header, not {len(lines)}")

    ignored = {_words(heading) for heading in ignore}
    table = [
        (heading, cells[place::width])
        for place, heading in enumerate(headings)
        if _words(heading) not in ignored
    ]
    columns = _choose_columns(table, axes, header_line)
    _refuse_summaries([cells for heading, cells in table if not _recognise(heading, axes)], lines)
    if not timed:
        columns.pop(None, None)
    if not any(columns) or (timed and None not in columns):
        needed = "the time and at least one axis" if timed else "at least one axis"
        raise SheetError(f"line {header_line}: {needed} must be left to play")
    unit_cells = [column[0] for _, column in table if column[0].strip().casefold() in _ALL_UNITS]
    _check_units(list(columns.values()), [*title, *comments, *unit_cells], header_line)
    _check_decimal_mark(list(columns.values()), lines, separator)
    time_s = _times(columns.pop(None), lines) if timed else np.arange(len(lines), dtype=float)
    positions = {str(name): _numbers(column, lines) for name, column in columns.items()}
    return Sheet(time_s, positions, lines)


def _words(text: str) -> str:
    """`J1 [Deg]`, `j1_deg` and `J1/deg` are the same heading."""
    return " ".join(re.findall(r"[^\W_]+|[°\ufffd]", text.casefold()))


def _are_units(row: Sequence[str]) -> bool:
    words = set(map(_words, row))
    named = bool(words & _ALL_UNITS)
    return words == {""} or (named and not any(map(_is_number, row)))


def _with_unit(heading: str, cell: str) -> str:
    unit = _words(cell)
    return heading if unit in ("", *_words(heading).split()) else f"{heading} ({cell.strip()})"


def _recognise(heading: str, axes: Mapping[str, str]) -> _Column | None:
    if heading.strip() in axes:
        return _Column(heading, heading.strip(), axes[heading.strip()], "")
    words = _words(heading)
    names = [(_words(name), name, base) for name, base in axes.items()]
    found = [
        _Column(heading, axis, base, match[1] or "")
        for name, axis, base in [*names, *((name, None, "s") for name in _TIME_NAMES)]
        if (match := re.fullmatch(rf"{name}(?: pos| position)?(?: (?:in )?(\S+))?", words))
        and (match[1] or base) in UNITS[base]
    ]
    if not found and len(words) > 1 and words in UNITS["s"]:
        return _Column(heading, None, "s", words)
    return found[0] if len({column.axis for column in found}) == 1 else None


def _find_header(
    file: Iterator[str], axes: Mapping[str, str], timed: bool
) -> tuple[list[str], str, list[str]]:
    """The lines above the header, the separator, and the headings."""
    title: list[str] = []
    nearest = ""
    for line in islice(file, MAX_TITLE_LINES):
        for separator in _SEPARATORS:
            text = line.strip("# \n") if separator == " " else line
            (headings,) = csv.reader([text[:10_000]], delimiter=separator, skipinitialspace=True)
            known = [column for heading in headings if (column := _recognise(heading, axes))]
            has_time = any(column.axis is None for column in known)
            moving = any(column.axis for column in known)
            prose = separator == " " and len(known) < len(headings)
            if (has_time or not timed) and moving and not prose:
                return title, separator, headings
            if known and not prose and not nearest:
                lacks = f"none of the axes {_AXIS_UNITS}" if has_time else "no time column"
                nearest = f"line {len(title) + 1}: {line.strip()[:80]!r} names {lacks}"
                nearest += _garbled(line)
        title.append(line)
    first = "'time' and " * timed
    raise SheetError(
        f"{nearest or 'no header row was found'}. Head the columns with {first}the names of "
        f"the axes to move, as in: {'time,' * timed}{','.join(axes)}"
    )


def _garbled(text: str) -> str:
    """Excel's plain CSV writes ° and µ in a Windows code page."""
    return f", and {_NOT_UTF8}" if "\ufffd" in text else ""


def _read_rows(
    file: Iterator[str], separator: str, header_line: int, width: int
) -> tuple[list[int], list[str], list[str]]:
    """Each row's line; the cells of all rows in one list, quick to cut in columns; the comments."""
    lines: list[int] = []
    comments: list[str] = []
    cells = []
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            line = header_line + reader.line_num
            if not any(map(str.strip, row)) or row[0].startswith("# "):
                comments += filter(None, row)
                continue
            if len(row) > width and "".join(row[width:]).strip():
                raise SheetError(
                    f"line {line} has {len(row)} cells, but the header has {width}. Give every "
                    "column a heading; with decimal commas, separate the cells by semicolons"
                )
            lines.append(line)
            cells += row if len(row) == width else (row + [""] * width)[:width]
            if len(lines) > MAX_TRAJECTORY_POINTS:
                raise SheetError(f"more than {MAX_TRAJECTORY_POINTS:,} rows; split the motion")
    except csv.Error as error:
        line = max(lines, default=header_line) + 1
        raise SheetError(f"line {line}: {error}; check its quotation marks") from None
    return lines, cells, comments


def _choose_columns(
    table: Sequence[tuple[str, Sequence[str]]], axes: Mapping[str, str], line: int
) -> dict[str | None, _Column]:
    columns: dict[str | None, _Column] = {}
    for place, (heading, cells) in enumerate(table, 1):
        if column := _recognise(heading, axes):
            if twin := columns.get(column.axis):
                raise SheetError(
                    f"line {line}: {twin.heading!r} and {heading!r} both give "
                    f"{column.axis or 'the time'}; delete one"
                )
            columns[column.axis] = column._replace(cells=cells)
        elif not _is_index(heading, cells, not columns) and _may_be_positions(cells):
            # It may be a misspelt axis, and a path with one axis left out is another path.
            if not heading.strip():
                raise SheetError(f"line {line}: column {place} has numbers but no heading; add one")
            raise SheetError(
                f"line {line}: {heading!r} is not the time (s, ms, us, ns) or an axis "
                f"({', '.join(axes)}; {_AXIS_UNITS}){_garbled(heading)}. Rename it, or leave it "
                f"out with --ignore {heading.strip()!r}"
            )
    return columns


def _refuse_summaries(labels: Sequence[Sequence[str]], lines: list[int]) -> None:
    for cells in labels:
        for label in filter(_SUMMARY.fullmatch, cells):
            raise SheetError(
                f"line {lines[cells.index(label)]}: a row called {label.strip()!r} may sum up the "
                "others. Delete it or, if it is a position to move to, rename it"
            )


def _is_index(heading: str, cells: Sequence[str], leading: bool) -> bool:
    named = bool(_INDEX.fullmatch(words)) if (words := _words(heading)) else leading
    return named and all(cell.strip().isdigit() for cell in cells)


def _may_be_positions(cells: Sequence[str]) -> bool:
    return any(map(_is_number, cells)) or all(_WITH_UNIT.fullmatch(c.strip()) for c in cells)


def _is_number(cell: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(cell.translate(_PLAIN)))
    return False


def _check_units(columns: Sequence[_Column], notes: Sequence[str], line: int) -> None:
    """A unit that is stated elsewhere may be meant for a column that has none."""
    stated = [*_words(" ".join(notes)).split(), *(column.unit for column in columns)]
    for column in columns:
        others = [word for word in stated if UNITS[column.base].get(word, 1) != 1]
        if others and not column.unit and ":" not in column.cells[0]:
            name = column.heading.strip()
            raise SheetError(
                f"line {line}: {name!r} has no unit, and the file mentions {others[0]!r} "
                f"elsewhere. Write '{name} ({others[0]})' or '{name} ({column.base})'"
            )


def _check_decimal_mark(columns: Sequence[_Column], lines: list[int], separator: str) -> None:
    """One mark throughout, and some number which shows that it does not separate thousands."""

    def marked(mark: str) -> Iterator[tuple[int, str]]:
        for column in columns:
            if mark in "".join(column.cells):
                for line, cell in zip(lines, column.cells, strict=True):
                    if mark in cell and ":" not in cell and any(map(str.isdigit, cell)):
                        yield line, cell.strip()

    point, comma = next(marked("."), None), next(marked(","), None)
    if point and comma:
        raise SheetError(
            f"line {comma[0]}: {comma[1]!r} has a comma, while {point[1]!r} on line {point[0]} "
            "has a point. Use one decimal mark, and no thousands separator"
        )
    mark, first = (",", comma) if comma else (".", point if separator == ";" else None)
    if first and all(_GROUPED.fullmatch(cell) for _, cell in marked(mark)):
        line, cell = first
        raise SheetError(
            f"line {line}: {cell!r} could be a decimal or {cell.replace(mark, '')}. Write "
            f"'{cell}0' for the one, or save without thousands separators for the other"
        )


def _parse(
    column: _Column, lines: list[int], parse: Callable[[str], T], expected: str = "a number"
) -> list[T]:
    values: list[T] = []
    try:
        values.extend(map(parse, "\0".join(column.cells).translate(_PLAIN).split("\0")))
    except (ValueError, ArithmeticError, TypeError):
        raise _bad_cell(column, lines, len(values), expected) from None
    return values


def _bad_cell(column: _Column, lines: list[int], row: int, expected: str) -> SheetError:
    cell = column.cells[row].strip()
    found = f"is {cell[:40]!r}" if cell else "is empty"
    return SheetError(
        f"line {lines[row]}: {column.heading.strip()!r} {found}; write {expected} there, or "
        "delete the row"
    )


def _numbers(column: _Column, lines: list[int]) -> NDArray[np.float64]:
    return _finite(_parse(column, lines, float), column, lines) * column.scale


def _finite(values: list[float], column: _Column, lines: list[int]) -> NDArray[np.float64]:
    array = np.array(values)
    if not (finite := np.isfinite(array)).all():
        raise _bad_cell(column, lines, int(finite.argmin()), "a number")
    return array


def _times(column: _Column, lines: list[int]) -> NDArray[np.float64]:
    """Seconds from the first row. They are subtracted exactly, as they may count from 1970."""
    first = column.cells[0].strip().translate(_PLAIN)
    read: Callable[[str], Decimal] = Decimal
    scale, expected = column.scale, "a number"
    if ":" in first:
        read = _clock_seconds if _CLOCK.fullmatch(first) else _date_seconds
        scale, expected = 1, "seconds, or a time such as 00:01:02.5 or 2025-01-31 12:00:00.5,"
    origin = cache(lambda: read(first))
    elapsed = _parse(column, lines, lambda cell: float(read(cell) - origin()), expected)
    time_s = _finite(elapsed, column, lines) * scale
    if (backward := np.diff(time_s) < 1e-9).any():
        row = int(backward.argmax()) + 1
        raise SheetError(
            f"line {lines[row]}: time {column.cells[row].strip()!r} is not later than "
            f"{column.cells[row - 1].strip()!r} on line {lines[row - 1]}. Sort the rows, delete "
            "a repeated one, or save the times with more digits"
        )
    if time_s[-1] > MAX_DURATION_S:
        raise SheetError(
            f"line {lines[-1]}: time {column.cells[-1].strip()!r} makes the motion longer than a "
            "day. State the unit in the heading, as in 'time (ms)' or 'time (ns)'"
        )
    return time_s


def _clock_seconds(cell: str) -> Decimal:
    if not (match := _CLOCK.fullmatch(cell.strip())):
        raise ValueError(cell)
    days, hours, minutes, seconds = map(Decimal, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _date_seconds(cell: str) -> Decimal:
    moment = datetime.fromisoformat(cell.strip())
    since = moment.replace(tzinfo=None) - datetime.min - (moment.utcoffset() or timedelta())
    return Decimal(since // timedelta.resolution).scaleb(-6)
