"""Shared memory that has no name, so none outlives the daemons."""

import fcntl
import mmap
import os
import threading

from servocell.ipc.state import Cell

_SEAL_FUTURE_WRITE = 0x10
_SNAPSHOT_TRIES = 200
_barrier = threading.Lock()


def fence() -> None:
    """Order this thread's memory accesses as the cycle's own fences do, which matters on Arm.

    Python has no atomics, but releasing a lock and then taking it is a full barrier.
    """
    with _barrier:
        pass
    with _barrier:
        pass


def snapshot(memory: mmap.mmap) -> Cell | None:
    """A copy of the state from between two steps, or None if the cycle is stuck in one."""
    for _ in range(_SNAPSHOT_TRIES):
        version = memory[:8]
        fence()
        copy = Cell.from_buffer_copy(memory)
        fence()
        if copy.version % 2 == 0 and memory[:8] == version:
            return copy
        os.sched_yield()
    return None


def create(name: str, size: int, *, others_write: bool) -> tuple[int, mmap.mmap]:
    """A descriptor to hand over, and our mapping of it, with every page already present."""
    fd = os.memfd_create(f"servocell-{name}", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    memory = mmap.mmap(fd, size, flags=mmap.MAP_SHARED | mmap.MAP_POPULATE)
    # The other side could otherwise shrink the file, and our next access would be SIGBUS.
    seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals | (0 if others_write else _SEAL_FUTURE_WRITE))
    return fd, memory
