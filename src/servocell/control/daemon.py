"""rt-control's life: find the core, check the binding, serve, follow a new core, and inhibit."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from servocell.config.artefact import read_resources
from servocell.config.errors import ConfigError
from servocell.contract.jog import JOG_SOCKET_NAME
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import Binding
from servocell.contract.wire.base import MAX_UINT64
from servocell.contract.wire.teleop import TELEOP_SOCKET_NAME
from servocell.control.adapter import Adapter
from servocell.control.core import BACKEND_NAMES, Core
from servocell.control.description import described
from servocell.control.remote.listener import Listener
from servocell.control.remote.settings import RemoteSettings
from servocell.control.server import Server
from servocell.control.teleop.service import Teleop
from servocell.control.teleop.settings import TeleopSettings
from servocell.control.uploads import Uploads
from servocell.ipc.link import CoreLink
from servocell.ipc.ownership import SocketTaken, owned_socket

CORE_WAIT_S = 60.0

_RETRY_S = 0.01
_GRACE_S = 0.2
_log = logging.getLogger(__name__)


class CannotServe(Exception):
    """The flags, the core and the compiled configuration do not belong together."""


@dataclass(frozen=True)
class Settings:
    core_socket: Path
    socket: Path
    backend: str
    configuration_sha256: str
    pair_id: str
    pair_revision: int
    compiled_config: Path | None = None
    core_wait_s: float = CORE_WAIT_S
    upload_worker: bool = True  # Virtual time cannot wait for another process.
    remote: RemoteSettings | None = None
    recording: bool = True
    teleop: TeleopSettings | None = None


@dataclass(frozen=True)
class Daemon:
    adapter: Adapter
    following: asyncio.Task[NoReturn]  # raises CannotServe if another machine's core appears
    remote: Listener | None


@asynccontextmanager
async def serve(settings: Settings, clock: Callable[[], int]) -> AsyncIterator[Daemon]:
    """Serve until the block ends. Raises CannotServe, RemoteError, TeleopError or OSError."""
    _check_unserved(settings.socket)
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as undo:
        remote = Listener(settings.remote, settings.pair_id) if settings.remote else None
        if remote:
            undo.push_async_callback(remote.close)
        _check_pair(settings)
        core = Core(await _first_link(settings, clock), clock)
        undo.callback(lambda: core.link.close())
        machine = core.machine
        binding = Binding(
            settings.pair_id,
            settings.pair_revision,
            machine.configuration_sha256,
            machine.machine_sha256,
        )
        try:
            folder = settings.compiled_config
            resources = read_resources(folder, machine) if folder else None
        except ConfigError as error:
            raise CannotServe(error) from None
        uploads = undo.enter_context(closing(Uploads(machine, inline=not settings.upload_worker)))
        adapter = Adapter(core, binding, resources, uploads)
        undo.callback(adapter.telemetry.close)
        undo.push_async_callback(adapter.recorder.close)

        jog_path = settings.socket.with_name(JOG_SOCKET_NAME)
        jog = undo.enter_context(owned_socket(jog_path, socket.SOCK_DGRAM))
        loop.add_reader(jog, adapter.jog.receive, jog)
        undo.callback(loop.remove_reader, jog)
        if settings.teleop:
            door = settings.socket.with_name(TELEOP_SOCKET_NAME)
            adapter.teleop = Teleop(settings.teleop, door, core, adapter.authority, adapter.jog)
            undo.callback(adapter.teleop.worker.stop)
        listening = undo.enter_context(owned_socket(settings.socket, socket.SOCK_STREAM))
        server = Server(adapter)
        undo.push_async_callback(server.shutdown, _GRACE_S)
        undo.callback(server.pre_shutdown)
        listener = await loop.create_unix_server(
            server, sock=listening.dup(), backlog=socket.SOMAXCONN
        )
        undo.callback(listener.close)
        if remote:
            remote_server = remote.start(adapter)
            undo.push_async_callback(remote_server.shutdown, _GRACE_S)
            undo.callback(remote_server.pre_shutdown)
            undo.push_async_callback(remote.close)

        if settings.recording:
            adapter.recorder.start(lambda: described(adapter, core.link.state()))
        adapter.incidents.catch_up()
        following = asyncio.create_task(_follow(adapter, settings))
        undo.push_async_callback(_inhibit, adapter)
        undo.callback(following.cancel)
        if remote:
            undo.callback(remote_server.lane.shut)
        yield Daemon(adapter, following, remote)


async def _inhibit(adapter: Adapter) -> None:
    """Closing the link would inhibit too, but this way we leave only once it has happened."""
    with suppress(Refusal, TimeoutError):
        async with asyncio.timeout(_GRACE_S):
            await adapter.authority.revoke()
    adapter.core.link.close()


async def _follow(adapter: Adapter, settings: Settings) -> NoReturn:
    while True:
        await adapter.outlive_core()
        _log.warning("lost the core, and with it any session; waiting for it to come back")
        adapter.attach(await _link(settings, adapter.core.clock, []))
        _log.warning("connected to the core again")


async def _first_link(settings: Settings, clock: Callable[[], int]) -> CoreLink:
    failures: list[OSError] = []
    try:
        async with asyncio.timeout(settings.core_wait_s):
            return await _link(settings, clock, failures)
    except TimeoutError:
        why = failures[0] if failures else "it does not answer"
        raise CannotServe(
            f"no rt-core at {settings.core_socket} after {settings.core_wait_s:g} s: {why}"
        ) from None


async def _link(settings: Settings, clock: Callable[[], int], latest: list[OSError]) -> CoreLink:
    while True:
        try:
            link = await CoreLink.connect(settings.core_socket, clock)
        except OSError as error:
            latest[:] = [error]
            await asyncio.sleep(_RETRY_S)
        except ValueError as error:
            raise CannotServe(error) from None
        else:
            if mismatch := _mismatch(settings, link):
                link.close()
                raise CannotServe(f"{Reason.INVALID_PAIR_CONFIGURATION_BINDING}: {mismatch}")
            return link


def _mismatch(settings: Settings, link: CoreLink) -> str:
    for flag, given, actual in (
        ("--backend", settings.backend, BACKEND_NAMES[link.hello.backend]),
        (
            "--configuration-sha256",
            settings.configuration_sha256,
            link.machine.configuration_sha256,
        ),
    ):
        if given != actual:
            return f"{flag} is {given!r}, but the core's is {actual!r}"
    return ""


def _check_pair(settings: Settings) -> None:
    if not re.fullmatch("[A-Za-z0-9_.:-]+", settings.pair_id):
        problem = f"--pair-id must be letters, digits and _.:- only, not {settings.pair_id!r}"
    elif not 0 < settings.pair_revision <= MAX_UINT64:
        problem = f"--pair-revision must be from 1 to {MAX_UINT64}, not {settings.pair_revision}"
    elif not settings.configuration_sha256:
        problem = "--configuration-sha256 must give the digest that `rtctl compile` printed"
    else:
        return
    raise CannotServe(f"{Reason.INVALID_PAIR_CONFIGURATION_BINDING}: {problem}")


def _check_unserved(path: Path) -> None:
    """A second rt-control would otherwise wait a minute for a core that the first one has."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise SocketTaken(f"{Reason.SOCKET_OWNED_BY_A_LIVE_PROCESS}: {path}")
