"""Runs the two daemons of a cell as children that cannot outlive this process."""

import ctypes
import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from servocell.cli import interrupts
from servocell.cli.failure import Exit, Failure
from servocell.cli.output import warn
from servocell.config.artefact import write_artefact
from servocell.config.compiler import Compilation
from servocell.contract.wire.teleop import TELEOP_SOCKET_NAME
from servocell.ipc.anchors import ANCHOR_VARIABLE
from servocell.ipc.ownership import MAX_PATH_BYTES, SocketTaken, owned_socket

_FOLDER_PREFIX = "servocell-cell-"
_PR_SET_PDEATHSIG = 1
_POLL_S = 0.02
_GRACE_S = 10.0
_CORE_WAIT_S = 86_400  # A first compile or a slow bus outlasts rt-control's own minute.


class Daemons:
    """rt-core and rt-control, from `launch`."""

    core: subprocess.Popen[bytes]
    control: subprocess.Popen[bytes]

    def __init__(self, folder: Path, api_socket: Path) -> None:
        self.folder = folder
        self.socket = api_socket
        self._console: subprocess.Popen[bytes] | None = None

    def serving(self) -> bool:
        """Whether our rt-control answers. Raises Failure if either daemon has died."""
        self.check_alive()
        return _listener_pid(self.socket) == self.control.pid

    def wait_until_serving(self) -> None:
        while not self.serving():
            time.sleep(_POLL_S)

    @contextmanager
    def console(self) -> Iterator[None]:
        """Run `rtctl console` beside them. The cell goes on if that ends."""
        with child("servocell.cli.main", ["console", f"--socket={self.socket}"]) as self._console:
            yield

    def watch(self) -> None:
        """Block until a daemon dies, then raise the Failure that says which."""
        while True:
            self.check_alive()
            if self._console and (status := self._console.poll()) is not None:
                warn(f"rtctl: the console {_ending(status)}; 'rtctl console' starts another")
                self._console = None
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)

    def check_alive(self) -> None:
        _check_alive("rt-core", self.core)
        _check_alive("rt-control", self.control)


@contextmanager
def launch(
    compilation: Compilation,
    api_socket: Path | None = None,
    *,
    core_socket: Path | None = None,
    control_flags: Sequence[str] = (),
    live_flags: Sequence[str] | None = None,
    anchored: bool = False,
    env: Mapping[str, str] | None = None,
    log: IO[bytes] | None = None,
) -> Iterator[Daemons]:
    """Start both daemons. A socket that is not named goes in a private folder.

    With `live_flags`, which go to rt-core, the cell is live. An `anchored` simulation keeps anchors
    as a live cell does: in the private folder, unless the environment names one.
    """
    live = live_flags is not None
    undo = ExitStack()
    try:
        with interrupts.postponed():
            folder = undo.enter_context(_private_folder())
            daemons = Daemons(folder, api_socket or folder / "control.sock")
            core_socket = core_socket or folder / "core.sock"
            _claim(daemons.socket, core_socket, undo)
            if anchored and not live:
                env = {ANCHOR_VARIABLE: str(folder / "anchors"), **(env or os.environ)}
            artefact = write_artefact(compilation, folder)
            shared = ["--compiled-config", str(artefact), "--backend"]
            core = [*shared, "live" if live else "simulation", "--socket", str(core_socket)]
            core += live_flags or ()
            control = [
                *(*shared, "ethercat" if live else "simulation"),
                *("--core-socket", str(core_socket), "--socket", str(daemons.socket)),
                *("--configuration-sha256", compilation.machine.configuration_sha256),
                *("--pair-id", "cell-a", "--pair-revision", "1"),
                *("--core-wait-s", str(_CORE_WAIT_S)),
                *control_flags,
            ]
            daemons.core = undo.enter_context(child("servocell.core.main", core, env, log))
        with interrupts.postponed():
            daemons.control = undo.enter_context(child("servocell.control.main", control, env, log))
        yield daemons
    finally:
        with interrupts.postponed():
            undo.close()


@contextmanager
def child(
    module: str,
    arguments: Sequence[str],
    env: Mapping[str, str] | None = None,
    log: IO[bytes] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run one of our modules until the block, or this process, ends."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def die_with_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
        if os.getppid() != parent:
            os._exit(1)

    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        env=env,
        process_group=0,  # Ctrl-C reaches only us, and we end the daemons in order.
        preexec_fn=die_with_parent,
    )
    try:
        yield process
    finally:
        process.terminate()
        process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
        process.kill()
        process.wait()


def _check_alive(name: str, process: subprocess.Popen[bytes]) -> None:
    if (status := process.poll()) is not None:
        raise Failure(f"{name} {_ending(status)}, so the cell was stopped", Exit.INVALID)


def _claim(api_socket: Path, core_socket: Path, undo: ExitStack) -> None:
    """Refuse a bad address before anything starts, and later tidy up after a killed daemon."""
    sockets = {
        api_socket: socket.SOCK_STREAM,
        api_socket.with_name("jog.sock"): socket.SOCK_DGRAM,
        api_socket.with_name(TELEOP_SOCKET_NAME): socket.SOCK_DGRAM,
        core_socket: socket.SOCK_SEQPACKET,
    }
    for path, kind in sockets.items():
        if len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise Failure(
                f"{path}: a socket's path can have at most {MAX_PATH_BYTES} bytes; "
                "choose a shorter --socket or TMPDIR"
            )
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir(mode=0o700)
                undo.callback(_remove_if_empty, folder)
        try:
            _clear(path, kind)
        except SocketTaken:
            raise Failure(
                f"a cell is already running at {path}; stop it, or give this one a --socket in "
                "another folder",
                Exit.TRANSPORT,
            ) from None
        undo.enter_context(_cleared_afterwards(path, kind))


def _clear(path: Path, kind: socket.SocketKind) -> None:
    """Taking a socket and giving it up removes a dead owner's files, and never a live one's."""
    with owned_socket(path, kind):
        pass


@contextmanager
def _cleared_afterwards(path: Path, kind: socket.SocketKind) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(OSError):
            _clear(path, kind)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _private_folder() -> Iterator[Path]:
    """A folder that is locked while in use, so that one left by a killed run can be told apart."""
    for old in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):
            # An empty one may be so new that it is not locked yet.
            if old.lstat().st_uid == os.geteuid() and any(old.iterdir()):
                with _locked(old):
                    shutil.rmtree(old)
    with tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX) as name, _locked(Path(name)):
        yield Path(name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(fd)


def _listener_pid(path: Path) -> int | None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        if probe.connect_ex(str(path)):
            return None
        credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid: int = struct.unpack("3i", credentials)[0]
    return pid


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
