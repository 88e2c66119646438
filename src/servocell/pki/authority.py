"""What can be done to a PKI folder. Each change holds the lock, and ends with a fresh CRL."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from servocell.pki import index, names, signing
from servocell.pki.folder import (
    OPENSSL_CONFIG,
    PRIVATE,
    Folder,
    PkiError,
    hexadecimal,
    parsed,
    sync,
)
from servocell.pki.signing import pem

GROUP = "rosie-ctl"
SERVER_NAMES_VARIABLE = "ROSIE_RT_REMOTE_SERVER_SAN"

_FIRST_NUMBER = b"1000\n"
_SERVER = "servocell server"  # No client can have this name, for its space.


def init(
    path: Path, pair: str, server_names: str | None = None, *, now: datetime | None = None
) -> Folder:
    """Make a CA for one pair, a server certificate and a CRL. The folder appears whole.

    `server_names` is what clients will connect to, such as `DNS:cell.local,IP:10.0.0.2`. It
    defaults to $ROSIE_RT_REMOTE_SERVER_SAN, and then to loopback.
    """
    names.check_id("pair id", pair)
    text = server_names or os.environ.get(SERVER_NAMES_VARIABLE) or names.DEFAULT_SERVER_NAMES
    names.server_names(text)
    _refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Folder(tempfile.mkdtemp(dir=path.parent, prefix=".new-pki-"))
    try:
        _lay_out(draft, pair, now or datetime.now(UTC))
        issue_server(draft.path, text, now=now)
        draft.path.chmod(0o750)
        try:
            draft.path.rename(path)
        except OSError:
            _refuse_existing(path)
            raise
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)
    sync(path.parent)
    return Folder(path)


def issue_server(
    path: Path, server_names: str | None = None, *, now: datetime | None = None
) -> Path:
    """Renew the server's certificate, for the same names unless others are given.

    The key is kept, so that a running listener never finds a pair that does not match.
    """
    with _opened(path, now) as ca:
        folder = ca.folder
        if server_names:
            known_as = names.server_names(server_names)
        else:
            old = parsed(folder.server, x509.load_pem_x509_certificate)
            known_as = list(names.alternative_names(old))
        key = parsed(folder.server_key, signing.load_key)
        folder.write(
            folder.server, ca.issue(_SERVER, known_as, ExtendedKeyUsageOID.SERVER_AUTH, key)
        )
    return folder.server


def issue_client(
    path: Path, principal: str, *, replace: bool = False, now: datetime | None = None
) -> tuple[Path, Path]:
    """Return the new certificate and key. `replace` revokes any that the principal had."""
    names.check_principal(principal)
    with _opened(path, now) as ca:
        folder = ca.folder
        files = folder.client(principal), folder.client_key(principal)
        if not replace and (ca.issued_to(principal) or any(map(os.path.lexists, files))):
            raise PkiError(
                f"{path} already has a client {principal!r}; choose another id, or use --replace "
                "to revoke its certificate and issue a new one"
            )
        known_as = names.client_names(principal, folder.pair())
        ca.revoke(principal)
        key = signing.new_key()
        certificate = ca.issue(principal, known_as, ExtendedKeyUsageOID.CLIENT_AUTH, key)
        folder.write(folder.client_key(principal), pem(key))
        folder.write(folder.client(principal), certificate)
    return files


def revoke(path: Path, principal: str, *, now: datetime | None = None) -> None:
    """Refuse the principal's next handshake. Revoking twice is harmless."""
    names.check_id("client id", principal)
    with _opened(path, now) as ca:
        if not ca.issued_to(principal):
            known = ", ".join(sorted({file.stem for file in ca.folder.client_certificates()}))
            raise PkiError(f"{path} has no client {principal!r}; it has {known or 'none'}")
        ca.revoke(principal)


def resign_crl(path: Path, *, now: datetime | None = None) -> Path:
    """Give the CRL another seven days."""
    with _opened(path, now) as ca:
        return ca.folder.crl


class _Authority:
    def __init__(self, folder: Folder, now: datetime) -> None:
        certificate = parsed(folder.ca, x509.load_pem_x509_certificate)
        key = parsed(folder.ca_key, signing.load_key)
        if key.public_key() != certificate.public_key():
            raise PkiError(f"{folder.ca_key} is not the key of {folder.ca}")
        self.folder = folder
        self._signer = signing.Signer(certificate, key, now)
        self._entries = index.read(folder)

    def issued_to(self, common_name: str) -> list[index.Entry]:
        return [entry for entry in self._entries if f"CN={common_name}" in entry.subject.split("/")]

    def issue(
        self,
        common_name: str,
        known_as: list[x509.GeneralName],
        purpose: x509.ObjectIdentifier,
        key: signing.Key,
    ) -> bytes:
        """It is on record, and so can be revoked, before anyone can have it."""
        folder = self.folder
        serial = folder.take_number(folder.serial)
        certificate = self._signer.leaf(common_name, known_as, purpose, key, serial)
        folder.write(folder.issued / f"{hexadecimal(serial)}.pem", pem(certificate))
        expires = certificate.not_valid_after_utc
        self._entries.append(index.Entry(serial, f"/CN={common_name}", expires))
        index.write(folder, self._entries)
        return pem(certificate)

    def revoke(self, common_name: str) -> None:
        for entry in self.issued_to(common_name):
            entry.revoked = entry.revoked or self._signer.now
        index.write(self.folder, self._entries)

    def publish_crl(self) -> None:
        number = self.folder.take_number(self.folder.crl_number)
        self.folder.write(self.folder.crl, pem(self._signer.crl(self._entries, number)))


@contextmanager
def _opened(path: Path, now: datetime | None) -> Iterator[_Authority]:
    folder = Folder(path)
    with folder.locked():
        ca = _Authority(folder, now or datetime.now(UTC))
        yield ca
        ca.publish_crl()


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise PkiError(f"{path} exists already; a new CA needs a folder that does not")


def _lay_out(folder: Folder, pair: str, now: datetime) -> None:
    with suppress(LookupError, PermissionError):  # An installed cell reads it through this group.
        shutil.chown(folder.path, group=GROUP)
    folder.clients.mkdir(0o700)
    folder.issued.mkdir(0o700)
    key = signing.new_key()
    folder.write(folder.ca_key, pem(key), PRIVATE)
    contents = {
        folder.ca: pem(signing.self_signed(key, now)),
        folder.server_key: pem(signing.new_key()),
        folder.pair_id: f"{pair}\n".encode(),
        folder.index: b"",
        folder.serial: _FIRST_NUMBER,
        folder.crl_number: _FIRST_NUMBER,
        folder.path / "ca.cnf": OPENSSL_CONFIG.encode(),
    }
    for path, data in contents.items():
        folder.write(path, data)
