"""A mistake in a configuration, and where it lies."""

import difflib
import json
from collections.abc import Iterable
from typing import NamedTuple

_SHOWN_CHARACTERS = 80


class ConfigError(Exception):
    """Its text gives the file, the field, the value and what to do."""


class Place(NamedTuple):
    """A field in a file. `place / "limits" / "min"` and `place / 3` go deeper."""

    file: str
    field: str = ""

    def __truediv__(self, step: str | int) -> "Place":
        if isinstance(step, int):
            return Place(self.file, f"{self.field}[{step}]")
        key = step if step.isidentifier() and len(step) < _SHOWN_CHARACTERS else shown(step)
        return Place(self.file, f"{self.field}.{key}" if self.field else key)

    def __str__(self) -> str:
        return f"{self.file}: {self.field}" if self.field else self.file

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self}: {problem}")

    def refuse(self, value: object, problem: str) -> ConfigError:
        return ConfigError(f"{self} = {shown(value)}: {problem}")


def shown(value: object) -> str:
    """A value as a file would spell it: short, and on one line."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=str)
    except (ValueError, TypeError, RecursionError):
        text = "..."
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "..."
    return printable(text)


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, are spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def suggestion(word: str, known: Iterable[str]) -> str:
    names = sorted(known)
    nearest = difflib.get_close_matches(word[:_SHOWN_CHARACTERS].lower(), names, n=1, cutoff=0.5)
    if nearest:
        return f"did you mean {shown(nearest[0])}?"
    return f"choose from {', '.join(map(shown, names))}" if names else "there are none"


def claim(owners: dict[object, Place], value: object, at: Place) -> None:
    """Refuse a value that must be unique and is not."""
    if value in owners:
        raise at.refuse(value, f"already used by {owners[value].field}; each needs its own")
    owners[value] = at
