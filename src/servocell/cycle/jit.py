"""The compiler flags, and a cache that cannot run stale code."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from servocell.contract.layout import Record, dtype_of
from servocell.cycle.pipeline import EntryCompiler, FragmentCompiler

F = TypeVar("F", bound=Callable[..., Any])

PACKAGE = Path(__file__).parent.parent
# Everything that compiled code calls or takes a constant from. A test keeps the list complete.
SOURCES = (
    "contract/codes.py",
    "contract/layout.py",
    "contract/telemetry.py",
    "ipc/messages.py",
    "ipc/state.py",
    "cycle/*.py",
    "bus/drive.py",
    "bus/emulator/application.py",
    "bus/emulator/clock.py",
    "bus/emulator/controller.py",
    "bus/emulator/frames.py",
    "bus/emulator/registers.py",
    "bus/emulator/slave.py",
    "bus/emulator/states.py",
    "bus/emulator/sync_managers.py",
    "bus/emulator/wire.py",
    "bus/ethercat/clock.py",
    "bus/ethercat/datagram.py",
    "bus/ethercat/wire.py",
    "bus/firmware.py",
    "bus/libc.py",
    "bus/mechanics.py",
    "bus/simulated.py",
    "bus/terminal.py",
    "core/loop.py",
    "core/cable.py",
    "core/pace.py",
    "core/latency.py",
)
_KEPT_BUILDS = 16
_FLAGS = {
    "nogil": True,
    "_nrt": False,  # Without Numba's runtime, any allocation is a compile error.
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}

UNCOMPILED = bool(numba.config.DISABLE_JIT)


def compiled(function: F) -> F:
    """Compile as part of any `entry` that calls it. For Python it stays a plain function."""
    return cast(F, register_jitable(pipeline_class=FragmentCompiler, **_FLAGS)(function))


def entry(function: F) -> F:
    """Compile and cache a function that Python calls, always with the same types.

    It runs without the GIL.
    """
    if UNCOMPILED:
        return function
    shared, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE)
    dispatcher = numba.njit(cache=CACHE is not None, pipeline_class=EntryCompiler, **_FLAGS)(
        function
    )
    numba.config.CACHE_DIR = shared
    machine_code = None

    def call(*arguments: Any) -> Any:
        # Numba's own dispatch takes a millisecond over records as large as ours.
        nonlocal machine_code
        machine_code = machine_code or dispatcher.compile(tuple(map(_type_of, arguments)))
        return machine_code(
            *[
                SimpleNamespace(data=each) if isinstance(each, Record) else each
                for each in arguments
            ]
        )

    return cast(F, call)


def _type_of(value: object) -> Any:
    if isinstance(value, Record):
        return numba.from_dtype(dtype_of(type(value)))
    return numba.typeof(value)


def source_files() -> list[Path]:
    return sorted(path for pattern in SOURCES for path in PACKAGE.glob(pattern))


def _cache_folder() -> Path | None:
    """A folder named after all compiled sources, as Numba watches only the entry's own file."""
    digest = hashlib.sha256(f"{numba.config.BOUNDSCHECK} {PACKAGE}".encode())
    for path in source_files():
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    for root in user_cache / "servocell", Path(tempfile.gettempdir(), f"servocell-{os.getuid()}"):
        with suppress(OSError, RuntimeError):
            root = root.expanduser()
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            owner = root.lstat()
            if owner.st_uid != os.getuid() or owner.st_mode & 0o022:
                continue  # Whoever can write the cache chooses the code that we run.
            folder = root / digest.hexdigest()[:32]
            folder.mkdir(exist_ok=True)
            os.utime(folder)
            for old in sorted(root.iterdir(), key=os.path.getmtime)[:-_KEPT_BUILDS]:
                shutil.rmtree(old, ignore_errors=True)
            return folder
    return None


CACHE = _cache_folder()
