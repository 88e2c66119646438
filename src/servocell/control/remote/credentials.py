"""The listener's four files, and whom they let in. All of it blocks, so it runs off the loop."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding

from servocell import pki
from servocell.contract.reasons import Reason
from servocell.control.remote.settings import RemoteError, RemoteSettings

MAX_FILE_BYTES = 1 << 17  # a CRL of some 4,000 entries; parsing more would hold the GIL too long

_MALFORMED = (
    ValueError,
    TypeError,
    InvalidSignature,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.ExtensionNotFound,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)
_INDIRECT = Reason.REMOTE_CLIENT_MUST_BE_ISSUED_DIRECTLY_BY_COMPONENT_CA
# OpenSSL's X509_V_ERR_* numbers, which the ssl module has no names for.
_VERIFY_LABELS = {
    3: _INDIRECT,  # UNABLE_TO_GET_CRL: ours covers only what the CA itself issued
    11: Reason.REMOTE_CRL_NOT_CURRENT,  # CRL_NOT_YET_VALID
    12: Reason.REMOTE_CRL_NOT_CURRENT,  # CRL_HAS_EXPIRED
    18: _INDIRECT,  # DEPTH_ZERO_SELF_SIGNED_CERT
    19: _INDIRECT,  # SELF_SIGNED_CERT_IN_CHAIN
    20: _INDIRECT,  # UNABLE_TO_GET_ISSUER_CERT_LOCALLY
    23: Reason.REMOTE_CLIENT_REVOKED,  # CERT_REVOKED
    25: _INDIRECT,  # PATH_LENGTH_EXCEEDED
}


class Credentials:
    """One reading of the files."""

    def __init__(self, ca: bytes, certificate: bytes, key: bytes, crl: bytes) -> None:
        self._ca = _authority(ca)
        self._crl = _revocations(crl, self._ca)
        self.context = context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.verify_mode = ssl.CERT_REQUIRED
        # `admit` has the last word, but only OpenSSL can tell the client why, with an alert.
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        # A resumed session would skip the certificate, and so the CRL.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        context.set_alpn_protocols(["http/1.1"])
        trusted = self._ca.public_bytes(Encoding.PEM) + self._crl.public_bytes(Encoding.PEM)
        try:
            with _as_file(trusted) as path:
                context.load_verify_locations(path)
            with _as_file(certificate) as chain_path, _as_file(key) as key_path:
                context.load_cert_chain(chain_path, key_path, password="")  # never a prompt
        except ssl.SSLError as error:
            raise RemoteError(
                "--remote-cert and --remote-key must be a PEM certificate and its unencrypted "
                f"key ({error.reason or 'unreadable'})"
            ) from None

    def check_current(self) -> None:
        start, end = self._crl.last_update_utc, self._crl.next_update_utc
        if not (end and start <= datetime.now(UTC) < end):
            raise RemoteError(
                f"{Reason.REMOTE_CRL_NOT_CURRENT}: it is valid from {start} to {end}; "
                "'rtctl pki crl' re-signs it"
            )

    def admit(self, der: bytes, pair_id: str) -> tuple[str, datetime]:
        """The principal and the expiry of a certificate that OpenSSL has verified."""
        self.check_current()
        with _failing_as(_INDIRECT):
            leaf = x509.load_der_x509_certificate(der)
            leaf.verify_directly_issued_by(self._ca)
        if leaf == self._ca:
            raise RemoteError(_INDIRECT)
        if self._crl.get_revoked_certificate_by_serial_number(leaf.serial_number) is not None:
            raise RemoteError(Reason.REMOTE_CLIENT_REVOKED)
        principal = _identity(leaf, pki.PRINCIPAL_SCHEME, Reason.INVALID_REMOTE_PRINCIPAL_SAN)
        pair = _identity(leaf, pki.PAIR_SCHEME, Reason.INVALID_REMOTE_PAIR_SAN)
        if not principal or pair != pair_id:
            raise RemoteError(
                f"{Reason.REMOTE_PRINCIPAL_PAIR_BINDING_MISMATCH}: the certificate names "
                f"principal {principal!r} and pair {pair!r}, and this is {pair_id!r}"
            )
        return principal, leaf.not_valid_after_utc


class CredentialFiles:
    """Checks the set-up as it is made."""

    def __init__(self, settings: RemoteSettings, pair_id: str) -> None:
        names = settings.ca, settings.cert, settings.key, settings.crl
        if not pki.TOKEN.fullmatch(pair_id):
            raise RemoteError(f"{Reason.REMOTE_PAIR_ID_REQUIRED}: letters, digits and _.:- only")
        if not all(names):
            raise RemoteError(Reason.REMOTE_CA_CERTIFICATE_KEY_AND_CRL_ARE_REQUIRED)
        self.pair_id = pair_id
        self._paths = [Path(name) for name in names]
        self._contents: list[bytes] = []
        self._loaded: Credentials | str = ""
        self.current().check_current()

    def current(self) -> Credentials:
        """What the files hold now, and never what they held before.

        Contents are compared, because two writes can share one modification time.
        """
        contents = [_read(path) for path in self._paths]
        if contents != self._contents:
            try:
                self._loaded = Credentials(*contents)
            except RemoteError as error:
                self._loaded = str(error)
            self._contents = contents
        if isinstance(self._loaded, str):
            raise RemoteError(self._loaded)
        return self._loaded

    def objection(self, certificate: bytes) -> str:
        """Why a client that was admitted earlier would not be now, if so."""
        try:
            _, expires = self.current().admit(certificate, self.pair_id)
        except RemoteError as error:
            return str(error)
        return "" if datetime.now(UTC) <= expires else "the client's certificate has expired"

    def expiring(self) -> list[str]:
        ca, certificate, _, crl = self._paths
        return pki.expiring(crl, [ca, certificate])


def explain(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return _VERIFY_LABELS.get(error.verify_code) or error.verify_message
    return (error.reason or "TLS failure").lower().replace("_", " ")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise RemoteError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise RemoteError(f"{path} is larger than {MAX_FILE_BYTES} bytes")
    return content


def _authority(pem: bytes) -> x509.Certificate:
    with _failing_as(Reason.REMOTE_CA_MUST_CONTAIN_ONE_CA_CERTIFICATE):
        ca = x509.load_pem_x509_certificate(pem)
    if pem.count(b"-----BEGIN") != 1:
        raise RemoteError(Reason.REMOTE_CA_MUST_CONTAIN_ONE_CA_CERTIFICATE)
    with _failing_as(Reason.REMOTE_CA_MUST_BE_A_SELF_SIGNED_COMPONENT_CA):
        ca.verify_directly_issued_by(ca)
        if ca.extensions.get_extension_for_class(x509.BasicConstraints).value.ca:
            return ca
    raise RemoteError(Reason.REMOTE_CA_MUST_BE_A_SELF_SIGNED_COMPONENT_CA)


def _revocations(pem: bytes, ca: x509.Certificate) -> x509.CertificateRevocationList:
    if not pem.partition(b"-----BEGIN ")[2].startswith(b"X509 CRL-----"):
        raise RemoteError(Reason.INVALID_REMOTE_CRL_PEM)
    with _failing_as(Reason.INVALID_REMOTE_CRL_PEM):
        crl = x509.load_pem_x509_crl(pem)
        critical = any(extension.critical for extension in crl.extensions)
    foreign = "remote CRL signature: the CA did not sign it"
    with _failing_as(foreign):
        # A key that cannot sign raises TypeError.
        signed = crl.issuer == ca.subject and crl.is_signature_valid(ca.public_key())  # type: ignore[arg-type]
    if not signed:
        raise RemoteError(foreign)
    if critical:
        raise RemoteError(Reason.UNSUPPORTED_CRITICAL_CRL_EXTENSION)
    return crl


def _identity(leaf: x509.Certificate, scheme: str, invalid: Reason) -> str:
    """Empty if the certificate has none."""
    with _failing_as(invalid):
        values = pki.uri_values(leaf, scheme)
    if any(value.startswith("/") or "?" in value or "#" in value for value in values):
        raise RemoteError(Reason.REMOTE_IDENTITY_SAN_MUST_BE_AN_OPAQUE_TOKEN)
    if len(values) > 1 or not all(map(pki.TOKEN.fullmatch, values)):
        raise RemoteError(invalid)
    return "".join(values)


@contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    try:
        yield
    except _MALFORMED:
        raise RemoteError(problem) from None


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """The ssl module takes only paths, and must get the very bytes that were checked."""
    with os.fdopen(os.memfd_create("credential"), "wb") as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
