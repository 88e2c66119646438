"""An axis's scale, limits and tracking bounds, with the defaults of each backend."""

import math
from typing import Literal, NamedTuple, TypeVar

from servocell.config.compiled import INT32_MAX
from servocell.config.errors import Place, shown
from servocell.config.schema import AxisTable, MachineFile

T = TypeVar("T")

DEFAULT_MOTOR_RPM = 3000
# A simulated drive may run this much faster than its axis, to catch up after the host stalls.
_CATCH_UP = 32
_SIMULATED_COUNTS_PER_REV = 131_072
_SIMULATED_LEAD_M = 0.01
_SIMULATED_GEARING = (100, 50, 20, 10, 5, 2, 1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_NOISE_COUNTS = 4  # no default bound is tighter than this


class Sizes(NamedTuple):
    """Defaults that depend on whether an axis turns or slides."""

    unit: Literal["rad", "m"]
    target_lead: float
    following_error: float
    completion_tolerance: float
    brake_hold: float
    stream_tolerance: float
    simulated_reach: float
    simulated_velocity: float
    simulated_acceleration: float  # at most


ROTARY = Sizes("rad", 0.01, 0.02, 1e-4, 0.002, 0.02, math.pi, 2.0, 10.0)
LINEAR = Sizes("m", 0.001, 0.002, 1e-5, 0.0005, 0.002, 0.5, 0.5, 2.0)


class Motion(NamedTuple):
    """The fields of a compiled axis that are settled here."""

    unit: Literal["rad", "m"]
    counts_per_unit: float
    sign: int
    min_position: float
    max_position: float
    home_position: float
    max_velocity: float
    max_acceleration: float | None
    jog_acceleration: float
    max_jerk: float | None
    jog_jerk: float | None
    stream_tolerance: float
    max_target_lead: float
    following_error: float
    following_error_timeout_ms: int
    completion_tolerance: float
    completion_timeout_ms: int
    speed_cap_counts_per_s: int


def stated(value: T | None, simulated_default: T, file: MachineFile, at: Place) -> T:
    """A value that would be unsafe to assume of a real machine."""
    if value is not None:
        return value
    if file.simulated:
        return simulated_default
    raise at.error(
        'missing; a live machine must state it (only backend = "simulation" assumes one)'
    )


def simulated_acceleration(velocity: float, sizes: Sizes) -> float:
    """Full speed in about a third of a second."""
    return min(float(f"{3 * velocity:.2g}"), sizes.simulated_acceleration)


def resolve_motion(
    table: AxisTable,
    file: MachineFile,
    profile_acceleration: float | None,
    from_urdf: bool,
    at: Place,
    warnings: list[str],
) -> Motion:
    sizes = LINEAR if table.type == "linear" else ROTARY
    limits, limits_at = table.limits, at / "limits"
    lower = stated(limits.min, -sizes.simulated_reach, file, limits_at / "min")
    upper = stated(limits.max, sizes.simulated_reach, file, limits_at / "max")
    if lower >= upper:
        raise (limits_at / "min").refuse(lower, f"must be below limits.max, {upper}")
    home = _home_position(table, lower, upper, file, at / "home_position", warnings)
    velocity = stated(
        limits.max_velocity, sizes.simulated_velocity, file, limits_at / "max_velocity"
    )

    inherited = None if from_urdf else profile_acceleration
    acceleration = stated(
        limits.jog_acceleration or table.max_acceleration,
        inherited or simulated_acceleration(velocity, sizes),
        file,
        at / "max_acceleration",
    )
    # A flat axis that states only its jog acceleration declares no bound for trajectories.
    declared = (
        table.max_acceleration or inherited or (None if limits.jog_acceleration else acceleration)
    )
    jog_jerk = file.jog_jerk.jerk_rad_s3 if file.jog_jerk and sizes is ROTARY else None

    lead, following, completion = _tracking_defaults(velocity, sizes, file)
    # Drives count from Home, and a target may run a little past a limit's feedback.
    reach = max(abs(end - origin) for end in (lower, upper) for origin in (0, home))
    counts_per_rev, revs, geared = _gearing(
        table, file, max(2 * (reach + lead), _CATCH_UP * velocity), at
    )
    counts_per_unit = counts_per_rev * revs / _unit_per_rev(table, file, at)
    noise = _NOISE_COUNTS / counts_per_unit
    lead = limits.max_target_lead or max(lead, 4 * noise)
    following = limits.following_error or max(following, 4 * noise)
    completion = limits.completion_tolerance or max(completion, noise)
    counts = (reach + max(lead, following, completion)) * counts_per_unit + 1
    if counts > INT32_MAX:
        raise limits_at.error(
            f"the travel of {shown(table.name)}, {lower:g} to {upper:g} {sizes.unit}, reaches "
            f"{counts:.0f} counts with its tracking margin, but a drive's position is an int32, "
            f"at most {INT32_MAX}; shorten the travel or use fewer counts per {sizes.unit}"
        )

    if from_urdf or not (geared or file.drive_speed_limit_motor_rpm):
        cap = math.ceil(velocity * counts_per_unit)
        if file.simulated:
            cap = max(cap, min(_CATCH_UP * cap, INT32_MAX))
    else:
        rpm = file.drive_speed_limit_motor_rpm or DEFAULT_MOTOR_RPM
        cap = math.floor(rpm / 60 * counts_per_rev + 0.5)
        if cap / counts_per_unit < velocity:
            velocity = cap / counts_per_unit
            warnings.append(
                f"{limits_at / 'max_velocity'}: drive_speed_limit_motor_rpm, {rpm:g}, "
                f"lowers it to {velocity:.6g} {sizes.unit}/s"
            )
    if not 1 <= cap <= INT32_MAX:
        raise at.error(
            f"the top speed of {shown(table.name)} is {cap} counts/s, but a drive takes 1 to "
            f"{INT32_MAX}; check its velocity, its gearing and drive_speed_limit_motor_rpm"
        )
    return Motion(
        unit=sizes.unit,
        counts_per_unit=counts_per_unit,
        sign=stated(table.sign, 1, file, at / "sign"),
        min_position=lower,
        max_position=upper,
        home_position=home,
        max_velocity=velocity,
        max_acceleration=declared,
        jog_acceleration=acceleration,
        max_jerk=table.max_jerk or jog_jerk,
        jog_jerk=min(filter(None, (table.max_jerk, jog_jerk)), default=None),
        stream_tolerance=limits.stream_tolerance or max(sizes.stream_tolerance, noise),
        max_target_lead=lead,
        following_error=following,
        following_error_timeout_ms=limits.following_error_timeout_ms or 100,
        completion_tolerance=completion,
        completion_timeout_ms=limits.completion_timeout_ms or (2000 if file.simulated else 1000),
        speed_cap_counts_per_s=cap,
    )


def _home_position(
    table: AxisTable, lower: float, upper: float, file: MachineFile, at: Place, warnings: list[str]
) -> float:
    home = table.home_position
    if home is None and lower <= 0 <= upper:
        return 0.0
    if home is None and not file.simulated:
        raise at.error(
            f"missing; 0 lies outside the travel, {lower:g} to {upper:g}, "
            "so state the position at which this axis is homed"
        )
    if home is None:
        return (lower + upper) / 2
    if not lower <= home <= upper:
        warnings.append(
            f"{at}: {home:g} lies outside the travel, so after Home the axis can only move inward"
        )
    return home


def _tracking_defaults(
    velocity: float, sizes: Sizes, file: MachineFile
) -> tuple[float, float, float]:
    """Target lead, following error and completion tolerance."""
    if not file.simulated:
        return sizes.target_lead, sizes.following_error, sizes.completion_tolerance
    # While the host stalls, the target runs on and the feedback stands still.
    stall_s = file.lateness_ns / 1e9 + 0.05
    lag_s = 3 * file.cycle_ns / 1e9 + 0.01
    return (
        max(velocity * stall_s, 2 * sizes.target_lead),
        2 * max(velocity * lag_s, sizes.following_error),
        2 * sizes.completion_tolerance,
    )


def _unit_per_rev(table: AxisTable, file: MachineFile, at: Place) -> float:
    if table.type == "linear":
        return stated(table.lead_m_per_rev, _SIMULATED_LEAD_M, file, at / "lead_m_per_rev")
    if table.lead_m_per_rev:
        raise (at / "lead_m_per_rev").refuse(table.lead_m_per_rev, 'needs type = "linear"')
    return math.tau


def _gearing(
    table: AxisTable, file: MachineFile, largest: float, at: Place
) -> tuple[int, float, bool]:
    """Counts per motor turn, motor turns per axis turn, and whether the file states the latter.

    A simulation gets the finest gearing at which `largest` units fill half an int32.
    """
    counts_per_rev = stated(
        table.wire_counts_per_rev or table.motor_encoder_counts_per_rev,
        _SIMULATED_COUNTS_PER_REV,
        file,
        at / "wire_counts_per_rev",
    )
    ratio = table.gear_ratio
    revs = table.wire_revs_per_axis_rev or (ratio.numerator / ratio.denominator if ratio else None)
    most = INT32_MAX / 2 / largest * _unit_per_rev(table, file, at) / counts_per_rev
    if table.type == "linear":
        most = min(most, 1)
    fitting = next((one for one in _SIMULATED_GEARING if one <= most), _SIMULATED_GEARING[-1])
    return counts_per_rev, stated(revs, fitting, file, at / "wire_revs_per_axis_rev"), bool(revs)
