"""Warnings, in good time, of what will lock clients out."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from servocell.pki.folder import Folder, PkiError, parsed
from servocell.pki.names import PRINCIPAL_SCHEME, uri_values

CRL_NOTICE = timedelta(days=4)  # A daily re-signing has then failed three times.
CERTIFICATE_NOTICE = timedelta(days=30)


def expiring(
    crl: Path, certificates: Iterable[Path], now: datetime | None = None, *, soon: bool = True
) -> list[str]:
    """A sentence for each file that has expired, will do `soon`, or cannot be read.

    Certificates that the CRL revokes are left out.
    """
    now = now or datetime.now(UTC)
    sentences = []
    revoked: set[tuple[x509.Name, int]] = set()
    try:
        listing = parsed(crl, x509.load_pem_x509_crl)
        issuer = listing.issuer
        revoked = {(issuer, entry.serial_number) for entry in listing}
        if (end := listing.next_update_utc) and end - now <= soon * CRL_NOTICE:
            sentences.append(
                f"The CRL {crl} {_ending(end, now)}, and no remote client can connect after "
                "that. 'rtctl pki crl' re-signs it."
            )
    except (OSError, PkiError) as error:
        sentences.append(_unreadable(error))
    for path in certificates:
        try:
            certificate = parsed(path, x509.load_pem_x509_certificate)
        except (OSError, PkiError) as error:
            sentences.append(_unreadable(error))
            continue
        end = certificate.not_valid_after_utc
        in_use = (certificate.issuer, certificate.serial_number) not in revoked
        if in_use and end - now <= soon * CERTIFICATE_NOTICE:
            sentences.append(f"The certificate {path} {_ending(end, now)}. {_remedy(certificate)}")
    return sentences


def expiring_in_folder(path: Path, now: datetime | None = None) -> list[str]:
    folder = Folder(path)
    return expiring(folder.crl, [folder.ca, folder.server, *folder.client_certificates()], now)


def _ending(end: datetime, now: datetime) -> str:
    return f"{'expired' if end <= now else 'expires'} on {end:%Y-%m-%d at %H:%M} UTC"


def _remedy(certificate: x509.Certificate) -> str:
    if certificate.issuer == certificate.subject:
        return "'rtctl pki init' makes a new CA, from which every client needs new files."
    if uri_values(certificate, PRINCIPAL_SCHEME):
        return "'rtctl pki issue-client --replace' renews it."
    return "'rtctl pki issue-server' renews it."


def _unreadable(error: OSError | PkiError) -> str:
    if isinstance(error, OSError):
        return f"{error.filename} cannot be read: {error.strerror}."
    return f"{error}."
