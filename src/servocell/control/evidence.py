"""The core's evidence for a refusal, a fault or a loss of power, with its axes named."""

import math
import os
from collections.abc import Iterable
from enum import IntEnum

from servocell.config.compiled import Alarm, Machine
from servocell.contract import explain
from servocell.contract.codes import RECOVERY, Cause, CommandReason, Fault, Gate, Recovery
from servocell.contract.explain import Symptom
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    FaultRecovery,
    Incident,
    LatchedFault,
    PowerRemoval,
    RecoveryStatus,
)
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


def incident(machine: Machine, cell: Cell, fault: Fault, bus_trouble: str) -> Incident:
    latch = cell.latches[fault]
    axis, (kind, unit) = axis_name(machine, latch.axis), _symptom(machine, cell, fault)
    what = explain.fault(kind, axis, latch.value, latch.bound, unit)
    if axis:
        what += _drive_report(machine, cell, latch.axis)
    if fault in (Fault.CYCLE_SLEEP, Fault.BUS_TRANSPORT):
        what += f" ({os.strerror(abs(int(latch.value)))})"
    if bus_trouble and fault in (Fault.DRIVE_READINESS, Fault.BUS_TRANSPORT):
        what += f". On the bus, {bus_trouble}"
    advice = f"{explain.hint(kind)}; {_remedy(cell, fault)}"
    measured = latch.value if math.isfinite(latch.value) else 0.0, latch.bound, unit
    return Incident(
        fault.name.lower(), True, latch.time_ns, axis, latch.mask, what, advice, *measured
    )


def _latched(machine: Machine, cell: Cell, fault: Fault, bus_trouble: str) -> LatchedFault:
    found = incident(machine, cell, fault, bus_trouble)
    return LatchedFault(
        bit=fault,
        name=found.name,
        axis_mask=found.axis_mask,
        axis=found.axis,
        time_ns=found.time_ns,
        value=found.value,
        bound=found.bound,
        unit=found.unit,
        recovery=RECOVERY[fault].name.lower(),
        explanation=f"{found.what}; {_remedy(cell, fault)}",
    )


def _remedy(cell: Cell, fault: Fault) -> str:
    return explain.remedy(fault, home_lost=cell.latches[fault].rehome_mask != 0)


def _drive_report(machine: Machine, cell: Cell, index: int) -> str:
    """What to add to a sentence about an axis, if its drive shows an error code."""
    if not (code := cell.axes[index].feedback.error_code):
        return ""
    named = " or ".join(alarm.text or alarm.code for alarm in drive_alarms(machine, cell, index))
    report = f" (the drive reports 0x{code:04X}{named and ': '}{named})"
    if cell.axes[index].alarm.verdict == AlarmVerdict.BARRED:
        report += ". No reset can clear that alarm; see the drive's manual"
    return report


def _symptom(machine: Machine, cell: Cell, fault: Fault) -> tuple[Fault | Symptom, str]:
    """Which check tripped the fault, by the numbers that it latched; and their unit."""
    latch = cell.latches[fault]
    value, bound, axis = latch.value, latch.bound, cell.axes[max(0, latch.axis)]
    unit = machine.axes[axis.index].unit
    leaves_travel = any(
        value > bound == limits.max_position or value < bound == limits.min_position
        for limits in (axis.limits, axis.commissioning_limits)[: 2 if bound else 1]
    )
    match fault:
        case Fault.CYCLE_DEADLINE:
            return fault, "ns"
        case Fault.START_DISCONTINUITY if not bound:
            return Symptom.MOVING_START, ""
        case Fault.TARGET_LEAD if leaves_travel:
            return Symptom.PAST_TRAVEL, unit
        case Fault.TARGET_LEAD if not bound:
            return (Symptom.RAMP_OVERRUN, f"{unit}/s") if value else (Symptom.UNREFERENCED, "")
        case Fault.COORDINATE_REFERENCE if not (value or bound):
            return Symptom.ENCODER_INVALID, ""
        case Fault.COORDINATE_REFERENCE if abs(bound * axis.limits.scale - axis.home_offset) > 2e9:
            return Symptom.COUNT_RANGE, ""
        case Fault.DRIVE_READINESS if latch.axis < 0:
            return (Symptom.LEFT_OP, "") if value == bound else (Symptom.FRAMES_LOST, "WKC")
        case Fault.DRIVE_READINESS:
            return fault if value or axis.feedback.error_code else Symptom.NOT_READY, ""
        case Fault.COLLISION_WATCHDOG if bound == axis.watchdog.max_torque:
            return Symptom.TORQUE, "‰"
        case Fault.CELL_IO if value != CommandReason.IO_READBACK_DISAGREEMENT:
            late = value == CommandReason.IO_MARKER_LATE
            return Symptom.MARKER_LATE if late else Symptom.MARKER_REFUSED, ""
    return fault, unit if bound else ""
