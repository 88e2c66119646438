"""The first machine file for a real bus, with a blank for all that only its builder knows."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from servocell.config.blanks import BLANK, HINTS
from servocell.config.compiled import UnusedSlave
from servocell.config.documents import Document
from servocell.config.errors import ConfigError, Place
from servocell.config.library import Library
from servocell.config.profiles import Profile, load_profile
from servocell.config.robot import can_name_an_axis
from servocell.config.starter import FoundRobot
from servocell.config.urdf import UrdfJoint
from servocell.config.writing import Hex, comment, setting

_PRIORITY = 90
_HEAD = f"""\
# A live cell. Replace each "{BLANK}", quotes included; no drive can tell those values.
#   rtctl validate --config FILE    lists what is still missing
#   rtctl inventory --config FILE   compares this file with the bus
schema_version = 1
backend = "live\""""


class FoundDrive(NamedTuple):
    slave_position: int
    name: str
    profile: str | Document
    counts_per_rev: int | None = None


def can_name_a_profile(name: str) -> bool:
    return bool(re.fullmatch(r"\w{1,64}", name, re.ASCII))


def matching_profile(library: Library, vendor: int, product: int, revision: int) -> Profile | None:
    """The user's own before a built-in one, but any for this revision before one for another."""
    matches = []
    for name in filter(can_name_a_profile, library.names()):
        try:
            profile = load_profile(library.find(name, Place(name)))
        except ConfigError:
            continue  # a terminal's, or one that is not finished
        ethercat = profile.file.ethercat
        same_model = (ethercat.vendor_id, ethercat.product_code) == (vendor, product)
        if same_model and not profile.file.simulation_only:
            matches.append(profile)
    return min(
        matches, key=lambda one: one.file.ethercat.revision_no not in (0, revision), default=None
    )


def live_starter_file(
    interface: str,
    cpu: int,
    drives: Sequence[FoundDrive],
    others: Sequence[tuple[UnusedSlave, str]],
    robot: FoundRobot | None,
) -> str:
    """`others` are the slaves that are no axis, each with its name."""
    lines = [_HEAD, setting("interface", interface), "cycle_ns = 1_000_000", "", "[runtime]"]
    lines.append(setting("cpu", cpu, "the cycle's own; see 'rtctl hostcheck'"))
    lines.append(setting("priority", _PRIORITY))
    if robot:
        lines += ["", "[robot]", setting("urdf", robot.urdf, "gives travel and velocity")]
        if robot.absent:
            lines.append(setting("absent_joints", robot.absent, "have no drive"))
    if others:
        lines += ["", "[bus]", "# These stay in PREOP. For a cell I/O terminal, use [io] instead."]
        lines.append(setting("unused_slaves", [_unused(*other) for other in others]))
    joints = robot.driven if robot else ()
    for place, drive in enumerate(drives):
        name = f"axis_{place + 1}" if robot else f"J{place + 1}"  # A URDF may have its own J1.
        lines += _axis(drive, name, joints[place] if place < len(joints) else None)
    return "\n".join(lines) + "\n"


def _unused(slave: UnusedSlave, name: str) -> Document:
    return {
        "slave_position": slave.slave_position,
        "vendor_id": Hex(slave.vendor_id, 8),
        "product_code": Hex(slave.product_code, 8),
        "note": f"named {name}" if name else "has no name",
    }


def _axis(drive: FoundDrive, name: str, joint: UrdfJoint | None) -> Iterator[str]:
    yield from (
        "",
        *comment(f"Slave {drive.slave_position}: {drive.name or 'no name'}"),
        "[[axes]]",
    )
    if joint:
        yield setting("robot_joint", joint.name, "paired in cable order; check that")
    else:
        yield setting("type", "rotary", 'or "linear", with lead_m_per_rev')
    if not (joint and can_name_an_axis(joint.name)):
        yield setting("name", name)
    yield setting("slave_position", drive.slave_position)
    yield setting("profile", drive.profile)
    if drive.counts_per_rev:
        yield setting("wire_counts_per_rev", drive.counts_per_rev)
    known = {
        "wire_counts_per_rev": drive.counts_per_rev,
        "lead_m_per_rev": not (joint and joint.type == "prismatic"),
        "limits.min": joint and joint.travel,
        "limits.max": joint and joint.travel,
        "limits.max_velocity": joint and joint.velocity,
    }
    yield from (setting(key, BLANK, hint) for key, hint in HINTS.items() if not known.get(key))
