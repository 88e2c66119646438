"""A cell on another machine: TLS 1.3, with each side's certificate checked by the other."""

import os
import socket
import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from servocell.client.errors import TransportError
from servocell.client.transport import cause_of

File = str | os.PathLike[str]

_EXPIRED = 10
_NOT_YET_VALID = 9
_WRONG_NAME = 62, 64
_UNKNOWN_ISSUER = 2, 7, 18, 19, 20, 21
_ALERTS = {
    "CERTIFICATE_REVOKED": "it has been revoked",
    "CERTIFICATE_EXPIRED": "by the cell's clock it or the cell's CRL has expired "
    "('rtctl pki crl' re-signs that)",
    "UNKNOWN_CA": "the cell trusts another CA, or its CRL is not its CA's",
}
_GUESS = (
    "it may be revoked or for another pair, or the cell's CRL may have expired; "
    "rt-control's log says which"
)


class TlsEndpoint:
    local = False
    would_block: type[OSError] = ssl.SSLWantReadError

    def __init__(self, address: str, ca: File, cert: File, key: File) -> None:
        self._name, self._port = _origin(address)
        self.host = f"[{self._name}]" if ":" in self._name else self._name
        self.host += f":{self._port}"
        self._ca, self._cert = Path(ca).expanduser(), Path(cert).expanduser()
        self._context = _context(self._ca, self._cert, Path(key).expanduser())

    def __str__(self) -> str:
        return f"https://{self.host}"

    def dial(self, timeout: float) -> socket.socket:
        try:
            link = socket.create_connection((self._name, self._port), timeout)
        except OSError as error:
            raise TransportError(
                f"No cell answers at {self}: {cause_of(error)}. Check the address, and that "
                "rt-control has --remote-listen on an interface that this machine can reach."
            ) from None
        try:
            with link:  # The wrapper takes its descriptor over.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Else a stream of events would wait for ever on a link that has died.
                link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for option, value in ("TCP_KEEPIDLE", 5), ("TCP_KEEPINTVL", 2), ("TCP_KEEPCNT", 5):
                    if hasattr(socket, option):
                        link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
                return self._context.wrap_socket(link, server_hostname=self._name)
        except ssl.SSLCertVerificationError as error:
            raise TransportError(
                f"The cell at {self} is not trusted: {self._flaw(error)}"
            ) from None
        except OSError as error:
            raise TransportError(
                f"The TLS handshake with {self} failed: {cause_of(error)}. Either it is not "
                "rt-control's remote listener, or that is too busy or cannot load its "
                "certificates and CRL; its log says which."
            ) from None

    def rejection(self, error: Exception, command: bool) -> TransportError | None:
        """In TLS 1.3 a client hears that it was refused only when it first reads."""
        if isinstance(error, TimeoutError) or not isinstance(error, OSError):
            return None
        alert = (getattr(error, "reason", None) or "").partition("ALERT_")[2]
        uncertain = command and not alert
        if why := self._own_flaw() or _ALERTS.get(alert) or (alert and _GUESS):
            return TransportError(
                f"The cell at {self} refused the certificate {self._cert}: {why}.", uncertain
            )
        return TransportError(
            f"The cell at {self} closed a new connection without answering, as it does when it "
            f"has refused the certificate {self._cert}: {_GUESS}.",
            uncertain,
        )

    def _flaw(self, error: ssl.SSLCertVerificationError) -> str:
        code = error.verify_code
        if code in _WRONG_NAME:
            return (
                f"its certificate is not for the host name {self._name!r}. Connect by a name that "
                "it has, or add this one with 'rtctl pki issue-server --server-san'."
            )
        if code in (_EXPIRED, _NOT_YET_VALID):
            state = "has expired" if code == _EXPIRED else "is not valid yet"
            return (
                f"its certificate, or the CA's, {state}. Check this machine's clock; "
                "'rtctl pki issue-server' renews the cell's certificate."
            )
        if code in _UNKNOWN_ISSUER:
            return f"its certificate is not from the CA in {self._ca}. Is it another cell?"
        return f"{error.verify_message}."

    def _own_flaw(self) -> str | None:
        from cryptography import x509

        try:
            own = x509.load_pem_x509_certificate(self._cert.read_bytes())
            authorities = x509.load_pem_x509_certificates(self._ca.read_bytes())
        except (OSError, ValueError):
            return None
        if own.not_valid_after_utc <= datetime.now(UTC):
            return (
                f"it expired on {own.not_valid_after_utc:%Y-%m-%d} "
                "('rtctl pki issue-client --replace' renews it)"
            )
        if all(own.issuer != authority.subject for authority in authorities):
            return f"it is not from the CA in {self._ca}"
        return None


def _origin(address: str) -> tuple[str, int]:
    try:
        url = urlsplit(address)
        extras = url.path.strip("/") or url.query or url.fragment or "@" in url.netloc
        if url.scheme == "https" and url.hostname and url.port != 0 and not extras:
            return url.hostname.encode("idna").decode(), url.port or 443
    except ValueError:
        pass
    raise ValueError(f"A remote cell's address is https://HOST:PORT, not {address!r}.")


def _context(ca: Path, cert: Path, key: Path) -> ssl.SSLContext:
    """It trusts the cell's CA, and none of the system's."""

    def no_password() -> NoReturn:
        raise ValueError(f"The key {key} has a password; the SDK needs one without.")

    for role, path in ("CA certificate", ca), ("client certificate", cert), ("key", key):
        try:
            path.open("rb").close()
        except OSError as error:
            raise ValueError(f"The {role} {path} cannot be read: {cause_of(error)}.") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.hostname_checks_common_name = False
    try:
        context.load_verify_locations(ca)
    except ssl.SSLError:
        raise ValueError(f"{ca} is not a CA certificate in PEM form, such as ca.pem.") from None
    if not context.cert_store_stats()["x509_ca"]:
        raise ValueError(f"{ca} is not the certificate of a CA; that is the cell's ca.pem.")
    try:
        context.load_cert_chain(cert, key, no_password)
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise ValueError(f"{key} is not the key of the certificate {cert}.") from None
        raise ValueError(f"{cert} must be a certificate and {key} its key, in PEM form.") from None
    return context
