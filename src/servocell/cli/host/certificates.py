"""The check of the remote listener's certificates and CRL."""

from pathlib import Path

from servocell import pki
from servocell.cli.host import units
from servocell.cli.host.finding import Finding, Verdict, anywhere, ok
from servocell.cli.host.system import System


def expiry(system: System, path: Path | None) -> Finding:
    """Without a path, it is the installed cell's folder."""
    if not path:
        installed = units.pki_in(system.optional(units.ENVIRONMENT.relative_to("/").as_posix()))
        if not installed:
            return Finding(Verdict.SKIPPED, "no remote listener is installed, and no --remote-pki")
        path = system.root / installed.relative_to("/")
    folder = pki.Folder(path)
    # Raises for a user who would otherwise be told that all is well with files that they can't see.
    list(folder.clients.iterdir())
    fix = anywhere(f"Run the command that is named, on {path}.")
    if lapsed := pki.expiring(folder.crl, [folder.ca, folder.server], soon=False):
        return Finding(Verdict.FAILED, " ".join(lapsed), fix)
    if soon := pki.expiring_in_folder(path):
        return Finding(Verdict.WARNING, " ".join(soon), fix)
    return ok(f"nothing in {path} expires soon")
