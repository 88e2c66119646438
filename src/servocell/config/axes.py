"""One axis, from its table and its drive's profile."""

from msgspec.structs import replace

from servocell.config.compiled import AbsoluteEncoder, Axis, StartupWrite, WriteSdo
from servocell.config.digests import canonical, sha256
from servocell.config.errors import Place
from servocell.config.guards import Guards
from servocell.config.homing import with_homing_method
from servocell.config.motion import resolve_motion
from servocell.config.motor import check_speed
from servocell.config.profiles import Profile
from servocell.config.robot import BoundAxis
from servocell.config.schema import AxisTable, MachineFile

# Start-up objects that change what a count means: polarity, encoder resolution, gear ratio, feed
# constant and position factor in CiA402, and any setting whose key names the tracking mode.
_FRAME_OBJECTS = (0x607E, 0x608F, 0x6091, 0x6092, 0x6093)
_FRAME_KEY = "tracking_mode"


def compile_axis(
    bound: BoundAxis,
    slave_position: int,
    profile: Profile,
    file: MachineFile,
    at: Place,
    warnings: list[str],
) -> Axis:
    profile = with_homing_method(profile, bound.table, at)
    table, drive = bound.table, profile.compiled
    if profile.file.simulation_only and not file.simulated:
        raise (at / "profile").refuse(drive.name, 'is only for backend = "simulation"')
    quantum_ns = drive.ethercat.dc_quantum_ns
    if quantum_ns and file.cycle_ns % quantum_ns:
        problem = f"must be a multiple of {quantum_ns}, the dc_quantum_ns of {drive.name}"
        raise (Place(at.file) / "cycle_ns").refuse(file.cycle_ns, problem)
    if allowance := file.tracking_lag_allowance:
        drive = replace(drive, lag_allowance_ms=allowance.lag_allowance_ms)
    keeps_turns = bound.keeps_turns and table.encoder_battery != "absent"
    if not keeps_turns:
        codes = profile.file.tolerated_without_battery
        drive = replace(drive, tolerated_alarms=tuple(a for a in drive.alarms if a.code in codes))

    from_urdf = bound.urdf_joint is not None
    motion = resolve_motion(table, file, profile.file.max_acceleration, from_urdf, at, warnings)
    guards = Guards(table, profile, motion, file, at)
    axis = Axis(
        name=table.name or "",
        urdf_joint=bound.urdf_joint,
        slave_position=slave_position,
        **motion._asdict(),
        require_home=_require_home(table, profile, file, at / "require_home"),
        profile=drive,
        startup=profile.startup_writes(table.startup, at / "startup"),
        brake=guards.brake(warnings),
        brake_override_reason=table.brake_override.reason if table.brake_override else None,
        collision_watchdog=guards.collision_watchdog(warnings),
        encoder=guards.encoder() if keeps_turns else None,
        external_enable=guards.external_enable(),
        coordinate_identity="",
        coordinate_identity_sha256="",
    )
    if not keeps_turns and (evidence := profile.file.coordinate_evidence):
        axis.start_alignment_floor_counts = evidence.start_alignment_floor_counts
    check_speed(axis, table, profile, file, at, warnings)
    if axis.encoder:
        axis.coordinate_identity = _coordinate_identity(axis, axis.encoder, table)
        axis.coordinate_identity_sha256 = sha256(axis.coordinate_identity)
    return axis


def _require_home(table: AxisTable, profile: Profile, file: MachineFile, at: Place) -> bool:
    if profile.file.native_home:
        return table.require_home is not False
    lack = f"the profile {profile.compiled.name} has no native_home"
    if table.homing_method == "none":
        lack = 'homing_method is "none"'
    if table.require_home:
        raise at.refuse(True, lack)
    if table.require_home is None and table.homing_method is None and not file.simulated:
        raise at.error(
            f"missing; {lack}, so give the axis a homing_method, "
            "or state false to take the drive's own zero on trust"
        )
    return False


def _coordinate_identity(axis: Axis, encoder: AbsoluteEncoder, table: AxisTable) -> str:
    """All that ties an encoder's count to a position. An anchor dies when any of it changes."""
    ethercat, home = axis.profile.ethercat, axis.profile.native_home
    ratio = table.gear_ratio
    return canonical(
        {
            "drive": [ethercat.vendor_id, ethercat.product_code, ethercat.revision_no],
            "unit": axis.unit,
            "sign": axis.sign,
            "counts_per_unit": axis.counts_per_unit,
            "encoder_counts_per_rev": table.motor_encoder_counts_per_rev
            or table.wire_counts_per_rev,
            "gear_ratio": ratio.numerator / ratio.denominator if ratio else 1.0,
            "encoder": {"source": encoder.sdo or "pdo", "bits": encoder.bits},
            "startup": {
                f"{write.index:04X}:{write.subindex:02X}": write.value
                for write in filter(_sets_the_frame, axis.startup)
            },
            "home_position": axis.home_position,
            "home": home
            and {
                "truth_sign": axis.profile.home_truth_sign,
                "truth_source": home.truth_source,
                "writes": [step for step in home.transaction if isinstance(step, WriteSdo)],
            },
        }
    )


def _sets_the_frame(write: StartupWrite) -> bool:
    return write.index in _FRAME_OBJECTS or _FRAME_KEY in write.key
