"""Codes put into words: which axis, what value against which bound, and what to do next.

`axis` is an axis's name, or empty where no one axis is meant.
"""

from enum import Enum

from servocell.contract.codes import (
    RECOVERY,
    Cause,
    Fault,
    Gate,
    HomeAbort,
    JogReason,
    Limit,
    Recovery,
)

_GATES = {
    Gate.READY: "ready",
    Gate.FAULTED: "the axis has a fault or no feedback; remove the cause, then reset the fault",
    Gate.MODE_MISMATCH: "the drive is not in position mode (CSP); wait, or check its profile",
    Gate.HOME_REQUIRED: "Home is required; restore the anchor or home the axis",
    Gate.COORDINATE_INVALID: "the position is not trusted; check that its encoder can be read, "
    "then restore the anchor or home the axis",
    Gate.NOT_ENABLED: "the axis is not enabled; enable it, then arm",
    Gate.NOT_OPERATION_ENABLED: "the drive has no power yet; wait until it is ready, or check "
    "the E-stop",
    Gate.BRAKE_WAIT: "the brake is still opening; wait until the axis is ready",
    Gate.BUSY: "other motion, Home or a reset is under way; wait for its end, or halt it",
    Gate.STALE_GENERATION: "a Stop, a fault or a loss of power overtook the command; look at the "
    "status before trying again",
    Gate.NO_LEASE: "the lease has ended; acquire control again",
    Gate.NOT_ARMED: "the cell is not armed; enable the axes and arm",
    Gate.BUS_NOT_READY: "the bus is not exchanging data; wait, or check the cables and the drives' "
    "power",
    Gate.FAULT_LATCHED: "a fault is latched; remove its cause, then reset the fault",
    Gate.INVALID_MASK: "the axis mask is empty or names an axis that the cell does not have",
    Gate.NOT_VERIFIED: "the drive's configuration is not verified yet; wait, or see rt-core's log",
    Gate.NO_NATIVE_HOME: "the drive's profile has no Home procedure; leave the axis out",
    Gate.STILL_POWERED: "the cell is armed or enabled; stop first",
    Gate.OUTSIDE_LIMITS_OUTWARD: "the axis is at or past a limit; only inward motion is allowed",
    Gate.DISCONTINUITY: "the first point is not where the axis is held; reset the fault, and plan "
    "from its logical_target",
    Gate.FAULT_PERSISTS: "the cause of the fault is still there; remove it and reset again",
    Gate.PAUSED: "the robot is paused; resume or halt first",
}

_CAUSES = {
    Cause.NONE: "power has not been taken away",
    Cause.STOP: "the controller stopped or released the cell; enable and arm to go on",
    Cause.LEASE_EXPIRED: "the lease ran out; acquire control again, and renew in time",
    Cause.HEARTBEAT_LOST: "rt-control stalled; check the host's load, then acquire control again",
    Cause.DISCONNECTED: "rt-control lost its connection to the core; acquire control again",
    Cause.CLOCK_REGRESSION: "the host's clock went backwards; restart rt-core",
    Cause.FAULT: "a fault latched; remove its cause, then reset the fault",
    Cause.POWER_LOST: "the drive lost power unasked (E-stop, STO or quick stop); restore the "
    "power, then enable and arm",
    Cause.ENABLE_TIMEOUT: "the drive did not switch on in time; check its supply and the E-stop, "
    "then enable and arm",
    Cause.BRAKE_RELEASE_TIMEOUT: "the brake did not open in time; check it, then enable and arm",
    Cause.POINT_REFUSED: "an uploaded point broke a limit; correct it, then enable and arm",
}

_AGAINST = " ({value} {unit} against a bound of {bound})"
# What each fault means, and where to look for its cause.
_FAULTS = {
    Fault.START_DISCONTINUITY: (
        "the first point was too far from the held position" + _AGAINST,
        "plan from the held target",
    ),
    Fault.POSITION_RATE: (
        "the target stepped further in one cycle than the velocity limit allows" + _AGAINST,
        "the step was not sent, and is a defect worth reporting",
    ),
    Fault.CYCLE_DEADLINE: (
        "a cycle ran late" + _AGAINST,
        "look for load on the host, and run 'rtctl hostcheck'",
    ),
    Fault.CYCLE_SLEEP: ("the cycle's timer failed", "rt-core ends on this, so see its log"),
    Fault.TARGET_LEAD: (
        "the target ran too far ahead of the axis" + _AGAINST,
        "look for an obstacle, or jog more slowly",
    ),
    Fault.FOLLOWING_ERROR: (
        "the axis stayed too far from its target for too long" + _AGAINST,
        "look for an obstacle, an overload or a drive that is tuned too softly",
    ),
    Fault.COORDINATE_REFERENCE: (
        "the position jumped, or disagrees with the absolute encoder" + _AGAINST,
        "check the encoder and its cable",
    ),
    Fault.DRIVE_READINESS: ("the drive raised an alarm", "look the alarm up in the drive's manual"),
    Fault.BUS_TRANSPORT: ("a frame could not be sent", "check the network interface and its cable"),
    Fault.COMPLETION_TIMEOUT: (
        "the axis was still off the last point when its time to settle ran out" + _AGAINST,
        "look for an obstacle, friction or a completion tolerance that is too tight",
    ),
    Fault.BRAKE_HOLD: (
        "the axis moved while its brake should have held it" + _AGAINST,
        "support the load, and inspect the brake",
    ),
    Fault.PDO_MAPPING_MISMATCH: (
        "the drive's PDO mapping differs from its profile",
        "rt-core's log names the entry",
    ),
    Fault.COLLISION_WATCHDOG: (
        "the collision watchdog tripped on following error" + _AGAINST,
        "look for a collision or an overload",
    ),
    Fault.CELL_IO: (
        "an output disagreed with its readback",
        "check the output's wiring and its device",
    ),
}


class Symptom(Enum):
    """The same two things, for the other ways in which some faults can trip."""

    MOVING_START = "the first point has a velocity, but the axis was at rest", "start from rest"
    PAST_TRAVEL = (
        "the target would have left the travel" + _AGAINST,
        "that target was not sent; check the limits and Home",
    )
    RAMP_OVERRUN = (
        "a stop ramp outlasted its plan, still at {value} {unit}",
        "check the axis's acceleration limits",
    )
    UNREFERENCED = (
        "the axis lost its Home or its verified configuration while it was enabled",
        "see what came just before",
    )
    COUNT_RANGE = "the target does not fit the drive's 32 bits", "check the gearing and Home"
    ENCODER_INVALID = (
        "the encoder no longer vouches for the position",
        "check the encoder, its cable and its battery",
    )
    NOT_READY = (
        "the drive faulted or left position mode, and gave no error code",
        "see the drive's display",
    )
    FRAMES_LOST = (
        "frames were lost or a device left the bus (working counter {value} of {bound})",
        "check the cables and each device's power",
    )
    LEFT_OP = "a device on the bus left the OP state", "see the device's display and rt-core's log"
    TORQUE = (
        "the collision watchdog tripped on torque ({value} {unit} of rated against a bound of "
        "{bound})",
        "look for a collision or an overload",
    )
    MARKER_LATE = "a marker could not be delivered in its cycle", "space the markers out"
    MARKER_REFUSED = (
        "a marker fell due while the outputs were not armed",
        "keep the fast inputs on, and the outputs armed",
    )


_EASIER_UNITS = {"ns": ("ms", 1e6), "‰": ("%", 10.0)}

_RECOVERIES = {
    Recovery.RESET_CLEARS: "reset the fault",
    Recovery.RESET_AFTER_CONDITION_CLEARS: "remove the cause, then reset the fault",
    Recovery.REHOME_REQUIRED: "reset the fault, then restore the anchor or home the axis",
    Recovery.RESTART_REQUIRED: "find the cause, then restart rt-core",
}

_PAST_LIMIT = "position {value} {unit} is past the limit {bound}"
_LIMITS = {
    Limit.NONE: "no limit is broken",
    Limit.MALFORMED: "times must rise from 0 and numbers must be finite, which fails at {point}",
    Limit.POSITION: _PAST_LIMIT + " at {point}",
    Limit.POSITION_PEAK: _PAST_LIMIT + " on the curve to {point}; lower its velocities",
    Limit.COUNT_RANGE: "position {value} {unit} does not fit the drive's 32 bits at {point}",
    Limit.VELOCITY: "velocity {value} {unit}/s exceeds {bound} at {point}",
    Limit.SEGMENT_VELOCITY: "velocity {value} {unit}/s exceeds {bound} on the line to {point}; "
    "allow more time",
    Limit.VELOCITY_PEAK: "velocity {value} {unit}/s exceeds {bound} on the curve to {point}; "
    "allow more time",
    Limit.ACCELERATION: "acceleration {value} {unit}/s² exceeds {bound} at {point}; "
    "allow more time",
    Limit.MIXED_VELOCITIES: "{point} differs from the one before in having velocities; give them "
    "for all points or for none",
    Limit.OUTWARD: "the axis is at or past a limit, and {point} takes it further out",
    Limit.UNKNOWN_OUTPUT: "{point} sets an output that the cell does not have",
    Limit.TORCH_OUTPUT: "{point} sets a torch output, which is always refused",
}

_JOG_REASONS = {
    JogReason.NONE: "accepted",
    JogReason.CLOSED: "the jog is over or slowing down; begin a new one at standstill",
    JogReason.MODE_CONFLICT: _GATES[Gate.BUSY],
    JogReason.NOT_READY: "the cell is not armed, or an axis in the mask is not ready",
    JogReason.WRONG_IDENTITY: "the input belongs to another session, or its jog has ended",
    JogReason.INVALID_GENERATION: "the grant or jog generation is not the current one",
    JogReason.STALE_SEQUENCE: "source_sequence must rise with every frame",
    JogReason.INVALID_VECTOR: "velocities must be finite, and zero outside the jog's axes",
    JogReason.INVALID_TIMING: "the origin must be recent and not in the future, and the deadline "
    "ahead, within the lease and within max_jog_input_age_ns of the origin",
    JogReason.EXPIRED: "the input's deadline passed; begin a new jog, and send input more often",
    JogReason.AUTHORITY_LOST: _GATES[Gate.NO_LEASE],
    JogReason.CLOCK_RESET: "the clock's incarnation has changed; read the jog clock again",
    JogReason.GENERATION_EXHAUSTED: "jog generations are used up; restart rt-core",
    JogReason.RAMPING: "the jog is slowing to a stop",
    JogReason.LIMITED: "the jog was slowed for a velocity or position limit",
    JogReason.OUTSIDE_LIMITS_OUTWARD: _GATES[Gate.OUTSIDE_LIMITS_OUTWARD],
}

_HOME_ABORTS: dict[int, str] = {
    HomeAbort.DISARM_PRECONDITION_TIMEOUT: "the drive did not switch off for it",
    HomeAbort.PERMISSION_LOST: "a Stop, a fault or a loss of power cut it short",
    HomeAbort.RELEASE_FAILED: "the drive did not go back to position mode",
    HomeAbort.FINAL_SAMPLE_INVALID: "the encoder gave no steady reading afterwards",
    HomeAbort.STATUS_TIMEOUT: "the drive never reported its end; check its power and the E-stop",
    HomeAbort.SDO_TIMEOUT: "the drive's mailbox did not give the expected answer in time",
}


def gate(failed: Gate, axis: str = "") -> str:
    return _about(axis, _GATES[failed])


def cause(why: Cause, axis: str = "") -> str:
    return _about(axis, _CAUSES[why])


def jog(reason: JogReason, axis: str = "") -> str:
    return _about(axis, _JOG_REASONS[reason])


def home_abort(code: int, axis: str = "") -> str:
    why = _HOME_ABORTS.get(code, f"the drive refused a step with SDO abort code 0x{code:08X}")
    return _about(axis, f"Home failed: {why}")


def fault(
    kind: Fault | Symptom, axis: str = "", value: float = 0, bound: float = 0, unit: str = ""
) -> str:
    """What happened. `remedy` says how to go on."""
    if unit in _EASIER_UNITS:
        unit, size = _EASIER_UNITS[unit]
        value, bound = value / size, bound / size
    shown, allowed = _apart(value, bound)
    return _about(axis, _wording(kind)[0].format(value=shown, bound=allowed, unit=unit))


def hint(kind: Fault | Symptom) -> str:
    return _wording(kind)[1]


def remedy(bit: Fault, home_lost: bool = False) -> str:
    if bit == Fault.CYCLE_SLEEP:
        return "restart rt-core"
    recovery = RECOVERY[bit]
    if home_lost and recovery < Recovery.REHOME_REQUIRED:
        return f"{_RECOVERIES[recovery]}, and restore the anchor or home the axis"
    return _RECOVERIES[recovery]


def _wording(kind: Fault | Symptom) -> tuple[str, str]:
    wording: tuple[str, str] = kind.value if isinstance(kind, Symptom) else _FAULTS[kind]
    return wording


def limit(rule: Limit, axis: str, unit: str, point: int | str, value: float, bound: float) -> str:
    """`unit` is the axis's position unit. `point` is an index, or a place in words."""
    shown, allowed = _apart(value, bound)
    place = f"point {point}" if isinstance(point, int) else point
    return _about(axis, _LIMITS[rule].format(value=shown, bound=allowed, unit=unit, point=place))


def _about(axis: str, sentence: str) -> str:
    return f"{axis}: {sentence}" if axis else sentence


def _apart(value: float, bound: float) -> tuple[str, str]:
    """Both numbers, with enough digits to tell them apart."""
    digits = next((n for n in range(5, 18) if f"{abs(value):.{n}g}" != f"{abs(bound):.{n}g}"), 5)
    return f"{value:.{digits}g}", f"{bound:.{digits}g}"
