"""Plain data as TOML that a person can read and edit."""

import json
import textwrap
from collections.abc import Mapping
from typing import Self

from servocell.config.documents import Document
from servocell.config.errors import printable

_WIDTH = 100


class Hex(int):
    """A number that is known by its hexadecimal digits."""

    digits: int

    def __new__(cls, value: int, digits: int = 4) -> Self:
        number = super().__new__(cls, value)
        number.digits = digits
        return number


def toml(document: Document, comments: Mapping[str, str]) -> list[str]:
    """Keys must need no quotes. Tables below the top level are written inline."""
    tables = {key: value for key, value in document.items() if isinstance(value, dict)}
    lines = [setting(key, value) for key, value in document.items() if key not in tables]
    for name, table in tables.items():
        lines += ["", f"[{name}]"]
        lines += [setting(key, value, comments.get(key, "")) for key, value in table.items()]
    return lines


def setting(key: str, value: object, remark: str = "") -> str:
    text = _inline(value)
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        text = "[\n" + "".join(f"    {_inline(item)},\n" for item in value) + "]"
    return f"{key} = {text}" + (f" # {printable(remark)}" if remark else "")


def comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, initial_indent="# ", subsequent_indent="# ")


def quoted(text: str) -> str:
    """A JSON string is a TOML one too, once nothing in it is left that a terminal would obey."""
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in escaped)


def _inline(value: object) -> str:
    match value:
        case Hex():
            return f"0x{value:0{value.digits}X}"
        case str():
            return quoted(value)
        case dict():
            return "{ " + ", ".join(f"{key} = {_inline(v)}" for key, v in value.items()) + " }"
        case list():
            return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value)
