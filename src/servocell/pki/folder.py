"""The files of a PKI folder. The layout is stored data, and is also that of `openssl ca`."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SHARED = 0o640
PRIVATE = 0o600

OPENSSL_CONFIG = """\
# For `openssl ca -config ca.cnf`, run in this folder. rtctl does not read it.
[ca]
default_ca = cell

[cell]
certificate = ca.pem
private_key = ca-key.pem
database = index.txt
serial = serial
crlnumber = crlnumber
new_certs_dir = newcerts
default_md = sha256
default_crl_days = 7
unique_subject = no
crl_extensions = crl

[crl]
authorityKeyIdentifier = keyid
"""


class PkiError(ValueError):
    """A request that the folder cannot meet, or a damaged file."""


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.ca = self.path / "ca.pem"
        self.ca_key = self.path / "ca-key.pem"
        self.server = self.path / "server.pem"
        self.server_key = self.path / "server-key.pem"
        self.crl = self.path / "crl.pem"
        self.clients = self.path / "clients"
        self.pair_id = self.path / "pair-id"
        self.index = self.path / "index.txt"
        self.serial = self.path / "serial"
        self.crl_number = self.path / "crlnumber"
        self.issued = self.path / "newcerts"

    def client(self, principal: str) -> Path:
        return self.clients / f"{principal}.pem"

    def client_key(self, principal: str) -> Path:
        return self.clients / f"{principal}-key.pem"

    def client_certificates(self) -> list[Path]:
        """Empty for a user who may not look in the folder of clients."""
        found = self.clients.glob("*.pem")
        return sorted(path for path in found if not path.stem.endswith("-key"))

    def pair(self) -> str:
        self._require(self.pair_id)
        return parsed(self.pair_id, lambda data: data.decode().strip())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other run to finish with the folder."""
        self._require(self.ca_key)
        fd = os.open(self.path / ".lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, PRIVATE)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            yield
        finally:
            os.close(fd)

    def write(self, path: Path, data: bytes, mode: int = SHARED) -> None:
        """A reader sees the old file or the new one, even after a power cut."""
        fd, name = tempfile.mkstemp(dir=path.parent, prefix=".new-")
        try:
            with os.fdopen(fd, "wb") as file:
                # Whoever could read the folder's files must still be able to after root has run.
                owner = self.path.stat()
                with suppress(PermissionError):
                    os.fchown(fd, owner.st_uid, owner.st_gid)
                os.fchmod(fd, mode)
                file.write(data)
                file.flush()
                os.fsync(fd)
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)
        sync(path.parent)

    def take_number(self, counter: Path) -> int:
        """The counter moves on first, so a crash can skip a number but never repeat one."""
        number = parsed(counter, lambda data: int(data, 16))
        self.write(counter, f"{hexadecimal(number + 1)}\n".encode())
        return number

    def _require(self, path: Path) -> None:
        if not path.exists():
            raise PkiError(
                f"{self.path} is not a PKI folder: it has no {path.name}. "
                "'rtctl pki init' makes one"
            )


def parsed(path: Path, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(path.read_bytes())
    except (ValueError, TypeError) as error:
        raise PkiError(f"{path} is damaged, or is not the right kind of file") from error


def hexadecimal(number: int) -> str:
    """In whole bytes, as OpenSSL demands."""
    return number.to_bytes((number.bit_length() + 7) // 8 or 1).hex().upper()


def sync(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
