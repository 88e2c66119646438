"""index.txt, the record of every certificate issued, in the format of `openssl ca`."""

from dataclasses import dataclass
from datetime import UTC, datetime

from servocell.pki.folder import Folder, hexadecimal, parsed

_FIRST_LONG_YEAR = 2050  # X.509 gives earlier years two digits.


@dataclass
class Entry:
    serial: int
    subject: str
    expires: datetime
    revoked: datetime | None = None


def read(folder: Folder) -> list[Entry]:
    return parsed(folder.index, lambda data: list(map(_entry, data.decode().splitlines())))


def write(folder: Folder, entries: list[Entry]) -> None:
    folder.write(folder.index, "".join(map(_line, entries)).encode())


def _entry(line: str) -> Entry:
    state, expires, revocation, serial, _, subject = line.split("\t")
    revoked = _time(revocation.partition(",")[0]) if state == "R" else None
    return Entry(int(serial, 16), subject, _time(expires), revoked)


def _line(entry: Entry) -> str:
    state, revoked = ("R", _stamp(entry.revoked)) if entry.revoked else ("V", "")
    serial = hexadecimal(entry.serial)
    return f"{state}\t{_stamp(entry.expires)}\t{revoked}\t{serial}\tunknown\t{entry.subject}\n"


def _time(stamp: str) -> datetime:
    century = "20" if len(stamp) == len("YYMMDDhhmmssZ") else ""
    return datetime.strptime(century + stamp, "%Y%m%d%H%M%S%z")


def _stamp(time: datetime) -> str:
    stamp = time.astimezone(UTC).strftime("%Y%m%d%H%M%SZ")
    return stamp if time.year >= _FIRST_LONG_YEAR else stamp[2:]
