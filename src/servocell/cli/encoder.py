"""Clearing an absolute encoder's alarm, at the price of its turn count."""

import os
import sys
from pathlib import Path

from servocell.bus.bringup import recovery
from servocell.bus.bringup.inventory import alarm
from servocell.bus.bringup.objects import objects_of
from servocell.bus.ethercat.topology import admit
from servocell.cli.failure import Failure
from servocell.cli.host import units
from servocell.cli.options import Uint32
from servocell.cli.output import printable, say, warn
from servocell.cli.segment import load_machine, opened
from servocell.ipc import anchors


def recover_encoder(
    *,
    slave: Uint32,
    config: Path = Path("machine.toml"),
    interface: str | None = None,
    profiles: Path | None = None,
    yes: bool = False,
) -> None:
    """Clear an encoder's battery alarm by its profile's recipe. The core must be stopped.

    This erases the turn count and removes the axis's anchor, so the axis must be homed again.
    If the cell runs with ROSIE_RT_ANCHOR_DIR set, set it for this command too.

    Args:
        slave: The drive's position, as 'rtctl scan' shows it.
        config: The machine file, or a compiled folder.
        interface: The network interface. By default, the file's.
        profiles: A folder of drive profiles, searched first.
        yes: Do not ask.
    """
    machine = load_machine(config, profiles)
    positions = [axis.slave_position for axis in machine.axes]
    if slave not in positions:
        known = ", ".join(map(str, sorted(positions)))
        raise Failure(f"slave {slave} is no axis of {config}, whose drives are at {known}")
    index = positions.index(slave)
    axis = machine.axes[index]
    if not axis.profile.encoder_recovery:
        raise Failure(f"{axis.name}: its profile, {axis.profile.name}, has no encoder_recovery")
    with opened(interface, machine) as segment:
        objects = objects_of(segment, slave)
        for finding in admit(machine, segment.slaves).findings:
            if finding.position == slave and finding.problem:
                raise Failure(finding.problem)
        say(f"{axis.name}, {objects.label}: {alarm(objects, axis.profile) or 'no alarm'}")
        if not (yes or _confirmed(axis.name)):
            raise Failure("Nothing was changed. To go ahead without being asked, add --yes")
        recovery.require_disabled(objects)
        # First, so that no failure can leave an anchor for a count that is gone.
        _remove_anchors(index)
        recovery.recover_encoder(objects, axis.profile)
    say(f"The encoder of {axis.name} is clear. Bring the axis to its mark, and Home it again.")


def _confirmed(name: str) -> bool:
    warn(f"This erases the turn count of {printable(name)} and its anchor, and so its Home.")
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    warn("Type 'yes' to go ahead.")
    return sys.stdin.readline().strip().casefold() == "yes"


def _remove_anchors(index: int) -> None:
    folders = _anchor_folders()
    holding = [folder for folder in folders if anchors.anchor_path(folder, index).exists()]
    for folder in holding:
        anchors.remove(folder, index)
        say(f"Removed {anchors.anchor_path(folder, index)}")
    if not holding:
        say(f"It has no anchor in {' or '.join(map(str, folders))}")


def _anchor_folders() -> list[Path]:
    """Raw frames need root, who is seldom the user that runs the cell."""
    folders = [anchors.anchor_folder("live")]
    if not os.environ.get("ROSIE_RT_ANCHOR_DIR"):
        folders.append(Path(units.ANCHORS))
        if user := os.environ.get("SUDO_USER"):
            folders.append(Path(f"~{user}/.local/state/servocell/anchors").expanduser())
    return list(dict.fromkeys(filter(None, folders)))
