"""A record kept in a mapped file, so that it outlives the process however that ends."""

import fcntl
import hashlib
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from servocell.contract.layout import R, dtype_of, size_of

_MAGIC = b"servocell simulated drives\n".ljust(32, b"\0")


@contextmanager
def kept_record(path: Path, new: R, identity: str) -> Iterator[R]:
    """What the file holds for this layout and identity, or else a copy of `new`."""
    kind = type(new)
    header = _MAGIC + hashlib.sha256(f"{dtype_of(kind)} {identity}".encode()).digest()
    size = len(header) + size_of(kind)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b", 0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"simulation state file is in use by another core: {path}") from None
        try:
            found = file.read(size + 1)
            if found and not found.startswith(_MAGIC):
                raise OSError(f"not a simulation state file, so it is left alone: {path}")
            if len(found) != size or not found.startswith(header):
                # The header comes last, so that a file left half written never matches.
                os.pwrite(file.fileno(), _MAGIC.ljust(len(header), b"\0") + bytes(new), 0)
                file.truncate(size)
                os.pwrite(file.fileno(), header, 0)
            # The mapping lasts as long as any view of it, so a late access cannot crash.
            yield kind.from_buffer(mmap.mmap(file.fileno(), size), len(header))
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # The mapping's own descriptor would keep the lock.
