"""A machine file, with the profiles and the robot that it names, into one `Machine`."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from servocell.config.axes import compile_axis
from servocell.config.blanks import check_filled_in
from servocell.config.compiled import Axis, Bus, Dumps, IoTerminal, Machine
from servocell.config.decoding import decode, is_note
from servocell.config.digests import digested
from servocell.config.documents import Document, checked, read_document
from servocell.config.errors import Place, claim
from servocell.config.library import Library
from servocell.config.motion import stated
from servocell.config.motor import check_equal_lag
from servocell.config.profiles import Profile, load_profile
from servocell.config.robot import BoundAxis, bind
from servocell.config.schema import MachineFile
from servocell.config.terminal import compile_terminal

BUILT_IN_CELL = Path(__file__).parent / "cell" / "cell.toml"
SIMULATED_DRIVE = "cia402_sim_servo"
SIMULATED_TERMINAL = "dio_terminal"

TELEMETRY_RECORD_BYTES = 5392  # A test holds this to the layout, whose module loads NumPy.
_MAX_RING_BYTES = 2 << 30
_DEFAULT_RETENTION_MS = 100_000
# Top-level keys with one of these words describe the installation, which flags set up.
_DEPLOYMENT_WORDS = {"host", "hostname", "nic", "socket", "sockets", "pair", "user", "users"}
# The ceilings of a lease and of a jog input's age.
_LINK_NS = {"lan": (500_000_000, 250_000_000), "internet": (3_000_000_000, 750_000_000)}


class Compilation(NamedTuple):
    machine: Machine
    warnings: list[str]
    resources: dict[str, bytes]  # by SHA-256


def compile_file(path: Path, profiles: Path | None = None) -> Compilation:
    document, at = read_document(path), Place(str(path))
    check_filled_in(document, at)
    return _compile(document, path.parent, profiles, at)


def compile_document(document: Document, folder: Path = Path()) -> Compilation:
    """`folder` stands for the one that a file would lie in."""
    at = Place("machine")
    return _compile(checked(document, at), folder, None, at)


def builtin_cell() -> Compilation:
    return compile_file(BUILT_IN_CELL)


def _compile(document: Document, folder: Path, profiles: Path | None, at: Place) -> Compilation:
    deployment = {
        key: value
        for key, value in document.items()
        if _DEPLOYMENT_WORDS.intersection(str(key).split("_")) and not is_note(key, value)
    }
    settings = {key: value for key, value in document.items() if key not in deployment}
    file = decode(settings, MachineFile, at)
    library = Library(folder, profiles)
    warnings = [f"{at / key}: sets nothing, and enters only the digests" for key in deployment]
    binding = bind(file, folder, at, warnings)
    if not binding.axes:
        raise (at / "axes").error("missing; a machine needs at least one axis")
    positions: dict[object, Place] = {}
    axes = _axes(binding.axes, file, library, positions, at, warnings)
    io = _io(file, axes, library, positions, at / "io")
    if file.jog_jerk and all(axis.unit == "m" for axis in axes):
        warnings.append(f"{at / 'jog_jerk'}: is for rotary axes; give a linear one a max_jerk")
    lease_ns, input_age_ns = _ceilings(file, at / "control")
    telemetry = file.runtime.telemetry
    machine = Machine(
        backend=file.backend,
        interface=file.interface,
        cycle_ns=file.cycle_ns,
        max_cycle_lateness_ns=file.lateness_ns,
        max_grant_lease_ns=lease_ns,
        max_jog_input_age_ns=input_age_ns,
        enable_timeout_ms=file.drive_supervision.enable_timeout_ms,
        release_slack_ms=file.drive_supervision.release_slack_ms,
        axes=axes,
        io=io,
        bus=_bus(file, positions, at / "bus"),
        robot=binding.robot,
        cpu=file.runtime.cpu,
        priority=file.runtime.priority,
        telemetry_retention_ms=_retention_ms(file, at / "runtime" / "telemetry" / "retention_ms"),
        dumps=Dumps(telemetry.dump_count, telemetry.dump_bytes, telemetry.directory),
        deployment=deployment,
        configuration_sha256="",
        machine_sha256="",
        deployment_sha256="",
    )
    return Compilation(digested(machine), warnings, binding.content)


def _axes(
    bound_axes: list[BoundAxis],
    file: MachineFile,
    library: Library,
    positions: dict[object, Place],
    at: Place,
    warnings: list[str],
) -> tuple[Axis, ...]:
    names: dict[object, Place] = {}
    profiles: dict[str, Profile] = {}
    axes, used = [], []
    for index, bound in enumerate(bound_axes):
        here, table = at / "axes" / index, bound.table
        table = replace(table, name=table.name or f"J{index + 1}")
        claim(names, table.name, here / "name")
        position = stated(table.slave_position, index, file, here / "slave_position")
        claim(positions, position, here / "slave_position")
        wanted = stated(table.profile, SIMULATED_DRIVE, file, here / "profile")
        if (key := repr(wanted)) not in profiles:
            profiles[key] = load_profile(library.find(wanted, here / "profile"))
        bound = bound._replace(table=table)
        axes.append(compile_axis(bound, position, profiles[key], file, here, warnings))
        used.append(profiles[key])
    check_equal_lag(axes, used, at / "axes", warnings)
    return tuple(axes)


def _io(
    file: MachineFile,
    axes: tuple[Axis, ...],
    library: Library,
    positions: dict[object, Place],
    at: Place,
) -> IoTerminal | None:
    if file.io is None:
        return None
    after_the_drives = max(axis.slave_position for axis in axes) + 1
    position = stated(file.io.slave_position, after_the_drives, file, at / "slave_position")
    claim(positions, position, at / "slave_position")
    wanted = stated(file.io.profile, SIMULATED_TERMINAL, file, at / "profile")
    found = library.find(wanted, at / "profile")
    return compile_terminal(file.io, position, found, file.simulated, at)


def _bus(file: MachineFile, positions: dict[object, Place], at: Place) -> Bus:
    bus = file.bus
    if bus.unknown_slaves == "hold":
        needed = ["unknown_slaves_note"]
        if file.robot:
            needed += ["hold_on_robot_acknowledged", "hold_on_robot_note"]
        for key in needed:
            if not getattr(bus, key):
                raise (at / key).error('missing; unknown_slaves = "hold" needs it')
    for index, slave in enumerate(bus.unused_slaves):
        claim(positions, slave.slave_position, at / "unused_slaves" / index / "slave_position")
    return Bus(
        unknown_slaves=bus.unknown_slaves,
        unused_slaves=tuple(sorted(bus.unused_slaves, key=lambda slave: slave.slave_position)),
        lost_frames_in_a_row=bus.lost_frames.in_a_row,
        lost_frames_span_ns=bus.lost_frames.span_ns,
        lost_frames_per_1000_cycles=bus.lost_frames.per_1000_cycles,
        bringup=file.bus_bringup,
    )


def _ceilings(file: MachineFile, at: Place) -> tuple[int, int]:
    control = file.control
    lease_ns, input_age_ns = _LINK_NS[control.link_profile]
    lease_ns = control.max_grant_lease_ns or lease_ns
    if lease_ns % 1_000_000:
        raise (at / "max_grant_lease_ns").refuse(lease_ns, "must be whole milliseconds")
    return lease_ns, control.max_jog_input_age_ns or input_age_ns


def _retention_ms(file: MachineFile, at: Place) -> int:
    # In whole tenths of a second, which leaves room for the ring's own header.
    most_ms = _MAX_RING_BYTES // TELEMETRY_RECORD_BYTES * file.cycle_ns // 10**8 * 100
    retention_ms = file.runtime.telemetry.retention_ms or min(_DEFAULT_RETENTION_MS, most_ms)
    if retention_ms > most_ms:
        raise at.refuse(retention_ms, f"the ring's 2 GiB hold {most_ms} ms at this cycle time")
    return retention_ms
