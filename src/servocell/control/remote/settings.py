"""The `--remote-*` flags."""

import socket
from dataclasses import dataclass

from servocell.contract.address import resolve, split_address
from servocell.control.remote.clock import BILLION, Budget


class RemoteError(Exception):
    """Why the listener cannot start, or refuses a handshake. It starts with a label if any fits."""


@dataclass(frozen=True)
class RemoteSettings:
    listen: str
    ca: str = ""
    cert: str = ""
    key: str = ""
    crl: str = ""
    jog_max_uncertainty_ns: int = 0
    jog_drift_ppb: int = 0
    jog_calibration_max_age_ns: int = 0

    def budget(self) -> Budget:
        budget = Budget(
            self.jog_max_uncertainty_ns, self.jog_drift_ppb, self.jog_calibration_max_age_ns
        )
        if min(budget) < 0 or budget.drift_ppb >= BILLION:
            raise RemoteError(
                "no --remote-jog-* value may be negative, and --remote-jog-drift-ppb must be "
                f"below {BILLION}"
            )
        return budget

    def address(self) -> tuple[str, int]:
        try:
            return split_address(self.listen)
        except ValueError as error:
            raise RemoteError(f"--remote-listen {error}") from None

    def bind(self) -> socket.socket:
        try:
            family, where = resolve(*self.address(), socket.SOCK_STREAM)
            return socket.create_server(where, family=family, backlog=socket.SOMAXCONN)
        except (OSError, UnicodeError) as error:
            raise RemoteError(f"cannot listen on {self.listen}: {error}") from None
