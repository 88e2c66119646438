"""`rtctl install` and `rtctl control-env`: running a live cell as system services."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from dataclasses import replace as changed
from pathlib import Path, PurePosixPath

from cyclopts import Parameter

import servocell
from servocell import pki
from servocell.cli.failure import Exit, Failure
from servocell.cli.host import units
from servocell.cli.options import Uint64
from servocell.cli.output import say, warn
from servocell.cli.remote import NO_LISTENER, Listener
from servocell.cli.serve import load_machine
from servocell.config.artefact import write_artefact
from servocell.config.compiler import Compilation
from servocell.control.remote.settings import RemoteError, RemoteSettings

_HIDDEN_FROM_SERVICES = "/home", "/root", "/run/user", "/tmp", "/var/tmp"
_LISTEN_VARIABLE, _LOOPBACK = "ROSIE_RT_REMOTE_LISTEN", "127.0.0.1:8443"


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LiveCell:
    config: Path
    """A machine file for live drives."""

    interface: str | None = None
    """The network interface that the drives are wired to. The default is the machine file's."""

    pair_id: str | None = None
    """The cell's name: the PKI folder's, or else cell-a. Anchors hold only under their own."""

    pair_revision: Uint64 = 1
    """From 1."""

    profiles: Path | None = None
    """A folder of drive profiles."""

    def compile(self, listener: Listener) -> tuple[Compilation, units.Deployment]:
        compilation = load_machine(self.config, self.profiles)
        machine = compilation.machine
        if machine.backend != "live":
            raise Failure(f"{self.config} is a simulation; run that with 'rtctl up'", Exit.INVALID)
        if machine.cpu is None or machine.priority is None:
            problem = "a live cell needs runtime.cpu and runtime.priority"
            raise Failure(f"{self.config}: {problem}", Exit.INVALID)
        if not (interface := self.interface or machine.interface):
            raise Failure(f"{self.config} names no interface; give --interface")
        remote = _remote(listener, self.pair_id)
        if (pair_id := self.pair_id) is None:
            pair_id = pki.Folder(remote.pki).pair() if remote else "cell-a"
        return compilation, units.Deployment(
            machine.configuration_sha256,
            interface,
            machine.priority,
            pair_id,
            self.pair_revision,
            PurePosixPath(machine.dumps.directory or units.RECORDINGS),
            remote,
        )


def _remote(listener: Listener, pair_id: str | None) -> units.Remote | None:
    if not listener.remote_pki and listener.remote_listen is None:
        return None
    listen = listener.remote_listen or os.environ.get(_LISTEN_VARIABLE) or _LOOPBACK
    folder = listener.remote_pki and listener.remote_pki.resolve()
    named = [] if pair_id is None else [f"--pair-id={pair_id}"]
    flags = changed(listener, remote_listen=listen, remote_pki=folder).flags(named)
    assert folder
    settings = RemoteSettings(listen, jog_drift_ppb=listener.remote_jog_drift_ppb)
    try:
        settings.budget()
        _, port = settings.address()
    except RemoteError as error:
        raise Failure(str(error)) from None
    return units.Remote(PurePosixPath(folder), port, tuple(flags))


def control_env(*, cell: LiveCell, listener: Listener = NO_LISTENER) -> None:
    """Print the control.env that 'rtctl install' would write for a live machine."""
    for line in units.environment(cell.compile(listener)[1]).splitlines():
        say(line)


def install(
    *,
    cell: LiveCell,
    root: Path | None = None,
    python: Path = Path(sys.executable),
    replace: bool = False,
    listener: Listener = NO_LISTENER,
) -> None:
    """Write the systemd units, control.env and compiled configuration. Nothing is started.

    With --remote-pki, rt-control also listens at --remote-listen, by default
    $ROSIE_RT_REMOTE_LISTEN or else 127.0.0.1:8443, and a timer re-signs the CRL daily.

    Parameters
    ----------
    root
        Write under this folder in place of /, to inspect the files or to build an image.
    python
        The interpreter that has servocell, for the services to run.
    replace
        Overwrite files that differ.
    """
    compilation, deployment = cell.compile(listener)
    top, python = (root or Path("/")).resolve(), python.absolute()
    staged = top != Path("/")
    texts = units.files(deployment, str(python))
    wanted = {top / path.relative_to("/"): text.encode() for path, text in texts.items()}
    compiled = top / units.COMPILED.relative_to("/")
    _check_unused(top / deployment.recordings.relative_to("/"))
    for folder in compiled, *(path.parent for path in wanted):
        if not folder.resolve().is_relative_to(top):
            raise Failure(f"{folder} leads out of {top} by a link. Nothing was written")
    for problem in _problems(python, deployment.remote):
        if not staged:
            raise Failure(problem)
        warn(f"rtctl: warning: {problem}")
    changes = {path: _change(path, data) for path, data in wanted.items()}
    if not replace and (differing := [str(p) for p in changes if changes[p] == "replaced"]):
        lines = "These exist with other content:", *differing
        raise Failure(
            "\n  ".join(lines) + "\nNothing was written. To overwrite them, add --replace"
        )

    with _readable_by_all():
        say(f"compiled   {write_artefact(compilation, compiled)}")
        for path, change in changes.items():
            if change != "unchanged":
                _write(path, wanted[path])
            say(f"{change:10} {path}")
    say("Nothing was started. " + ("On the system that gets these files:" if staged else "Next:"))
    say("  systemd-sysusers servocell.conf && systemd-tmpfiles --create servocell.conf")
    say(f"  systemctl daemon-reload && systemctl enable {units.CORE_UNIT} {units.CONTROL_UNIT}")
    say(
        f"  systemctl restart {units.CORE_UNIT} {units.CONTROL_UNIT}    # removes the drives' power"
    )
    say(f"  usermod -aG {units.USER} NAME    # for each user who may command the cell")
    say(f"The services look for anchors in {units.ANCHORS}.")
    say(f"They keep recordings of faults in {deployment.recordings}.")


def _problems(python: Path, remote: units.Remote | None) -> Iterator[str]:
    if problem := _unfit(python):
        yield f"{problem}; as root, install servocell in a folder such as /opt/servocell"
    # The folder itself is handed to root. Whoever could swap it could command the cell.
    if remote and (problem := _exposure(Path(remote.pki.parent))):
        yield f"{problem}; as root, move the PKI folder to {units.ENVIRONMENT.with_name('pki')}"


def _check_unused(recordings: Path) -> None:
    """systemd-tmpfiles will give that folder to the services' user, whoever has it now."""
    with suppress(OSError, KeyError):  # no folder, or an owner with no name
        if recordings.owner() == units.USER:
            return
    for path in recordings.glob("*"):
        if path.name != "simulation" and path.suffix not in (".mcap", ".partial"):
            raise Failure(
                f"{recordings} holds other files, such as {path.name!r}; give the recordings a "
                "folder of their own in runtime.telemetry.directory"
            )


def _unfit(python: Path) -> str:
    """The services must be able to read this code; whoever can change it gets their rights."""
    if not python.exists():
        return f"there is no {python}"
    places = [python.parent, python]
    if python == Path(sys.executable):
        places.append(Path(servocell.__file__))
    return next(filter(None, (_exposure(place.resolve()) for place in places)), "")


def _exposure(place: Path) -> str:
    if any(map(place.is_relative_to, _HIDDEN_FROM_SERVICES)):
        return f"the services cannot see {place}"
    for part in place, *place.parents:
        found = part.stat()
        if found.st_uid or found.st_mode & 0o002 or (found.st_gid and found.st_mode & 0o020):
            return f"users other than root can change {part}, which the services would trust"
        if not found.st_mode & (0o001 if part.is_dir() else 0o004):
            return f"the services may not read {part}"
    return ""


def _change(path: Path, data: bytes) -> str:
    if not os.path.lexists(path):
        return "written"
    return "unchanged" if path.is_file() and path.read_bytes() == data else "replaced"


def _write(path: Path, data: bytes) -> None:
    """After a power cut, the file is the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".installing-", dir=path.parent) as scratch:
        fresh = Path(scratch, "fresh")
        with fresh.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        fresh.replace(path)


@contextmanager
def _readable_by_all() -> Iterator[None]:
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)
