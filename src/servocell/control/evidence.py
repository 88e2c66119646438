"""The core's evidence for a refusal, a fault or a loss of power, with its axes named."""

from collections.abc import Iterable
from enum import IntEnum

from servocell.config.compiled import Alarm, Machine
from servocell.contract import explain
from servocell.contract.codes import RECOVERY, Cause, CommandReason, Fault, Gate, Recovery
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import FaultRecovery, LatchedFault, PowerRemoval, RecoveryStatus
from servocell.ipc.messages import Notice
from servocell.ipc.state import AlarmVerdict, Cell

_FAULT_GATES = Gate.FAULTED, Gate.FAULT_LATCHED, Gate.FAULT_PERSISTS
_POWER_GATES = Gate.NOT_ARMED, Gate.NOT_ENABLED, Gate.STALE_GENERATION
_WITHOUT_GATE = {
    CommandReason.INVALID_COMMAND: "the core found the command malformed or out of date",
    CommandReason.CAPACITY: "all three plan slots are taken; start or discard a prepared plan",
    CommandReason.INVALID_TRAJECTORY: "the plan breaks a limit",
}


def labels(codes: Iterable[IntEnum]) -> dict[int, str]:
    return {code.value: code.name.lower() for code in codes}


def axis_name(machine: Machine, index: int) -> str:
    return machine.axes[index].name if 0 <= index < len(machine.axes) else ""


def explain_refusal(machine: Machine, cell: Cell, result: Notice, bus_trouble: str = "") -> str:
    if result.gate == Gate.READY:
        reason = CommandReason(result.reason)
        return _WITHOUT_GATE.get(reason) or Refusal(reason.name.lower()).explanation
    return explain_gate(machine, cell, Gate(result.gate), result.axis, bus_trouble)


def explain_gate(machine: Machine, cell: Cell, gate: Gate, axis: int, bus_trouble: str = "") -> str:
    """The gate, followed by whatever closed it."""
    sentences = [explain.gate(gate, axis_name(machine, axis))]
    if gate in _FAULT_GATES:
        latched = _faults(cell.fault_bits)
        if any(RECOVERY[fault] == Recovery.RESTART_REQUIRED for fault in latched):
            sentences = ["a fault is latched that no reset clears"]
        elif not latched and axis >= 0:
            sentences[0] += _drive_report(machine, cell, axis)
        sentences += [fault.explanation for fault in latched_faults(machine, cell, bus_trouble)]
    elif gate == Gate.BUS_NOT_READY and bus_trouble:
        sentences.append(bus_trouble)
    elif gate == Gate.NOT_VERIFIED and cell.facts[axis].needs_power_cycle:
        sentences.append("A start-up value has changed: switch the drive off and on, then Home")
    elif gate in _POWER_GATES and (removal := power_removal(machine, cell)):
        sentences.append(f"Power was last removed because of this: {removal.explanation}")
    return ". ".join(sentences)


def power_removal(machine: Machine, cell: Cell) -> PowerRemoval | None:
    if cell.cause == Cause.NONE:
        return None
    cause, axis = Cause(cell.cause), axis_name(machine, cell.cause_axis)
    return PowerRemoval(cause.name.lower(), axis, cell.cause_ns, explain.cause(cause, axis))


def latched_faults(machine: Machine, cell: Cell, bus_trouble: str = "") -> list[LatchedFault]:
    return [_latched(machine, cell, fault, bus_trouble) for fault in _faults(cell.fault_bits)]


def drive_alarms(machine: Machine, cell: Cell, index: int) -> list[Alarm]:
    """Every alarm that the drive's error code can mean, until its auxiliary code has been read."""
    code, facts = cell.axes[index].feedback.error_code, cell.facts[index]
    alarms = [alarm for alarm in machine.axes[index].profile.alarms if alarm.error_code == code]
    if facts.alarm_error_code != code:
        return alarms
    return [alarm for alarm in alarms if alarm.aux_code in (None, facts.alarm_aux & 0xFFFF)]


def persisting(cell: Cell, bits: int) -> list[FaultRecovery]:
    return [
        _recovery(fault, cell.latches[fault].mask, cell.latches[fault].rehome_mask, persists=True)
        for fault in _faults(bits)
    ]


def recovery_status(cell: Cell) -> RecoveryStatus:
    reset = cell.reset
    outcomes = [
        _recovery(fault, reset.masks[fault], reset.rehome_masks[fault], persists=reset.refused)
        for fault in (Fault if reset.sequence else ())
        if reset.masks[fault]
    ]
    return RecoveryStatus(
        home_valid_mask=cell.home_mask,
        faults=persisting(cell, cell.fault_bits),
        reset_sequence=reset.sequence,
        reason=Reason.FAULT_PERSISTS.value if cell.fault_bits else "",
        outcomes=outcomes,
    )


def _faults(bits: int) -> list[Fault]:
    return [fault for fault in Fault if bits >> fault & 1] if bits else []


def _recovery(fault: Fault, mask: int, rehome_mask: int, *, persists: bool) -> FaultRecovery:
    return FaultRecovery(
        bit=fault,
        name=fault.name.lower(),
        axis_mask=mask,
        recovery=RECOVERY[fault].name.lower(),
        outcome="persists" if persists else "rehome_required" if rehome_mask else "cleared",
        rehome_axis_mask=rehome_mask,
    )


def _latched(machine: Machine, cell: Cell, fault: Fault, bus_trouble: str) -> LatchedFault:
    latch = cell.latches[fault]
    axis, unit = axis_name(machine, latch.axis), _unit(machine, cell, fault)
    explanation = explain.fault(fault, axis, latch.value, latch.bound, unit)
    if fault == Fault.CELL_IO:
        explanation += f" ({CommandReason(cell.io.reason).name.lower()})"
    if axis:
        explanation += _drive_report(machine, cell, latch.axis)
    if bus_trouble and fault in (Fault.DRIVE_READINESS, Fault.BUS_TRANSPORT):
        explanation += f". On the bus, {bus_trouble}"
    return LatchedFault(
        bit=fault,
        name=fault.name.lower(),
        axis_mask=latch.mask,
        axis=axis,
        time_ns=latch.time_ns,
        value=latch.value,
        bound=latch.bound,
        unit=unit,
        recovery=RECOVERY[fault].name.lower(),
        explanation=explanation,
    )


def _drive_report(machine: Machine, cell: Cell, index: int) -> str:
    """What to add to a sentence about an axis, if its drive shows an error code."""
    if not (code := cell.axes[index].feedback.error_code):
        return ""
    named = " or ".join(alarm.text or alarm.code for alarm in drive_alarms(machine, cell, index))
    report = f" (the drive reports 0x{code:04X}{named and ': '}{named})"
    if cell.axes[index].alarm.verdict == AlarmVerdict.BARRED:
        report += ". No reset can clear that alarm; see the drive's manual"
    return report


def _unit(machine: Machine, cell: Cell, fault: Fault) -> str:
    latch = cell.latches[fault]
    if fault == Fault.CYCLE_DEADLINE:
        return "ns"
    if fault == Fault.DRIVE_READINESS and latch.axis < 0:
        return "WKC"
    if latch.axis < 0 or not latch.bound:
        return ""
    if (
        fault == Fault.COLLISION_WATCHDOG
        and latch.bound == cell.axes[latch.axis].watchdog.max_torque
    ):
        return "‰"
    return machine.axes[latch.axis].unit
