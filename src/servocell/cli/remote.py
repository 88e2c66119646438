"""rt-control's flags for its remote listener."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from servocell.cli.failure import Failure
from servocell.cli.options import Uint64

_REMOTE = Parameter(group=Group("Remote control", sort_key=1))


def jog_flags(max_uncertainty_ns: int, drift_ppb: int, calibration_max_age_ns: int) -> list[str]:
    return [
        f"--remote-jog-max-uncertainty-ns={max_uncertainty_ns}",
        f"--remote-jog-drift-ppb={drift_ppb}",
        f"--remote-jog-calibration-max-age-ns={calibration_max_age_ns}",
    ]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Listener:
    remote_listen: Annotated[str | None, _REMOTE] = None
    """Also serve HTTPS at HOST:PORT. With only a port, it is on loopback."""

    remote_pki: Annotated[Path | None, _REMOTE] = None
    """A folder from 'rtctl pki init'. It gives the four certificate files and the pair id."""

    remote_jog_max_uncertainty_ns: Annotated[Uint64, _REMOTE] = 100_000_000
    """How far a jogging client's clock may be in doubt; over a round trip. 0 refuses remote jog."""

    remote_jog_drift_ppb: Annotated[Uint64, _REMOTE] = 2_000_000
    """How fast a client's clock may drift from the cell's."""

    remote_jog_calibration_max_age_ns: Annotated[Uint64, _REMOTE] = 10_000_000_000
    """How long a calibration of that clock counts."""

    def jog_flags(self) -> list[str]:
        return jog_flags(
            self.remote_jog_max_uncertainty_ns,
            self.remote_jog_drift_ppb,
            self.remote_jog_calibration_max_age_ns,
        )

    def flags(self, others: Sequence[str] = ()) -> list[str]:
        """`others` are rt-control's further flags, which must not shut every client out."""
        if self.remote_listen is None:
            if self.remote_pki:
                raise Failure("--remote-pki needs --remote-listen HOST:PORT")
            return []
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for name in "--pair-id", "--remote-ca":
            parser.add_argument(name, nargs="?")
        given, _ = parser.parse_known_args(others)
        flags = [f"--remote-listen={self.remote_listen}", *self.jog_flags()]
        if not self.remote_pki:
            if given.remote_ca:
                return flags
            raise Failure("--remote-listen needs --remote-pki, a folder from 'rtctl pki init'")
        from servocell.pki import Folder

        folder = Folder(self.remote_pki)
        if given.pair_id not in (None, pair := folder.pair()):
            raise Failure(f"--pair-id is {given.pair_id!r}, but the certificates are for {pair!r}")
        return [
            *flags,
            f"--pair-id={pair}",
            f"--remote-ca={folder.ca}",
            f"--remote-cert={folder.server}",
            f"--remote-key={folder.server_key}",
            f"--remote-crl={folder.crl}",
        ]


NO_LISTENER = Listener()
