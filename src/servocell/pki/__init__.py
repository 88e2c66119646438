"""A cell's own certificate authority, and what its certificates mean."""

from servocell.pki.authority import GROUP, init, issue_client, issue_server, resign_crl, revoke
from servocell.pki.expiry import expiring, expiring_in_folder
from servocell.pki.folder import Folder, PkiError
from servocell.pki.names import PAIR_SCHEME, PRINCIPAL_SCHEME, TOKEN, uri_values

__all__ = [
    "GROUP",
    "PAIR_SCHEME",
    "PRINCIPAL_SCHEME",
    "TOKEN",
    "Folder",
    "PkiError",
    "expiring",
    "expiring_in_folder",
    "init",
    "issue_client",
    "issue_server",
    "resign_crl",
    "revoke",
    "uri_values",
]
