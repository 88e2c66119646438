"""The text of an installed cell: its systemd units, their environment, its user and its folders.

Both daemons run as one user, as the core's socket and the anchors are private to their owner. What
sets them apart is the unit: only rt-core's has any rights, or can write the cache that it runs,
and only rt-control's can read the server's key. The CA's key stays root's.
"""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from servocell import pki
from servocell.cli.failure import Failure
from servocell.client.address import INSTALLED_SOCKET
from servocell.contract.address import split_address
from servocell.contract.wire.base import MAX_UINT64
from servocell.teleop.paths import DDS_SCHEME

USER = "servocell"
CORE_UNIT = "rt-core.service"
CONTROL_UNIT = "rt-control.service"
CRL_UNIT = "rt-crl.service"
CRL_TIMER = "rt-crl.timer"
ENVIRONMENT = PurePosixPath("/etc/rosie-rt-core/control.env")
COMPILED = ENVIRONMENT.with_name("compiled")
ANCHORS = PurePosixPath("/var/lib/rosie-rt-anchors")
RECORDINGS = PurePosixPath("/var/lib/servocell/recordings")

_UNITS = PurePosixPath("/etc/systemd/system")
_USERS = PurePosixPath("/etc/sysusers.d/servocell.conf")
_FOLDERS = PurePosixPath("/etc/tmpfiles.d/servocell.conf")
_CACHE = PurePosixPath("/var/cache/servocell")
_RUN = INSTALLED_SOCKET.parent
_CORE_SOCKET = _RUN / "native" / "ipc.sock"
_CLOSED_TO_RECORDINGS: tuple[str | PurePosixPath, ...] = (
    *("/home", "/root", "/run", "/tmp", "/var/tmp", "/dev", "/proc", "/sys"),  # hidden, or not kept
    *(ENVIRONMENT.parent, _UNITS.parent, _CACHE, ANCHORS),  # what rt-core trusts
)
_HEADING = "# Written by 'rtctl install'."

_FIRST_OPEN_PORT = 1024
_PASSES_AS_IT_IS = re.compile(r"[][A-Za-z0-9_.:/=@+-]+")

_SANDBOX = """\
UMask=0077
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=yes
ProtectProc=invisible
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
PrivateDevices=yes
PrivateTmp=yes
PrivateIPC=yes
LockPersonality=yes
RestrictNamespaces=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
"""
_SHARED = f"""\
User={USER}
Group={USER}
EnvironmentFile={ENVIRONMENT}
Environment=ROSIE_RT_ANCHOR_DIR={ANCHORS}
Restart=on-failure
RestartSec=5
{_SANDBOX}"""


@dataclass(frozen=True)
class Remote:
    """The listener. It reads the PKI folder where that is, as a copy would miss a revocation."""

    pki: PurePosixPath
    port: int
    flags: tuple[str, ...]

    def __post_init__(self) -> None:
        for flag in self.flags:
            if not _PASSES_AS_IT_IS.fullmatch(flag) or "[" in str(self.pki):
                raise Failure(
                    "--remote-listen and --remote-pki must be letters, digits and _.:/@+- only, "
                    f"for systemd to pass on {flag!r} as it is"
                )
        if self.port < _FIRST_OPEN_PORT:
            raise Failure(
                f"--remote-listen needs a port from {_FIRST_OPEN_PORT} up, as rt-control has no "
                "right to the others"
            )


@dataclass(frozen=True)
class Teleop:
    paths: tuple[str, ...]
    flags: tuple[str, ...]

    def __post_init__(self) -> None:
        for path in self.paths:
            if not _PASSES_AS_IT_IS.fullmatch(path):
                raise Failure(f"--teleop-listen {path!r}: systemd would not pass it on as it is")
        self.binds()

    def binds(self) -> list[str]:
        """DDS picks its own ports."""
        return ["udp" if one.startswith(DDS_SCHEME) else f"udp:{_port(one)}" for one in self.paths]


def _port(path: str) -> int:
    try:
        _, port = split_address(path)
    except ValueError as error:
        raise Failure(f"--teleop-listen {error}") from None
    if port < _FIRST_OPEN_PORT:
        raise Failure(f"--teleop-listen needs ports from {_FIRST_OPEN_PORT} up, not {port}")
    return port


@dataclass(frozen=True)
class Deployment:
    """Its text goes into the files as it is, so it may hold nothing that they give a meaning."""

    configuration_sha256: str
    interface: str
    priority: int
    pair_id: str
    pair_revision: int
    recordings: PurePosixPath = RECORDINGS
    remote: Remote | None = None
    teleop: Teleop | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch("[A-Za-z0-9_.:-]+", self.pair_id):
            raise Failure(f"--pair-id must be letters, digits and _.:- only, not {self.pair_id!r}")
        if not 0 < self.pair_revision <= MAX_UINT64:
            raise Failure(f"--pair-revision must be from 1 to {MAX_UINT64}")
        if not re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_.@-]{0,14}", self.interface):
            raise Failure(
                f"the interface must be up to 15 letters, digits and _.@-, not {self.interface!r}"
            )
        folder = self.recordings
        if not re.fullmatch(r"(/\w[\w.-]*){2,}", str(folder), re.ASCII) or any(
            map(folder.is_relative_to, _CLOSED_TO_RECORDINGS)
        ):
            raise Failure(
                f"the services cannot keep recordings in {str(folder)!r}; set "
                "runtime.telemetry.directory to a folder such as /srv/recordings, named with "
                "letters, digits and _.-"
            )


def environment(cell: Deployment) -> str:
    compiled = COMPILED / cell.configuration_sha256
    listening = [flag for part in (cell.remote, cell.teleop) if part for flag in part.flags]
    core_arguments = f"--backend live --interface {cell.interface} --compiled-config {compiled}"
    return f"""\
ROSIE_RT_PAIR_ID={cell.pair_id}
ROSIE_RT_PAIR_REVISION={cell.pair_revision}
ROSIE_RT_CONFIGURATION_SHA256={cell.configuration_sha256}
ROSIE_RT_CORE_ARGS="{core_arguments}"
ROSIE_RT_COMPILED_CONFIG={compiled}
ROSIE_RT_REMOTE_ARGS="{" ".join(listening)}"
"""


def files(cell: Deployment, python: str) -> dict[PurePosixPath, str]:
    """All but the compiled configuration."""
    program, remote = _program(python), cell.remote
    texts = {
        _USERS: _users(),
        _FOLDERS: _folders(cell),
        _UNITS / CORE_UNIT: _core_unit(cell, program),
        _UNITS / CONTROL_UNIT: _control_unit(cell, program),
        ENVIRONMENT: environment(cell),
    }
    if remote:
        texts[_USERS] += f"# It can read the server's key. Give it no members.\ng {pki.GROUP} -\n"
        texts[_FOLDERS] += f"Z {remote.pki} - root {pki.GROUP}\n"
        texts[_UNITS / CRL_UNIT] = _crl_unit(program, remote)
        texts[_UNITS / CRL_TIMER] = _crl_timer()
    return texts


def pki_in(environment_text: str) -> PurePosixPath | None:
    """The PKI folder that an installed control.env names."""
    found = re.search(r'^ROSIE_RT_REMOTE_ARGS=.*--remote-crl[= ]([^ "]+)', environment_text, re.M)
    return PurePosixPath(found[1]).parent if found else None


def _program(path: str) -> str:
    """systemd has no way to spell the refused characters in the name of a program."""
    if not path.isprintable() or set(path) & set("\"'\\$"):
        raise Failure(
            f"systemd cannot start {path!r}, as its path has a quote, $, \\ or a control "
            "character; install servocell in a folder such as /opt/servocell"
        )
    return f'"{path.replace("%", "%%")}"'


def _users() -> str:
    return f"""\
{_HEADING} Members of this group may command the cell.
u {USER} - "servocell daemons"
"""


def _folders(cell: Deployment) -> str:
    return f"""\
{_HEADING}
d {_RUN} 0750 {USER} {USER}
d {_CORE_SOCKET.parent} 0700 {USER} {USER}
d {_CACHE} 0700 {USER} {USER}
d {ANCHORS} 0700 {USER} {USER}
d {cell.recordings} 0750 {USER} {USER}
# Adopts the anchors that root saved there during bring-up.
Z {ANCHORS} - {USER} {USER}
"""


def _core_unit(cell: Deployment, python: str) -> str:
    return f"""\
{_HEADING}
[Unit]
Description=servocell real-time core
After=network.target
# The drives may be switched on long after this computer. A start never powers them.
StartLimitIntervalSec=0

[Service]
ExecStartPre=ip link set dev {cell.interface} up
ExecStart={python} -I -m servocell.core.main --socket {_CORE_SOCKET} $ROSIE_RT_CORE_ARGS
SyslogIdentifier=rt-core
Environment=XDG_CACHE_HOME={_CACHE.parent}
ReadWritePaths={_CORE_SOCKET.parent} {_CACHE}
CapabilityBoundingSet=CAP_NET_RAW CAP_NET_ADMIN
AmbientCapabilities=CAP_NET_RAW CAP_NET_ADMIN
RestrictAddressFamilies=AF_UNIX AF_PACKET AF_NETLINK
LimitRTPRIO={cell.priority}
LimitMEMLOCK=infinity
{_SHARED}
[Install]
WantedBy=multi-user.target
"""


def _network(binds: list[str]) -> str:
    if not binds:
        return "RestrictAddressFamilies=AF_UNIX\nPrivateNetwork=yes"
    netlink = " AF_NETLINK" * ("udp" in binds)  # DDS lists the interfaces.
    allowed = "".join(f"SocketBindAllow={bind}\n" for bind in binds)
    return f"RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6{netlink}\n{allowed}SocketBindDeny=any"


def _control_unit(cell: Deployment, python: str) -> str:
    remote, wants, after = cell.remote, [CORE_UNIT], [CORE_UNIT]
    binds = [f"tcp:{remote.port}"] if remote else []
    network = _network(binds + (cell.teleop.binds() if cell.teleop else []))
    if remote:
        # After a week switched off, rt-control would find the CRL expired and refuse to start.
        wants, after = [*wants, CRL_UNIT, CRL_TIMER], [*after, CRL_UNIT]
        network += f"\nSupplementaryGroups={pki.GROUP}"
    return f"""\
{_HEADING}
[Unit]
Description=servocell control API
Wants={" ".join(wants)}
After={" ".join(after)}
StartLimitIntervalSec=0

[Service]
ExecStart={python} -I -m servocell.control.main --backend ethercat \\
    --core-socket {_CORE_SOCKET} --socket {INSTALLED_SOCKET} \\
    --pair-id=${{ROSIE_RT_PAIR_ID}} --pair-revision=${{ROSIE_RT_PAIR_REVISION}} \\
    --configuration-sha256=${{ROSIE_RT_CONFIGURATION_SHA256}} $ROSIE_RT_REMOTE_ARGS
SyslogIdentifier=rt-control
Environment=XDG_STATE_HOME={RECORDINGS.parents[1]}
ReadWritePaths={_RUN} {ANCHORS} -{cell.recordings}
ReadOnlyPaths={_CORE_SOCKET.parent}
CapabilityBoundingSet=
{network}
RestrictRealtime=yes
LimitRTPRIO=0
LimitMEMLOCK=0
{_SHARED}
[Install]
WantedBy=multi-user.target
"""


def _crl_unit(python: str, remote: Remote) -> str:
    return f"""\
{_HEADING}
[Unit]
Description=Re-sign servocell's certificate revocation list

[Service]
Type=oneshot
ExecStart={python} -I -m servocell.cli.main pki crl {remote.pki}
SyslogIdentifier=rt-crl
TimeoutStartSec=60
# As root only to own the CA's key: it has no capability and no socket, and can write one folder.
Group={pki.GROUP}
ReadWritePaths={remote.pki}
CapabilityBoundingSet=
RestrictAddressFamilies=none
PrivateNetwork=yes
RestrictRealtime=yes
{_SANDBOX}"""


def _crl_timer() -> str:
    return f"""\
{_HEADING} {CONTROL_UNIT} starts it.
[Unit]
Description=Re-sign servocell's certificate revocation list daily

[Timer]
OnCalendar=daily
# A computer with no clock battery learns the date only after it has started.
OnClockChange=yes
"""
