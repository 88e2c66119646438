"""Reads that need no control."""

from contextlib import suppress
from pathlib import Path

from cyclopts import App

from servocell.cli.options import DEFAULT_CALL, Call, Uint64
from servocell.cli.output import Cell, flattened, plain, say, say_json, show, table
from servocell.cli.status import backend_badge
from servocell.contract import wire

_EVENT_ENVELOPE = "sequence", "time_ns", "type", "daemon_incarnation", "adapter_incarnation"

resources = App(name="resources", help="The files of the robot description, such as its URDF.")


def describe(*, link: Call = DEFAULT_CALL) -> None:
    """Show the backend, the pair, the digests, the I/O, and each axis with its limits."""
    with link.cell() as cell:
        described = cell.describe()
        if link.json:
            say_json(described)
            return
        pair, axes = cell.api.describe_ext(), cell.axes
    facts: list[tuple[str, Cell]] = [
        ("Backend", backend_badge(described.backend)),
        ("Robot", described.robot.model_id if described.robot else "none"),
        ("Pair", f"{pair.pair_id}, revision {pair.pair_revision}"),
        ("Cycle", f"{described.cycle_ns / 1e6:g} ms"),
        ("Lease", f"at most {described.max_grant_lease_ns / 1e6:g} ms"),
        ("Anchors", "kept" if pair.anchors_kept else "not kept"),
        ("Configuration", described.configuration_sha256),
        ("Machine", described.machine_sha256),
    ]
    if io := described.io:
        facts.append(("Inputs", ", ".join(f"{one.name} ({one.class_})" for one in io.inputs)))
        facts.append(("Outputs", ", ".join(f"{one.name} ({one.class_})" for one in io.outputs)))
    drives = {drive.axis: drive.config_name for drive in described.drives}
    limits = axes.min_position, axes.max_position, axes.max_velocity, axes.max_acceleration
    rows = [
        [
            axis.id,
            str(1 << axis.index),
            axis.position_unit,
            *(f"{limit[axis.index]:.5g}" for limit in limits),
            "required" if axis.require_home else "optional",
            drives.get(axis.id, ""),
        ]
        for axis in described.axes
    ]
    headings = "Axis", ">Mask", "Unit", ">Min", ">Max", ">Velocity", ">Accel.", "Home", "Drive"
    show(table(["", ""], facts), table(headings, rows))


def events(
    *, after: Uint64 = 0, follow: bool = False, renewals: bool = False, link: Call = DEFAULT_CALL
) -> None:
    """List the event log, one event a line, with its time on the cell's monotonic clock.

    Parameters
    ----------
    after
        Start after the event with this sequence.
    follow
        Go on with new events until interrupted.
    renewals
        Include lease renewals, which come ten times a second. --json always has them.
    """
    with link.cell() as cell, suppress(*[KeyboardInterrupt] * follow):
        for event in cell.follow_events(after) if follow else cell.events(after):
            if link.json:
                say_json(event)
            elif renewals or event.type != wire.EventType.GRANT_RENEWED:
                line = f"{event.sequence:6} {event.time_ns / 1e9:12.3f} s  {event.type:18}"
                say(f"{line}  {_details(event)}".rstrip())


def _details(event: wire.Event) -> str:
    parts = [part for name, part in plain(event).items() if name not in _EVENT_ENVELOPE]
    fields = [field for part in parts for field in flattened(part)]
    return " ".join(
        f"{name}={text}"
        for name, text in fields
        if text not in ("", "[]") and not (name.startswith("identity.") and text == "0")
    )


@resources.command(name="list")
def list_resources(*, link: Call = DEFAULT_CALL) -> None:
    """List the files of the robot description."""
    with link.cell() as cell:
        robot = cell.describe().robot
    listed = robot.resources if robot else []
    if link.json:
        say_json(listed)
    elif listed:
        for resource in listed:
            say(f"{resource.sha256}  {resource.bytes:9}  {resource.path}")
    else:
        say("This cell has no robot description.")


@resources.command
def fetch(name: str, /, *, out: Path, link: Call = DEFAULT_CALL) -> None:
    """Download one file, and check it against its digest.

    Parameters
    ----------
    name
        Its SHA-256, or its path in the description, such as robot.urdf.
    out
        The file to write.
    """
    with link.cell() as cell:
        content = cell.resource(name)
    out.write_bytes(content)
    link.report({"file": str(out), "bytes": len(content)})


def jog_status(*, link: Call = DEFAULT_CALL) -> None:
    """Show the core's view of the jog: its generation, last input and reasons."""
    with link.cell() as cell:
        link.report(cell.jog_status())


def jog_ingress(*, link: Call = DEFAULT_CALL) -> None:
    """Show how many jog inputs rt-control has refused, and why."""
    with link.cell() as cell:
        link.report(cell.jog_ingress())


def jog_clock(*, link: Call = DEFAULT_CALL) -> None:
    """Show the cell's monotonic clock and its incarnation."""
    with link.cell() as cell:
        link.report(cell.api.jog_clock())
