"""The `--remote-*` flags."""

import re
import socket
from dataclasses import dataclass

from servocell.control.remote.clock import BILLION, Budget

_ADDRESS = re.compile(r"(?:(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:]*)):)?(?P<port>[0-9]{1,5})")
_LOOPBACK = "127.0.0.1"
_MAX_PORT = 65535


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
        """An address without a host means loopback, not every interface."""
        address = _ADDRESS.fullmatch(self.listen)
        if not address or int(address["port"]) > _MAX_PORT:
            raise RemoteError(f"--remote-listen must be HOST:PORT or PORT, not {self.listen!r}")
        return address["ipv6"] or address["host"] or _LOOPBACK, int(address["port"])

    def bind(self) -> socket.socket:
        try:
            found = socket.getaddrinfo(*self.address(), type=socket.SOCK_STREAM)
            family, *_, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
            return socket.create_server(where, family=family, backlog=socket.SOMAXCONN)
        except (OSError, UnicodeError) as error:
            raise RemoteError(f"cannot listen on {self.listen}: {error}") from None
