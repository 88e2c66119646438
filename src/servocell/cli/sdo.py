"""Reading and writing one object of a slave."""

import re
from dataclasses import dataclass
from typing import Literal

from cyclopts import App, Parameter

from servocell.bus.bringup.objects import Objects, objects_of
from servocell.bus.mailbox import SdoAbort
from servocell.cli.failure import Failure
from servocell.cli.options import Uint32
from servocell.cli.output import say, say_json, warn
from servocell.cli.segment import opened
from servocell.config.device import Address, spelt

app = App(name="sdo", help="Read or write an object of a slave. The core must be stopped.")

Kind = Literal["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "text", "hex"]

_ADDRESS = re.compile(r"(?:0x|#x)?([0-9a-f]{4})(?::(?:0x|#x)?([0-9a-f]{1,2}))?", re.IGNORECASE)
_CONTROLWORDS = range(0x6040, 0xA000, 0x800)  # of up to eight axes in one drive
_WIDTHS = (1, 2, 4, 8)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Target:
    interface: str
    """The network interface that the drives are wired to."""

    slave: Uint32
    """The slave's position, as 'rtctl scan' shows it."""

    type: Kind | None = None
    """How the object's bytes are meant. By default, a whole number of the object's own size."""

    json: bool = False
    """Print one line of JSON."""

    def report(self, address: Address, data: bytes, **more: object) -> None:
        kind = self.type or _guessed(data)
        value = _decoded(data, kind)
        if self.json:
            place = {"slave": self.slave, "index": address[0], "subindex": address[1]}
            say_json({**place, "type": kind, "value": value, "hex": data.hex(), **more})
        elif isinstance(value, str):
            say(f"{spelt(address)} = {value}")
        else:
            readings = [f"0x{data[::-1].hex().upper()}", f"{8 * len(data)} bits"]
            if self.type is None and data[-1] & 0x80:
                readings.append(f"{_decoded(data, 'i')} if signed")
            say(f"{spelt(address)} = {value} ({', '.join(readings)})")


@app.command
def read(entry: str, /, *, target: Target) -> None:
    """Print an object.

    Args:
        entry: INDEX or INDEX:SUBINDEX, both in hexadecimal, such as 0x2040:21.
    """
    address = _address(entry)
    with opened(target.interface) as segment:
        target.report(address, objects_of(segment, target.slave).upload(*address))


@app.command
def write(entry: str, value: str, /, *, target: Target) -> None:
    """Write an object, and print what it then reads. Many drives keep each write in EEPROM.

    Args:
        entry: INDEX or INDEX:SUBINDEX, both in hexadecimal, such as 0x2000:07.
        value: A whole number, such as -5 or 0x1F; or with --type, text or bytes in hexadecimal.
    """
    address = _address(entry)
    with opened(target.interface) as segment:
        objects = objects_of(segment, target.slave)
        if address[0] in _CONTROLWORDS and address[1] == 0:
            raise Failure(
                f"{spelt(address)} is a controlword, which could power the motor with no guard "
                "running; use 'rtctl up', then 'rtctl recover' or a motion command"
            )
        data = _encoded(value, target.type or _kind_of(objects, address, value))
        objects.download(*address, data)
        try:
            after = objects.upload(*address)
        except SdoAbort as abort:
            warn(f"warning: written, but not read back: {abort.meaning}")
            target.report(address, data, verified=False)
            return
        verified = after.rstrip(b"\0") == data.rstrip(b"\0")
        if not verified:
            warn("warning: the slave took the write, but the object reads otherwise")
        target.report(address, after, verified=verified)


def _address(text: str) -> Address:
    parts = _ADDRESS.fullmatch(text)
    if not parts:
        raise Failure(f"'{text}' is no object; write it in hexadecimal, as 0x6064 or 0x1018:01")
    return int(parts[1], 16), int(parts[2] or "0", 16)


def _guessed(data: bytes) -> str:
    if len(data) in _WIDTHS[:3]:
        return f"u{8 * len(data)}"
    text = data.rstrip(b"\0").decode("latin-1")
    if text and text.isascii() and text.isprintable():
        return "text"
    return "u64" if len(data) == _WIDTHS[-1] else "hex"


def _decoded(data: bytes, kind: str) -> int | str:
    if kind == "text":
        return data.rstrip(b"\0").decode("latin-1")
    if kind == "hex":
        return data.hex()
    if kind[1:] and int(kind[1:]) != 8 * len(data):
        raise Failure(f"the object is {8 * len(data)} bits wide, so it is no {kind}")
    return int.from_bytes(data, "little", signed=kind[0] == "i")


def _kind_of(objects: Objects, address: Address, value: str) -> str:
    try:
        size = len(objects.upload(*address))
    except SdoAbort as abort:
        abort.add_note("Its size was to be read first. For a write-only object, give --type")
        raise
    if size not in _WIDTHS:
        raise Failure(f"{spelt(address)} has {size} bytes; say what they are with --type")
    return f"{'i' if value.startswith('-') else 'u'}{8 * size}"


def _encoded(value: str, kind: str) -> bytes:
    try:
        if kind in ("text", "hex"):
            data = value.encode("latin-1") if kind == "text" else bytes.fromhex(value)
        else:
            number = int(value, 10 if value.lstrip("-").isdigit() else 0)
            data = number.to_bytes(int(kind[1:]) // 8, "little", signed=kind[0] == "i")
    except (ValueError, OverflowError):
        data = b""
    if not data:
        raise Failure(f"'{value}' is no value of type {kind}; nothing was written")
    return data
