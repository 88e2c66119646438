"""Reading a network driver's settings, as `ethtool` does."""

import array
import errno
import fcntl
import os
import socket
import struct
from enum import IntEnum

_SIOCETHTOOL = 0x8946
_WORDS = 32  # more than any of these answers has


class Query(IntEnum):
    """From linux/ethtool.h."""

    COALESCING = 0x0E
    FLAGS = 0x25
    GRO = 0x2B
    EEE = 0x44


def ask(interface: str, query: Query) -> tuple[int, ...] | None:
    """The fields of the answer, or None if the driver has no such setting."""
    words = array.array("I", [query] + [0] * _WORDS)
    request = struct.pack("16sP24x", os.fsencode(interface), words.buffer_info()[0])
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as any_socket:
            fcntl.ioctl(any_socket, _SIOCETHTOOL, request)
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EPROTONOSUPPORT):
            return None
        raise
    return tuple(words[1:])
