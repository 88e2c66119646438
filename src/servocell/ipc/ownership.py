"""Binding a Unix socket without taking it from a live process, and cleaning up after a dead one."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

MAX_PATH_BYTES = 107


class SocketTaken(OSError):
    """A live process owns the socket."""


@contextmanager
def owned_socket(path: Path, kind: socket.SocketKind, mode: int = 0o660) -> Iterator[socket.socket]:
    """A bound, non-blocking socket, guarded by `<path>.lock`. Both files go on exit."""
    if len(os.fsencode(path)) > MAX_PATH_BYTES:
        raise OSError(f"socket path is longer than {MAX_PATH_BYTES} bytes: {path}")
    with ExitStack() as undo:
        lock = path.with_name(path.name + ".lock")
        undo.callback(os.close, _lock(lock, path))
        undo.callback(lock.unlink, missing_ok=True)
        _remove_abandoned(path, kind)
        sock = undo.enter_context(socket.socket(socket.AF_UNIX, kind))
        sock.setblocking(False)
        os.fchmod(sock.fileno(), 0o600)  # bind() copies this, so it is never open to others.
        sock.bind(str(path))
        undo.callback(path.unlink, missing_ok=True)
        path.chmod(mode)
        if kind != socket.SOCK_DGRAM:
            sock.listen(socket.SOMAXCONN)
        yield sock


def _lock(lock: Path, path: Path) -> int:
    unverified = OSError(f"socket lock ownership cannot be verified: {lock}")
    if lock.is_symlink() or lock.is_dir():
        raise unverified
    fd = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        found = os.fstat(fd)
        ours = stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid()
        if not ours or found.st_nlink > 1 or found.st_mode & 0o022:
            raise unverified
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SocketTaken(f"socket owned by a live process: {path}") from None
        if not lock.exists() or not os.path.samestat(found, lock.lstat()):
            raise OSError(f"socket lock path changed: {lock}")
    except BaseException:
        os.close(fd)
        raise
    return fd


def _remove_abandoned(path: Path, kind: socket.SocketKind) -> None:
    if not os.path.lexists(path):
        return
    found = path.lstat()
    if not stat.S_ISSOCK(found.st_mode) or found.st_uid != os.geteuid():
        raise OSError(f"socket ownership cannot be verified: {path}")
    with socket.socket(socket.AF_UNIX, kind | socket.SOCK_NONBLOCK) as probe:
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except OSError:
            pass  # A full queue or another socket type: someone is there.
    raise SocketTaken(f"socket owned by a live process: {path}")
