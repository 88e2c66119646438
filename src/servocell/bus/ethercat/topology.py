"""Admission: whether the slaves on the bus are the ones that the machine file describes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from servocell.bus.ethercat.slave import Identity, Slave
from servocell.config.compiled import Machine
from servocell.contract.codes import AlState

MAX_SLAVES = 199  # SOEM's table, as pysoem builds it

Role = Literal["axis", "io_terminal", "unused", "undeclared"]
Disposition = Literal[
    "axis",
    "io_terminal",
    "held",
    "declared_unused",
    "identity_changed",
    "disappeared",
    "identity_unreadable",
    "refused_unknown",
    "refused_identity",
    "refused_missing",
    "refused_state",
]
Reason = Literal[
    "none",
    "identity_unreadable",
    "unknown_slave",
    "declared_identity_mismatch",
    "declared_slave_missing",
    "unsafe_held_state",
    "io_terminal_not_operational",
    "capacity_exceeded",
]
_Verdict = tuple[Disposition, Reason, str]

_ADMITTED: dict[Role, Disposition] = {
    "axis": "axis",
    "io_terminal": "io_terminal",
    "unused": "declared_unused",
    "undeclared": "held",
}


class Declaration(NamedTuple):
    role: Role = "undeclared"
    name: str = ""
    identity: Identity | None = None  # without a revision, any will do


class Finding(NamedTuple):
    """One position on the bus. `problem` is empty unless `reason` refuses it."""

    position: int
    declared: Declaration
    slave: Slave | None
    retained: Identity | None  # what was there at admission
    disposition: Disposition
    reason: Reason
    problem: str


class Admission(NamedTuple):
    findings: list[Finding]
    reason: Reason = "none"  # with the next two, of the refusal that is nearest to the host
    position: int | None = None
    problem: str = ""


def declarations(machine: Machine) -> dict[int, Declaration]:
    declared = {
        unused.slave_position: Declaration(
            "unused", "unused", Identity(unused.vendor_id, unused.product_code, unused.revision)
        )
        for unused in machine.bus.unused_slaves
    }
    for axis in machine.axes:
        bus = axis.profile.ethercat
        identity = Identity(bus.vendor_id, bus.product_code, bus.revision_no or None)
        declared[axis.slave_position] = Declaration("axis", axis.name, identity)
    if io := machine.io:
        revision = io.ethercat.revision_no if io.ethercat else 0
        identity = Identity(io.vendor_id, io.product_code, revision or None)
        declared[io.slave_position] = Declaration("io_terminal", "the I/O terminal", identity)
    return declared


def label(position: int, name: str) -> str:
    return f"slave {position} ({name})" if name else f"slave {position}"


def admit(
    machine: Machine,
    slaves: Sequence[Slave],
    admitted: Sequence[Slave] | None = None,
    active: bool = False,
) -> Admission:
    """`admitted` is what was first accepted, if anything was. `active` says the bus was in OP."""
    if len(slaves) > MAX_SLAVES:
        problem = f"the bus has {len(slaves)} slaves; take some off, as {MAX_SLAVES} is the most"
        return Admission([], "capacity_exceeded", MAX_SLAVES, problem)
    declared = declarations(machine)
    retained = {slave.position: slave.identity for slave in admitted or ()}
    hold = machine.bus.unknown_slaves == "hold"
    findings = []
    for position in sorted({*declared, *retained, *range(len(slaves))}):
        declaration = declared.get(position, Declaration())
        slave = slaves[position] if position < len(slaves) else None
        spare = declaration.role in ("unused", "undeclared")
        lenient = hold and spare and admitted is not None
        if slave:
            verdict = _judge_state(declaration, slave, active) or _judge_identity(
                declaration, slave, retained.get(position), hold, lenient
            )
        elif lenient:
            verdict = "disappeared", "none", ""
        else:
            verdict = "refused_missing", "declared_slave_missing", _missing(declared, len(slaves))
        disposition, reason, problem = verdict
        if problem:
            name = declaration.name or (slave.name if slave else "")
            problem = f"{label(position, name)} {problem}"
        kept = retained.get(position)
        findings.append(Finding(position, declaration, slave, kept, disposition, reason, problem))
    for finding in findings:
        if finding.problem:
            return Admission(findings, finding.reason, finding.position, finding.problem)
    return Admission(findings)


def _judge_state(declared: Declaration, slave: Slave, active: bool) -> _Verdict | None:
    status = slave.status
    if declared.role == "io_terminal" and active and status.state != AlState.OP:
        return "refused_state", "io_terminal_not_operational", status.fall
    spare = declared.role in ("unused", "undeclared")
    if spare and status.state not in (AlState.INIT, AlState.PREOP):
        problem = f"is not ours to run, yet is in {status}; switch it off and on, or unplug it"
        return "refused_state", "unsafe_held_state", problem
    return None


def _judge_identity(
    declared: Declaration, slave: Slave, retained: Identity | None, hold: bool, lenient: bool
) -> _Verdict:
    found, wanted = slave.identity, declared.identity or retained
    if not found:
        if lenient:
            return "identity_unreadable", "none", ""
        problem = "has no readable identity in its EEPROM; switch it off and on"
        return "identity_unreadable", "identity_unreadable", problem
    if wanted and wanted not in (found, found._replace(revision=None)):
        if lenient:
            return "identity_changed", "none", ""
        advice = "check the order of the cables and each slave_position with 'rtctl scan'"
        if found[:2] == wanted[:2]:
            key = "revision" if declared.role == "unused" else "revision_no in its profile"
            advice = f"only the revision differs, so if that one serves, change {key}"
        problem = f"is {found}, but the machine file expects {wanted}; {advice}"
        return "refused_identity", "declared_identity_mismatch", problem
    if not (wanted or hold):
        problem = (
            f"is {found}, which the machine file does not mention; "
            "unplug it, or list it in bus.unused_slaves"
        )
        return "refused_unknown", "unknown_slave", problem
    return _ADMITTED[declared.role], "none", ""


def _missing(declared: dict[int, Declaration], count: int) -> str:
    if not count:
        return (
            "is missing, and nothing answers at all; check the power, the interface's name, "
            "and that the cable goes into the first slave's IN port"
        )
    last = label(count - 1, declared.get(count - 1, Declaration()).name)
    return f"is missing: the chain ends after {last}; check the next cable and that slave's power"
