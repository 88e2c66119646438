"""The values that `rtctl init` leaves for a machine's builder to fill in."""

from collections.abc import Iterator

from servocell.config.documents import Document
from servocell.config.errors import Place, shown

BLANK = "FILL IN"
HINTS = {
    "wire_counts_per_rev": "counts of the drive's position in one motor turn",
    "wire_revs_per_axis_rev": "motor turns in one turn of the joint or of its screw",
    "lead_m_per_rev": "metres of travel in one turn of the screw",
    "sign": "1 if rising counts move the axis forward, else -1",
    "limits.min": "the lower end of travel, in rad or m",
    "limits.max": "the upper end of travel",
    "limits.max_velocity": "rad/s or m/s",
    "max_acceleration": "rad/s^2 or m/s^2",
    "max_jerk": "rad/s^3 or m/s^3; 20 times max_acceleration is a fair start",
    "brake.present": "true if the drive works a holding brake, else false",
    "brake.gravity_axis": "true if the axis would fall without power, else false",
    "homing_method": '35 or 37: Home is where it stands; 1 to 34: it seeks; "none"',
    "home_position": "the position, in rad or m, at which the axis is homed",
}


def check_filled_in(document: Document, at: Place) -> None:
    axes = document.get("axes")
    owners: dict[str, list[str]] = {}
    for index, axis in enumerate(axes if isinstance(axes, list) else ()):
        for key in _blanks(axis, ""):
            called = axis.get("name") or axis.get("robot_joint")
            owners.setdefault(key, []).append(shown(called) if called else f"axes[{index}]")
    if not owners:
        return
    count = sum(map(len, owners.values()))
    lines = [f'{count} {"value is" if count == 1 else "values are"} still "{BLANK}":']
    for key, names in owners.items():
        hint = f" ({HINTS[key]})" if key in HINTS else ""
        lines.append(f"  {key if key in HINTS else shown(key)}{hint}: {', '.join(names)}")
    raise at.error("\n".join(lines))


def _blanks(table: object, prefix: str) -> Iterator[str]:
    for key, value in table.items() if isinstance(table, dict) else ():
        if value == BLANK:
            yield f"{prefix}{key}"
        yield from _blanks(value, f"{prefix}{key}.")
