"""Looking at a bus: what is on it, and how that compares with a machine file."""

from pathlib import Path
from typing import Any

from servocell.bus.bringup.discovery import is_drive
from servocell.bus.bringup.inventory import Difference, alarm, differences
from servocell.bus.bringup.objects import objects_of, require_slaves
from servocell.bus.ethercat.segment import Segment
from servocell.bus.ethercat.slave import BusError, Identity, Slave
from servocell.bus.ethercat.topology import Finding, admit
from servocell.bus.mailbox import SdoAbort
from servocell.cli.failure import Exit
from servocell.cli.output import say, say_json, show, table, warn
from servocell.cli.segment import load_machine, opened
from servocell.config.compiled import Axis
from servocell.config.library import Library
from servocell.config.live_starter import matching_profile
from servocell.contract.codes import AlState

_SERIAL = 0x1018, 4


def scan(*, interface: str, json: bool = False) -> None:
    """List the slaves on a bus. The core must be stopped.

    Args:
        interface: The network interface that the drives are wired to.
        json: Print one line of JSON.
    """
    with opened(interface) as segment:
        slaves = require_slaves(segment)
        library = Library(Path(), None)
        profiles = {one: _profile(library, one) for one in {slave.identity for slave in slaves}}
        rows = [
            _identified(slave) | _asked(segment, slave) | {"profile": profiles[slave.identity]}
            for slave in slaves
        ]
    if json:
        say_json({"interface": interface, "slaves": rows})
        return
    headings = ">Slave", "Name", "Vendor", "Product", "Revision", "State", "DC", "Kind", "Profile"
    show(table(headings, map(_scanned_row, rows)))
    for slave in slaves:
        if slave.status.state != AlState.PREOP or slave.status.error:
            warn(f"slave {slave.position} is in {slave.status}; {slave.status.advice}")


def inventory(
    *, config: Path, interface: str | None = None, profiles: Path | None = None, json: bool = False
) -> int:
    """Compare a bus with a machine file, writing nothing. The core must be stopped.

    The exit status is 2 if the core would refuse this bus.

    Args:
        config: The machine file, or a compiled folder.
        interface: The network interface. By default, the file's.
        profiles: A folder of drive profiles, searched first.
        json: Print one line of JSON.
    """
    machine = load_machine(config, profiles)
    axes = {axis.slave_position: axis for axis in machine.axes}
    with opened(interface, machine) as segment:
        admission = admit(machine, segment.slaves)
        rows = [_compared(segment, one, axes.get(one.position)) for one in admission.findings]
    problems = [row["problem"] for row in rows if row["problem"]] if rows else [admission.problem]
    unmendable = any(not one["set_at_start"] for row in rows for one in row["differences"])
    matches = not (problems or unmendable)
    if json:
        say_json({"matches": matches, "reason": admission.reason, "slaves": rows})
    else:
        _show_inventory(rows)
        say(f"The bus {'matches' if matches else 'does not match'} {config}.")
    for problem in problems:
        warn(problem)
    return 0 if matches else Exit.REFUSED


def _identified(slave: Slave) -> dict[str, Any]:
    identity = slave.identity._asdict() if slave.identity else dict.fromkeys(Identity._fields)
    return {
        "position": slave.position,
        "name": slave.name,
        **identity,
        "state": slave.status.state_name,
        "al_status_code": slave.status.code,
        "has_coe": slave.has_coe,
        "has_dc": slave.has_dc,
    }


def _asked(segment: Segment, slave: Slave) -> dict[str, Any]:
    """None stands for what it cannot or will not say."""
    try:
        objects = objects_of(segment, slave.position)
        return {"is_drive": is_drive(objects), "serial": objects.optional(*_SERIAL)}
    except (BusError, SdoAbort):
        return {"is_drive": None if slave.has_coe else False, "serial": None}


def _profile(library: Library, identity: Identity | None) -> str | None:
    if identity is None:
        return None
    found = matching_profile(library, *identity[:2], identity.revision or 0)
    return found.compiled.name if found else None


def _scanned_row(row: dict[str, Any]) -> list[str]:
    return [
        str(row["position"]),
        row["name"],
        *("unreadable" if row[key] is None else f"0x{row[key]:08X}" for key in Identity._fields),
        row["state"],
        "yes" if row["has_dc"] else "no",
        {True: "drive", False: "other", None: "unknown"}[row["is_drive"]],
        row["profile"] or "",
    ]


def _compared(segment: Segment, finding: Finding, axis: Axis | None) -> dict[str, Any]:
    problem, complaint = finding.problem, ""
    found: list[Difference] = []
    if axis and not problem:
        try:
            objects = objects_of(segment, finding.position)
            found.extend(differences(objects, axis))
            complaint = alarm(objects, axis.profile)
        except (BusError, SdoAbort) as error:
            problem = str(error)
    return {
        "position": finding.position,
        "declared": finding.declared.name,
        "found": _identified(finding.slave) if finding.slave else None,
        "disposition": finding.disposition,
        "problem": problem,
        "alarm": complaint,
        "differences": [one._asdict() for one in found],
    }


def _show_inventory(rows: list[dict[str, Any]]) -> None:
    slaves = [
        [
            str(row["position"]),
            row["declared"],
            row["found"]["name"] if row["found"] else "nothing",
            (row["disposition"], "red" if row["problem"] else ""),
            row["alarm"],
        ]
        for row in rows
    ]
    changes = [
        [
            str(row["position"]),
            one["subject"],
            one["found"],
            one["expected"],
            "is set at start" if one["set_at_start"] else ("does not match", "red"),
        ]
        for row in rows
        for one in row["differences"]
    ]
    parts = [table((">Slave", "Declared", "Found", "Disposition", "Alarm"), slaves)]
    if changes:
        parts.append(table((">Slave", "Setting", "Drive", "File", "Outcome"), changes))
    show(*parts)
