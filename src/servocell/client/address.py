"""Where a cell is when the caller does not say."""

import os
import stat
import tempfile
from pathlib import Path

from servocell.client.errors import TransportError

INSTALLED_SOCKET = Path("/run/rosie-rt-core/control.sock")


def default_socket(*, create: bool = False) -> Path:
    """The socket of this user's own cell, where `rtctl up` listens unless told otherwise.

    `create` makes its folder. A folder that someone else could have put a socket in is refused.
    """
    if not hasattr(os, "getuid"):
        raise TransportError("This system has no local cell: name the cell's address.")
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        folder = Path(runtime, "servocell")
    else:
        folder = Path(tempfile.gettempdir(), f"servocell-{os.getuid()}")
    if create:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.path.lexists(folder) and not _is_private(folder.lstat()):
        raise TransportError(
            f"{folder} is not a folder that only you can write to. Remove it, or name a socket."
        )
    return folder / "control.sock"


def find_socket() -> Path:
    """The user's own cell if there is one, else the installed one."""
    own = default_socket()
    installed = not own.exists() and os.path.lexists(INSTALLED_SOCKET)
    return INSTALLED_SOCKET if installed else own


def _is_private(folder: os.stat_result) -> bool:
    shared = folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISDIR(folder.st_mode) and folder.st_uid == os.getuid() and not shared
