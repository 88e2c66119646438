"""Reading a TOML or JSON file into plain data, within bounds."""

import json
import math
import tomllib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element
from xml.parsers import expat

from servocell.config.errors import Place, shown
from servocell.contract.markup import EntityDeclared, parse_markup

Document = dict[str, Any]

SUFFIXES = (".toml", ".json")
MAX_DOCUMENT_BYTES = 1 << 20
MAX_DEPTH = 16
# The TOML parser takes time and memory by the square of a dotted key's length.
_MAX_DOTS_IN_A_LINE = 1000


def read_bytes(path: Path, limit: int) -> bytes:
    at = Place(str(path))
    try:
        if path.exists() and not path.is_file():
            raise at.error("not a regular file")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise at.error(f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise Place(shown(str(path))).error("not a valid path") from None
    if len(data) > limit:
        raise at.error(f"larger than the {limit >> 20} MiB that such a file may be")
    return data


def read_document(path: Path) -> Document:
    data = read_bytes(path, MAX_DOCUMENT_BYTES)
    return parse_document(data, path.suffix, Place(str(path)))


def parse_document(data: bytes, suffix: str, at: Place) -> Document:
    syntax = suffix.lower()
    if syntax not in SUFFIXES:
        hint = "; 'rtctl init --urdf' writes one for a URDF" if syntax == ".urdf" else ""
        raise at.error(f"the name must end in .toml or .json, which tells its syntax{hint}")
    try:
        document = _toml(data) if syntax == ".toml" else json.loads(data, object_pairs_hook=_table)
    except UnicodeDecodeError:
        raise at.error("not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise at.error(f"nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise at.error(f"not valid {syntax[1:].upper()}: {error}") from None
    return checked(document, at)


def parse_xml(data: bytes | str, at: Place) -> Element:
    try:
        return parse_markup(data)
    except EntityDeclared as entity:
        problem = f"declares the XML entity {shown(str(entity))}; write its text out instead"
        raise at.error(problem) from None
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise at.error(f"not valid XML: {error}") from None


def checked(document: object, at: Place) -> Document:
    if not isinstance(document, dict):
        raise at.error(f"must hold a table of keys, not {shown(document)}")
    _check(document, at, MAX_DEPTH)
    return document


def _toml(data: bytes) -> Document:
    text = data.decode("utf-8-sig")
    if any(line.count(".") > _MAX_DOTS_IN_A_LINE for line in text.split("\n")):
        raise RecursionError
    return tomllib.loads(text + "\n")  # so that a mistake on the last line has a line number


def _table(pairs: list[tuple[str, Any]]) -> Document:
    table: Document = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"duplicate key {shown(key)}; keep one")
        table[key] = value
    return table


def _check(value: object, at: Place, depth_left: int) -> None:
    if depth_left < 0:
        raise at.error(f"nested more than {MAX_DEPTH} deep")
    match value:
        case dict():
            for key, item in value.items():
                _check(key, at, depth_left)
                _check(item, at / str(key), depth_left - 1)
        case list() | tuple():
            for index, item in enumerate(value):
                _check(item, at / index, depth_left - 1)
        case float() if not math.isfinite(value):
            raise at.refuse(value, "must be a finite number")
        case int() if value.bit_length() > 64:
            raise at.refuse(value, "too large a number")
        case str() if value.encode(errors="replace").decode() != value:
            raise at.refuse(value, "not valid Unicode text")
