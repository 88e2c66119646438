"""A live machine file, from what is on the bus."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from servocell.bus.bringup.discovery import is_drive, read_device
from servocell.bus.bringup.objects import Objects, objects_of, require_slaves
from servocell.bus.ethercat.slave import Identity
from servocell.bus.ethercat.topology import label
from servocell.cli.failure import Failure
from servocell.cli.files import write_new
from servocell.cli.output import say, warn
from servocell.cli.profile import write_profile
from servocell.cli.segment import opened
from servocell.config.blanks import BLANK
from servocell.config.compiled import UnusedSlave
from servocell.config.documents import Document
from servocell.config.draft import Draft, draft_profile
from servocell.config.errors import ConfigError, Place
from servocell.config.library import Library
from servocell.config.live_starter import (
    FoundDrive,
    live_starter_file,
    matching_profile,
)
from servocell.config.starter import FoundRobot, found_robot
from servocell.config.writing import Hex
from servocell.contract.codes import MAX_AXES

_ISOLATED_CPUS = Path("/sys/devices/system/cpu/isolated")
_NAME_LENGTH = 40


def init_from_bus(
    interface: str, urdf: Path | None, joints: Sequence[str], out: Path, force: bool
) -> None:
    robot = found_robot(urdf, out.parent, joints) if urdf else None
    profiles = _Profiles(out.parent)
    drives, others = [], []
    with opened(interface) as segment:
        for slave in require_slaves(segment):
            if slave.identity is None:
                called = label(slave.position, slave.name)
                raise Failure(f"{called} has no readable identity; switch it off and on")
            objects = objects_of(segment, slave.position) if slave.has_coe else None
            if objects and (drive := profiles.drive(objects, slave.identity)):
                drives.append(drive)
            else:
                others.append((UnusedSlave(slave.position, *slave.identity[:2]), slave.name))
    _check_count(drives, robot, interface)
    for drive in drives[MAX_AXES:]:
        warn(f"warning: slave {drive.slave_position} is left unused: {MAX_AXES} axes is the most")
        identity = profiles.identities[drive.slave_position]
        others.append((UnusedSlave(drive.slave_position, *identity[:2]), drive.name))
    drives = drives[:MAX_AXES]
    for path, draft in profiles.drafts.items():
        write_profile(draft, "Read from the drive itself.", path)
        say(f"Wrote {path}")
    write_new(out, live_starter_file(interface, _cycle_cpu(), drives, others, robot), force)
    say(f"Wrote {out}. Axes: {len(drives)}; other slaves: {len(others)}.")
    say(f'Replace each "{BLANK}" in it, then run: rtctl validate --config {shlex.quote(str(out))}')


class _Profiles:
    """One for each model of drive: one that exists already, or else a draft to be written."""

    def __init__(self, folder: Path) -> None:
        self.drafts: dict[Path, Draft] = {}
        self.identities: dict[int, Identity] = {}
        self._folder = folder
        self._library = Library(folder, None)
        self._models: dict[Identity, tuple[str | Document, int | None]] = {}

    def drive(self, objects: Objects, identity: Identity) -> FoundDrive | None:
        if identity not in self._models:
            model = self._known(objects, identity) or self._drafted(objects, identity)
            if model is None:
                return None
            self._models[identity] = model
        self.identities[objects.slave.position] = identity
        return FoundDrive(objects.slave.position, objects.slave.name, *self._models[identity])

    def _known(
        self, objects: Objects, identity: Identity
    ) -> tuple[str | Document, int | None] | None:
        revision = identity.revision or 0
        profile = matching_profile(self._library, *identity[:2], revision)
        if profile is None:
            return None
        name, motor = profile.compiled.name, profile.file.motor
        counts_per_rev = motor.counts_per_rev if motor else None
        if profile.file.ethercat.revision_no in (0, revision):
            return name, counts_per_rev
        warn(f"warning: {objects.label} is another revision than {name} was written for")
        return {"extends": name, "ethercat": {"revision_no": Hex(revision, 8)}}, counts_per_rev

    def _drafted(self, objects: Objects, identity: Identity) -> tuple[str, None] | None:
        if not is_drive(objects):
            return None
        try:
            draft = draft_profile(read_device(objects, identity), Place(objects.label))
        except ConfigError as error:
            warn(f"warning: {error}. It is left unused; its ESI may help: rtctl profile from-esi")
            return None
        words = re.findall(r"[a-z0-9]+", objects.slave.name.lower())
        stem = "_".join(words)[:_NAME_LENGTH] or f"drive_{identity.product_code:x}"
        taken = {*self._library.names(), *(path.stem for path in self.drafts)}
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        name = next(name for name in names if name not in taken)
        self.drafts[self._folder / "drives" / f"{name}.toml"] = draft
        return name, None


def _check_count(drives: list[FoundDrive], robot: FoundRobot | None, interface: str) -> None:
    if not drives:
        raise Failure(f"no slave on {interface} is a CiA402 drive that can run; see 'rtctl scan'")
    if robot and len(robot.driven) > len(drives):
        raise Failure(
            f"the robot has {len(robot.driven)} joints to drive, and the bus {len(drives)} drives; "
            "name the joints that have one with --joints, in cable order"
        )


def _cycle_cpu() -> int:
    """The last that the kernel keeps free, or else the last of all."""
    isolated = re.findall(r"\d+", _ISOLATED_CPUS.read_text()) if _ISOLATED_CPUS.exists() else []
    return int(isolated[-1]) if isolated else max(os.sched_getaffinity(0))
