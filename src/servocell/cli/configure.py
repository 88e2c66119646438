"""Writing, compiling and checking machine files."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from servocell.cli.failure import Failure
from servocell.cli.files import check_target, write_new
from servocell.cli.output import warn
from servocell.config.artefact import write_artefact
from servocell.config.compiler import Compilation, compile_document, compile_file
from servocell.config.documents import parse_document
from servocell.config.errors import Place
from servocell.config.schema import MAX_MAGNITUDE
from servocell.config.starter import starter_file


def init(
    *,
    urdf: Path | None = None,
    interface: str | None = None,
    out: Path = Path("machine.toml"),
    velocity: float | None = None,
    joints: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())] = (),
    force: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Write a machine file: a simulation of a URDF, or a live cell from what is on a bus.

    Args:
        urdf: The robot.
        interface: The network interface that real drives are wired to. The core must be stopped.
        out: The TOML file to write.
        velocity: For a simulation, the limit in rad/s or m/s of each joint that has none.
        joints: The joints to drive, in axis order. By default, all that move by themselves.
        force: Replace the file if it exists.
    """
    at = Place(str(out))
    check_target(out, (".toml",), force)
    if velocity is not None and not 0 < velocity <= MAX_MAGNITUDE:
        raise Place("--velocity").refuse(velocity, "must be a speed above 0")
    if not out.parent.is_dir():
        raise at.error("its folder does not exist")
    if interface and velocity is not None:
        raise Failure("--velocity is for a simulation; a live file has a blank for each joint's")
    if interface and (urdf or not joints):
        from servocell.cli.discover import init_from_bus  # Only Linux has its EtherCAT master.

        init_from_bus(interface, urdf, joints, out, force)
        return
    if urdf is None:
        raise Failure(
            "give --urdf for a simulation or for --joints, or --interface for real drives"
        )
    text = starter_file(urdf, out.parent, velocity, joints)
    document = parse_document(text.encode(errors="surrogateescape"), ".toml", at)
    compilation = _reported(compile_document(document, out.parent))
    write_new(out, text, force)
    word = shlex.quote(str(out))
    print(f"Wrote {out} with {_axes(compilation)}. Run it with: rtctl up --config {word}")


def compile_(*, config: Path, out: Path, profiles: Path | None = None) -> None:
    """Compile a machine file for the daemons, and print the folder that holds the result.

    Args:
        config: The machine file, TOML or JSON.
        out: Where to make the folder, which is named by the configuration's digest.
        profiles: A folder of drive profiles, searched first.
    """
    print(write_artefact(_reported(compile_file(config, profiles)), out))


def validate(
    *,
    config: Path,
    profiles: Path | None = None,
    backend: Literal["simulation", "ipc-only", "live"] | None = None,
) -> None:
    """Compile a machine file and have the core check the result. Nothing is started.

    Args:
        config: The machine file, TOML or JSON.
        profiles: A folder of drive profiles, searched first.
        backend: The backend that it is to run on.
    """
    compilation = _reported(compile_file(config, profiles))
    machine = compilation.machine
    if backend == "live" and machine.backend != "live":
        at = Place(str(config), "backend")
        raise at.refuse(machine.backend, "a simulation's values must not reach real drives")

    from servocell.core.setup import new_cell  # slow to import, and only needed here

    new_cell(machine)
    print(f"{config} is valid: {machine.backend}, {_axes(compilation)}")
    print(f"configuration_sha256 {machine.configuration_sha256}")
    print(f"machine_sha256       {machine.machine_sha256}")
    print(f"deployment_sha256    {machine.deployment_sha256}")


def _reported(compilation: Compilation) -> Compilation:
    for warning in compilation.warnings:
        warn(f"warning: {warning}")
    return compilation


def _axes(compilation: Compilation) -> str:
    count = len(compilation.machine.axes)
    return "1 axis" if count == 1 else f"{count} axes"
