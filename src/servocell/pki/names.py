"""The names in certificates: a client's principal and pair, and the server's addresses."""

import ipaddress
import re

from cryptography import x509

from servocell.pki.folder import PkiError

PRINCIPAL_SCHEME = "rosie-principal"
PAIR_SCHEME = "rosie-pair"
TOKEN = re.compile(r"[A-Za-z0-9_.:-]+")
MAX_ID_LENGTH = 64  # of a common name
DEFAULT_SERVER_NAMES = "DNS:localhost,IP:127.0.0.1,IP:::1"

_LABEL = r"(?!-)[a-z0-9_-]{1,63}(?<!-)"
_HOST = re.compile(rf"(?=.{{,253}}$)({_LABEL}\.)*(?!\d+$){_LABEL}", re.ASCII)


def alternative_names(certificate: x509.Certificate) -> x509.SubjectAlternativeName:
    try:
        return certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return x509.SubjectAlternativeName([])


def uri_values(certificate: x509.Certificate, scheme: str) -> list[str]:
    """What follows `scheme:` in each URI. A valid client has one for each scheme, a TOKEN."""
    uris = alternative_names(certificate).get_values_for_type(x509.UniformResourceIdentifier)
    parts = (uri.partition(":") for uri in uris)
    return [value for found, _, value in parts if found.lower() == scheme]


def client_names(principal: str, pair: str) -> list[x509.GeneralName]:
    uris = f"{PRINCIPAL_SCHEME}:{principal}", f"{PAIR_SCHEME}:{pair}"
    return [x509.UniformResourceIdentifier(uri) for uri in uris]


def server_names(text: str) -> list[x509.GeneralName]:
    """From a list such as `DNS:cell.local,IP:10.0.0.2`, in which the prefixes are optional."""
    return list(dict.fromkeys(_server_name(entry.strip()) for entry in text.split(",")))


def check_id(what: str, text: str) -> None:
    if not TOKEN.fullmatch(text) or len(text) > MAX_ID_LENGTH:
        raise PkiError(
            f"the {what} {text!r} must be 1 to {MAX_ID_LENGTH} letters, digits or any of _ . : -"
        )


def check_principal(principal: str) -> None:
    """It also names two files."""
    check_id("client id", principal)
    if principal.startswith((".", "-")):
        raise PkiError(f"the client id {principal!r} must not start with . or -")
    if principal.lower().endswith("-key"):
        raise PkiError(f"the client id {principal!r} must not end in -key, as a key's file does")


def _server_name(entry: str) -> x509.GeneralName:
    name = entry.lower()
    try:
        return x509.IPAddress(ipaddress.ip_address(name.removeprefix("ip:")))
    except ValueError:
        if _HOST.fullmatch(host := name.removeprefix("dns:")):
            return x509.DNSName(host)
    raise PkiError(
        f"the server name {entry!r} must be a host name or an address, without a port, "
        "such as DNS:cell.local or IP:192.168.1.20"
    )
