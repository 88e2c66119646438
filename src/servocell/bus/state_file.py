"""A record kept in a mapped file, so that it outlives the process however that ends."""

import fcntl
import hashlib
import mmap
import os
from contextlib import ExitStack
from pathlib import Path

from servocell.contract.layout import R, dtype_of, size_of

_MAGIC = b"servocell simulated drives\n".ljust(32, b"\0")


def kept_record(path: Path, new: R, identity: str) -> tuple[R, ExitStack]:
    """The file's record for this layout and identity, else a copy of `new`; and the file's lock."""
    kind = type(new)
    header = _MAGIC + hashlib.sha256(f"{dtype_of(kind)} {identity}".encode()).digest()
    size = len(header) + size_of(kind)
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    with ExitStack() as undo:
        undo.callback(os.close, fd)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"simulation state file is in use by another core: {path}") from None
        undo.callback(fcntl.flock, fd, fcntl.LOCK_UN)  # The mapping's descriptor would keep it.
        found = os.pread(fd, size + 1, 0)
        if found and not found.startswith(_MAGIC):
            raise OSError(f"not a simulation state file, so it is left alone: {path}")
        if len(found) != size or not found.startswith(header):
            # The header comes last, so that a file left half written never matches.
            os.pwrite(fd, _MAGIC.ljust(len(header), b"\0") + bytes(new), 0)
            os.ftruncate(fd, size)
            os.pwrite(fd, header, 0)
        # The mapping lasts as long as any view of it, so a late access cannot crash.
        return kind.from_buffer(mmap.mmap(fd, size), len(header)), undo.pop_all()
