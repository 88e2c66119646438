"""The certificates for remote control."""

import shlex
from pathlib import Path

from cyclopts import App

from servocell import pki
from servocell.cli.output import say, warn

app = App(name="pki", help="Make and revoke the certificates for remote control.")


@app.command(sort_key=0)
def init(folder: Path, pair: str, /, *, server_san: str | None = None) -> None:
    """Make a CA, a server certificate and a CRL in a new folder.

    Parameters
    ----------
    folder
        It must not exist yet.
    pair
        The cell's pair id, such as cell-a.
    server_san
        The names that clients will connect to, such as DNS:cell.local,IP:192.168.1.20. The
        default is $ROSIE_RT_REMOTE_SERVER_SAN, or else loopback only.
    """
    pki.init(folder, pair, server_san)
    say(f"Made a CA for {pair} in {folder}")
    say(f"Next: rtctl pki issue-client {shlex.quote(str(folder))} ID")


@app.command(sort_key=1)
def issue_client(folder: Path, id: str, /, *, replace: bool = False) -> None:
    """Make a certificate and key for one client, valid for 365 days.

    Parameters
    ----------
    folder
        The folder from 'rtctl pki init'.
    id
        The client's name, such as pendant-1.
    replace
        Revoke the certificate that this client has, and issue a new one.
    """
    certificate, key = pki.issue_client(folder, id, replace=replace)
    say("Copy these to the client. Whoever holds the key can move the machine.")
    for flag, path in ("--ca", pki.Folder(folder).ca), ("--cert", certificate), ("--key", key):
        say(f"  {flag} {shlex.quote(str(path))}")
    _warn_of_expiry(folder)


@app.command(sort_key=2)
def revoke(folder: Path, id: str, /) -> None:
    """Refuse a client's new connections.

    Parameters
    ----------
    folder
        The folder from 'rtctl pki init'.
    id
        The client's name.
    """
    pki.revoke(folder, id)
    say(f"Revoked {id}. Connections that it has open last until they close or rt-control restarts.")
    _warn_of_expiry(folder)


@app.command(sort_key=3)
def crl(folder: Path, /) -> None:
    """Re-sign the CRL. It lasts 7 days, and no client can connect once it has expired.

    Parameters
    ----------
    folder
        The folder from 'rtctl pki init'.
    """
    say(f"Re-signed {pki.resign_crl(folder)}")
    _warn_of_expiry(folder)


@app.command(sort_key=4)
def issue_server(folder: Path, /, *, server_san: str | None = None) -> None:
    """Renew the server's certificate for 365 days, or change its names.

    Parameters
    ----------
    folder
        The folder from 'rtctl pki init'.
    server_san
        The names that clients will connect to. The default is those that it has.
    """
    say(f"Wrote {pki.issue_server(folder, server_san)}")
    _warn_of_expiry(folder)


def _warn_of_expiry(folder: Path) -> None:
    for sentence in pki.expiring_in_folder(folder):
        warn(f"rtctl: warning: {sentence}")
