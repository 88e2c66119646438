"""Commands that run the daemons."""

import os
import shlex
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, NoReturn

from cyclopts import Parameter

from servocell.cli.failure import Failure
from servocell.cli.output import say, warn
from servocell.cli.remote import NO_LISTENER, Listener
from servocell.cli.teleop_flags import NO_TELEOPERATION, Teleoperation
from servocell.config.compiler import Compilation, builtin_cell, compile_file
from servocell.config.errors import ConfigError

Flag = Annotated[str, Parameter(allow_leading_hyphen=True)]


def up(
    *control_flags: Flag,
    config: Path | None = None,
    socket: Path | None = None,
    console: bool = False,
    interface: str | None = None,
    without_realtime: Annotated[bool, Parameter(negative=())] = False,
    backend: str | None = None,
    profiles: Path | None = None,
    core_socket: Path | None = None,
    listener: Listener = NO_LISTENER,
    teleoperation: Teleoperation = NO_TELEOPERATION,
) -> None:
    """Run rt-core and rt-control on real or simulated drives until interrupted.

    Parameters
    ----------
    control_flags
        Any other flag goes to rt-control, such as --pair-id (cell-a) or --pair-revision (1).
    config
        A machine file. Without one, the built-in nine-axis cell runs.
    socket
        Where to serve the API. The default is where rtctl and the SDK look first.
    console
        Also serve the browser console, and open it.
    interface
        The network interface of a live machine's drives, if its file names none.
    without_realtime
        Run a live cycle on an ordinary host. Only for an emulator on a veth.
    backend
        'simulation' runs a live machine file on simulated drives.
    profiles
        A folder of drive profiles.
    core_socket
        The socket between the daemons. The default is in a private folder.
    """
    from servocell.cli.supervisor import launch
    from servocell.client.address import default_socket
    from servocell.core.realtime import live_interface

    if backend not in (None, "simulation", "live"):
        raise Failure(f"--backend {backend}: 'rtctl up' has the backends 'simulation' and 'live'")
    control_flags = *listener.flags(control_flags), *control_flags
    compilation = load_machine(config, profiles)
    machine = compilation.machine
    control_flags = *teleoperation.flags(machine.max_jog_input_age_ns), *control_flags
    live_flags, kind = None, "simulated cell"
    if backend == "simulation" and (interface or without_realtime):
        raise Failure("--backend simulation uses no network interface")
    if (backend or machine.backend) == "live" or interface or without_realtime:
        try:
            interface = live_interface(machine, interface, without_realtime)
        except ConfigError as mistake:
            raise Failure(str(mistake)) from None
        live_flags = [f"--interface={interface}", *["--without-realtime"] * without_realtime]
        kind = f"LIVE cell on {interface}"
    path = socket.absolute() if socket else default_socket(create=True)
    with (
        suppress(KeyboardInterrupt),
        launch(
            compilation,
            path,
            core_socket=core_socket,
            control_flags=control_flags,
            live_flags=live_flags,
            anchored=True,
        ) as daemons,
    ):
        daemons.wait_until_serving()
        option = f" --socket {shlex.quote(str(path))}" if socket else ""
        names = " ".join(axis.name for axis in machine.axes)
        with suppress(BrokenPipeError):  # A reader that waited only for this must not end the cell.
            say(f"The {kind} is ready at {path}")
            say(f"  Axes    {names}, on a {machine.cycle_ns / 1e6:g} ms cycle")
            say(f"  Shell   rtctl status{option}")
            say(f"  Python  servocell.connect({repr(str(path)) if socket else ''})")
            say(f"  HTTP    curl --unix-socket {shlex.quote(str(path))} http://localhost/v1/status")
            if listener.remote_listen:
                say(f"  Remote  mutual TLS at {listener.remote_listen}")
                say(f"          {' '.join(listener.jog_flags())}")
                say("          'rtctl linkcheck' proposes these three values for your link.")
            if teleoperation.teleop_listen:
                say(f"  Teleop  rtctl teleop{option}, by {' '.join(teleoperation.teleop_listen)}")
            say("Press Ctrl-C to stop it.")
        with daemons.console() if console else nullcontext():
            daemons.watch()


def run(*core_flags: Flag, config: Path, backend: str) -> NoReturn:
    """Compile a machine file and become rt-core, without rt-control.

    Parameters
    ----------
    core_flags
        Any other flag goes to rt-core, such as --socket.
    config
        A machine file.
    backend
        'live', 'simulation' or 'ipc-only'.
    """
    core = [f"--config={config}", f"--backend={backend}", *core_flags]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "servocell.core.main", *core])


def load_machine(config: Path | None, profiles: Path | None) -> Compilation:
    compilation = compile_file(config, profiles) if config else builtin_cell()
    for warning in compilation.warnings:
        warn(f"rtctl: warning: {warning}")
    return compilation
