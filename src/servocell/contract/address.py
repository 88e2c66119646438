"""Network addresses as users write them: HOST:PORT, [IPV6]:PORT, or a PORT on loopback."""

import re
import socket
from typing import Any

LOOPBACK = "127.0.0.1"

_ADDRESS = re.compile(r"(?:(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:]*)):)?(?P<port>[0-9]{1,5})")
_MAX_PORT = 65535


def split_address(address: str) -> tuple[str, int]:
    """No host means loopback, not every interface. Raises ValueError."""
    parts = _ADDRESS.fullmatch(address)
    if not parts or int(parts["port"]) > _MAX_PORT:
        raise ValueError(f"must be HOST:PORT or PORT, not {address!r}")
    return parts["ipv6"] or parts["host"] or LOOPBACK, int(parts["port"])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def resolve(host: str, port: int, kind: socket.SocketKind) -> tuple[socket.AddressFamily, Any]:
    """IPv4 if the name has both. Raises ValueError or OSError."""
    found = socket.getaddrinfo(host, port, type=kind)
    family, *_, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, where
