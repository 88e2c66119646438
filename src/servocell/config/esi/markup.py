"""An ESI file's XML, and the way it spells numbers, flags and names."""

import codecs
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from servocell.config.documents import parse_xml, read_bytes
from servocell.config.errors import Place

MAX_ESI_BYTES = 64 << 20
_MAX_TAGS = 6_000_000
_ENGLISH = "1033"
_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w.-]+)""")
_NUMBER = re.compile(r"(?P<hex>(?:#x|0x){1,2})?(?(hex)([0-9a-f]{1,20})|\+?([0-9]{1,20}))")


def read_xml(path: Path) -> Element:
    at = Place(str(path))
    data = read_bytes(path, MAX_ESI_BYTES)
    if data.startswith(b"PK"):
        raise at.error("this is a zip archive; unpack it, and name the .xml file inside")
    if data.count(b"<") > _MAX_TAGS:
        raise at.error(f"has more than the {_MAX_TAGS:,} tags that an ESI file may have")
    encoding = _encoding(data)
    try:
        # Expat knows no multi-byte encoding but Unicode's. A wrong byte can only spoil a name.
        text = data.decode(encoding, errors="replace")
    except (LookupError, UnicodeError):
        raise (at / "encoding").refuse(encoding, "unknown; save the file as UTF-8") from None
    return parse_xml(text, at)


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    declared = _DECLARED.match(data)
    # A declaration that can be read as ASCII is wrong about being UTF-16.
    if declared and not declared[1].lower().startswith(b"utf"):
        return declared[1].decode()
    return "utf-8-sig"


def number(text: str | None, bits: int, at: Place, default: int | None = None) -> int:
    spelling = (text or "").strip()
    if not spelling and default is not None:
        return default
    if not spelling:
        raise at.error("missing")
    value = optional_number(spelling)
    if value is None:
        raise at.refuse(spelling, "must be a number, such as 24640 or #x6040")
    if value >> bits:
        raise at.refuse(spelling, f"does not fit {bits} bits")
    return value


def optional_number(text: str | None) -> int | None:
    digits = _NUMBER.fullmatch((text or "").strip().lower())
    if digits is None:
        return None
    return int(digits[2], 16) if digits["hex"] else int(digits[3])


def flag(element: Element | None, attribute: str) -> bool:
    text = "" if element is None else element.get(attribute, "")
    return text.strip().lower() == "true" or bool(optional_number(text))


def words(element: Element | None) -> str:
    return "" if element is None else " ".join((element.text or "").split())


def name(parent: Element) -> str:
    """In English, if it has several."""
    names = parent.findall("Name")
    return words(min(names, key=lambda one: one.get("LcId") != _ENGLISH, default=None))
