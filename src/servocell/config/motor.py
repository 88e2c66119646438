"""What a profile knows of its motors and their tuning, held against the axes that use it."""

from collections.abc import Sequence

from servocell.config.compiled import Axis
from servocell.config.errors import Place, shown
from servocell.config.profiles import Profile
from servocell.config.schema import AxisTable, MachineFile


def check_speed(
    axis: Axis,
    table: AxisTable,
    profile: Profile,
    file: MachineFile,
    at: Place,
    warnings: list[str],
) -> None:
    motor = profile.file.motor
    if motor is None or not (table.wire_revs_per_axis_rev or table.gear_ratio):
        return
    counts_per_rev = (
        table.wire_counts_per_rev or table.motor_encoder_counts_per_rev or motor.counts_per_rev
    )
    needed_rpm = axis.max_velocity * axis.counts_per_unit / counts_per_rev * 60
    rpm = round(max(needed_rpm, file.drive_speed_limit_motor_rpm or 0))
    speed = f"the motor of {shown(axis.name)} may reach {rpm} rpm"
    if rpm > motor.max_rpm:
        raise at.error(
            f"{speed}, and {axis.profile.name} allows {motor.max_rpm}; "
            "check its velocity, its gearing and drive_speed_limit_motor_rpm"
        )
    if rpm > motor.rated_rpm:
        warnings.append(f"{at}: {speed}, above its rated {motor.rated_rpm}")


def check_equal_lag(
    axes: Sequence[Axis], profiles: Sequence[Profile], at: Place, warnings: list[str]
) -> None:
    """Joints that trail their targets by different times leave the path."""
    values: dict[str, set[int | None]] = {}
    for axis, profile in zip(axes, profiles, strict=True):
        written = {write.key: write.value for write in axis.startup}
        for key, setting in profile.file.startup_schema.items():
            if setting.changes_lag:
                values.setdefault(key, set()).add(written.get(key))
    warnings.extend(
        f"{at}: startup.{key} is not the same on all axes, so they lag unequally, "
        "which bends a path that they follow together"
        for key, seen in values.items()
        if len(seen) > 1
    )
