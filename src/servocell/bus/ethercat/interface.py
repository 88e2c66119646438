"""The network interface: what it is, who holds it, and raw sockets on it."""

import ctypes
import fcntl
import os
import socket
import struct
from contextlib import suppress

from servocell.bus.ethercat.datagram import ETHERTYPE, FIRST_CYCLIC_INDEX, INDEX_OFFSET
from servocell.bus.ethercat.slave import BusError

_SIOCGIFFLAGS = 0x8913
_SIOCETHTOOL = 0x8946
_ETHTOOL_GDRVINFO = 3
_IFF_UP = 1
_IFF_LOOPBACK = 8
_SO_ATTACH_FILTER = 26
_REQUEST_BYTES = 40


def require_up(name: str) -> None:
    names = [each for _, each in socket.if_nameindex()]
    if name not in names:
        raise BusError(f"there is no network interface {name!r}; this host has {', '.join(names)}")
    [flags] = struct.unpack_from("H", _ask(name, _SIOCGIFFLAGS), 16)
    if flags & _IFF_LOOPBACK:
        raise BusError(f"{name} is a loopback interface; name the one that the drives are wired to")
    if not flags & _IFF_UP:
        raise BusError(f"{name} is down; run 'ip link set {name} up'")


def is_veth(name: str) -> bool:
    """By its driver, which the kernel reports for this thread's network namespace."""
    info = ctypes.create_string_buffer(struct.pack("I", _ETHTOOL_GDRVINFO), 256)
    with suppress(OSError):
        _ask(name, _SIOCETHTOOL, struct.pack("P", ctypes.addressof(info)))
    return info.raw[4:].startswith(b"veth\0")


def claim(name: str) -> socket.socket:
    """A lock that all users of a network namespace share, and that dies with its holder."""
    address = f"\0servocell/ethercat/{socket.if_nametoindex(name)}"
    lock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        lock.bind(address)
    except OSError:
        with lock:
            holder = ""
            if not lock.connect_ex(address):
                credentials = lock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                holder = f" (process {struct.unpack('3i', credentials)[0]})"
        raise BusError(
            f"{name} is in use by rt-core or another rtctl command{holder}; stop that first"
        ) from None
    lock.listen()
    return lock


def cyclic_socket(name: str) -> socket.socket:
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
    filter_frames(raw, cyclic=True)
    raw.bind((name, ETHERTYPE))
    return raw


def filter_frames(raw: socket.socket, *, cyclic: bool) -> None:
    """Have the kernel pass only the cycle's frames, or only the others."""
    instructions = [
        (0x30, 0, 0, INDEX_OFFSET),  # load the first datagram's index
        (0x35, int(not cyclic), int(cyclic), FIRST_CYCLIC_INDEX),  # branch on "at least"
        (0x06, 0, 0, 0xFFFF),  # pass
        (0x06, 0, 0, 0),  # drop
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    raw.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)


def _ask(name: str, question: int, argument: bytes = b"") -> bytes:
    request = struct.pack("16s", os.fsencode(name)) + argument
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as any_socket:
        return fcntl.ioctl(any_socket, question, request.ljust(_REQUEST_BYTES, b"\0"))
