"""The numbers in Status, receipts and telemetry. A member's name in lower case is its label."""

from enum import IntEnum

MAX_AXES = 16
MAX_HOME_MS = 600_000  # for one call, however long its axes may seek
MAX_IO_POINTS = 8
MAX_TRAJECTORY_POINTS = 250_000
RESIDENT_PLANS = 3
NO_POINT = 0xFFFFFFFF
UNSCALED_PPM = 1_000_000


class Op(IntEnum):
    """Commands to the core. Those from 0x1000 up never appear in a public receipt."""

    ARM = 0x101
    AXIS_ENABLE = 0x102
    FAULT_RESET = 0x104
    NATIVE_HOME = 0x108
    TRAJECTORY_BEGIN = 0x120
    TRAJECTORY_POINT = 0x121
    TRAJECTORY_COMMIT = 0x122
    TRAJECTORY_START = 0x124
    TRAJECTORY_DISCARD = 0x125
    TELEMETRY_MARK = 0x126
    HALT = 0x127
    IO_ARM = 0x128
    IO_DISARM = 0x129
    JOG = 0x130
    ACQUIRE = 0x1000
    RENEW = 0x1001
    BEGIN_JOG = 0x1002
    END_JOG = 0x1003
    SET_OUTPUTS = 0x1004
    BEGIN_COMMISSIONING_JOG = 0x1005
    SET_SPEED = 0x1010
    PAUSE = 0x1011
    RESUME = 0x1012
    BEGIN_STREAM = 0x1020


class Result(IntEnum):
    ACCEPTED = 0
    REJECTED = 1
    PREPARED = 2


class CommandReason(IntEnum):
    NONE = 0
    INVALID_COMMAND = 1
    NOT_READY = 2
    MODE_CONFLICT = 3
    UNKNOWN_HANDLE = 4
    CAPACITY = 5
    INVALID_TRAJECTORY = 6
    PDO_MAPPING_MISMATCH = 7
    OUTSIDE_LIMITS_OUTWARD = 8
    NO_GRANT = 9
    WRONG_GENERATION = 10
    INHIBITED = 11
    IO_NOT_CONFIGURED = 12
    IO_NOT_ARMED = 13
    IO_FAST_INPUT_UNSATISFIED = 14
    IO_READBACK_DISAGREEMENT = 15
    IO_TORCH_UNQUALIFIED = 16
    IO_MARKER_LATE = 17
    IO_EXCHANGE_LOST = 18


class GrantReason(IntEnum):
    NONE = 0
    INVALID = 1
    CONNECTION_MISMATCH = 2
    NATIVE_GENERATION_MISMATCH = 3
    DISCONNECTED = 4
    BUSY = 5
    NOT_INHIBITED = 6
    STALE_GENERATION = 7
    IDENTITY_MISMATCH = 8
    EXPIRED = 9
    CLOCK_REGRESSION = 10
    INACTIVE = 11
    AXIS_MASK_MISMATCH = 12


class JogReason(IntEnum):
    NONE = 0
    CLOSED = 1
    MODE_CONFLICT = 2
    NOT_READY = 3
    WRONG_IDENTITY = 4
    INVALID_GENERATION = 5
    STALE_SEQUENCE = 6
    INVALID_VECTOR = 7
    INVALID_TIMING = 8
    EXPIRED = 9
    AUTHORITY_LOST = 10
    CLOCK_RESET = 11
    GENERATION_EXHAUSTED = 12
    RAMPING = 13
    LIMITED = 14
    OUTSIDE_LIMITS_OUTWARD = 15


class Gate(IntEnum):
    """The first condition that a request fails. The first eight are an axis's `readiness`."""

    READY = 0
    FAULTED = 1
    MODE_MISMATCH = 2
    HOME_REQUIRED = 3
    COORDINATE_INVALID = 4
    NOT_ENABLED = 5
    NOT_OPERATION_ENABLED = 6
    BRAKE_WAIT = 7
    BUSY = 8  # other motion, Home or a reset is under way
    STALE_GENERATION = 9
    NO_LEASE = 10
    NOT_ARMED = 11
    BUS_NOT_READY = 12
    FAULT_LATCHED = 13
    INVALID_MASK = 14
    NOT_VERIFIED = 15
    NO_NATIVE_HOME = 16
    STILL_POWERED = 17
    OUTSIDE_LIMITS_OUTWARD = 18
    DISCONTINUITY = 19
    FAULT_PERSISTS = 20
    PAUSED = 21


class Cause(IntEnum):
    """Why the core last took power away."""

    NONE = 0
    STOP = 1
    LEASE_EXPIRED = 2
    HEARTBEAT_LOST = 3
    DISCONNECTED = 4
    CLOCK_REGRESSION = 5
    FAULT = 6
    POWER_LOST = 7
    ENABLE_TIMEOUT = 8
    BRAKE_RELEASE_TIMEOUT = 9
    POINT_REFUSED = 10


class Fault(IntEnum):
    """Bit positions in `execution_fault_reasons`."""

    START_DISCONTINUITY = 0
    POSITION_RATE = 1
    CYCLE_DEADLINE = 2
    CYCLE_SLEEP = 3
    TARGET_LEAD = 4
    FOLLOWING_ERROR = 5
    COORDINATE_REFERENCE = 6
    DRIVE_READINESS = 7
    BUS_TRANSPORT = 8
    COMPLETION_TIMEOUT = 9
    BRAKE_HOLD = 10
    PDO_MAPPING_MISMATCH = 11
    COLLISION_WATCHDOG = 12
    CELL_IO = 13


FAULT_COUNT = len(Fault)


class Recovery(IntEnum):
    RESET_CLEARS = 0
    RESET_AFTER_CONDITION_CLEARS = 1
    REHOME_REQUIRED = 2
    RESTART_REQUIRED = 3


RECOVERY = {
    Fault.START_DISCONTINUITY: Recovery.RESET_CLEARS,
    Fault.POSITION_RATE: Recovery.REHOME_REQUIRED,
    Fault.CYCLE_DEADLINE: Recovery.RESET_CLEARS,
    Fault.CYCLE_SLEEP: Recovery.RESET_CLEARS,
    Fault.TARGET_LEAD: Recovery.RESET_AFTER_CONDITION_CLEARS,
    Fault.FOLLOWING_ERROR: Recovery.RESET_AFTER_CONDITION_CLEARS,
    Fault.COORDINATE_REFERENCE: Recovery.REHOME_REQUIRED,
    Fault.DRIVE_READINESS: Recovery.RESET_AFTER_CONDITION_CLEARS,
    Fault.BUS_TRANSPORT: Recovery.RESET_AFTER_CONDITION_CLEARS,
    Fault.COMPLETION_TIMEOUT: Recovery.RESET_CLEARS,
    Fault.BRAKE_HOLD: Recovery.RESTART_REQUIRED,
    Fault.PDO_MAPPING_MISMATCH: Recovery.RESTART_REQUIRED,
    Fault.COLLISION_WATCHDOG: Recovery.RESET_AFTER_CONDITION_CLEARS,
    Fault.CELL_IO: Recovery.RESTART_REQUIRED,
}


class DriveState(IntEnum):
    UNKNOWN = 0
    NOT_READY_TO_SWITCH_ON = 1
    SWITCH_ON_DISABLED = 2
    READY_TO_SWITCH_ON = 3
    SWITCHED_ON = 4
    OPERATION_ENABLED = 5
    QUICK_STOP_ACTIVE = 6
    FAULT_REACTION_ACTIVE = 7
    FAULT = 8


class DriveMode(IntEnum):
    HOMING = 6
    CSP = 8


class AlState(IntEnum):
    OFFLINE = 0
    INIT = 1
    PREOP = 2
    SAFEOP = 4
    OP = 8


class MasterState(IntEnum):
    UNKNOWN = 0
    INIT = 1
    PREOP = 2
    SAFEOP = 3
    OP = 4
    ERROR = 5


class BusOperation(IntEnum):
    NONE = 0
    RECEIVE = 2
    SEND = 5


class BrakeState(IntEnum):
    UNKNOWN = 0
    RELEASED = 1
    APPLIED = 2
    WAIT_RELEASE_DELAY = 3
    WAIT_HOLD_DELAY = 4


class MotionMode(IntEnum):
    IDLE = 0
    TRAJECTORY = 2
    JOG = 3


class MotionPhase(IntEnum):
    """Status `motion.state`."""

    IDLE = 0
    EXECUTING = 3
    COMPLETED = 4
    ABORTED = 5
    FAULTED = 6


class MotionEvent(IntEnum):
    NONE = 0
    DISARMED = 262
    TRAJECTORY_EXECUTING = 290
    TRAJECTORY_COMPLETED = 291
    TRAJECTORY_ABORTED = 292
    TRAJECTORY_FAULTED = 293
    JOG_TIMEOUT = 304


class HaltKind(IntEnum):
    NONE = 0
    ON_PATH = 1
    PER_AXIS = 2


class Commissioning(IntEnum):
    IDLE = 0
    ACTIVE = 1
    DRAINING = 2


class HomeState(IntEnum):
    IDLE = 0
    REQUESTED = 1
    SUCCEEDED = 2
    FAILED = 3


class HomeAbort(IntEnum):
    """Our own reasons for a failed Home. Any other value is a drive's SDO abort code."""

    NONE = 0
    DISARM_PRECONDITION_TIMEOUT = 0xF1000001
    PERMISSION_LOST = 0xF1000004
    RELEASE_FAILED = 0xF1000005
    FINAL_SAMPLE_INVALID = 0xF1000007
    STATUS_TIMEOUT = 0xF100000F
    SDO_TIMEOUT = 0xF1000010


class CoordinateReason(IntEnum):
    NONE = 0
    UNANCHORED = 1
    IDENTITY_CHANGED = 3
    UNQUALIFIED = 4
    MISSING_RECEIPT = 7
    ACQUISITION_EXPIRED = 13
    SOURCE_INVALID = 14
    IMPOSSIBLE_MOVEMENT = 19
    ARITHMETIC_OVERFLOW = 21
    OFFSET_CHANGED = 22


class PositionState(IntEnum):
    UNVERIFIED = 0
    RECOVERING = 1
    TRUSTED = 2
    LOST = 3


class AuditReason(IntEnum):
    NONE = 0
    MISSING = 1
    UNAVAILABLE = 2
    STALE = 5
    INCOHERENT = 7
    DISCONTINUITY = 8
    DRIVE_FAULT = 9
    TORN = 12


class TripQuantity(IntEnum):
    NONE = 0
    TORQUE = 1
    FOLLOWING_ERROR = 2
    TORQUE_AND_FOLLOWING_ERROR = 3


class Limit(IntEnum):
    """The rule that a refused plan breaks."""

    NONE = 0
    MALFORMED = 1  # a time that does not increase, or a number that is not finite
    POSITION = 2  # a point outside the travel
    POSITION_PEAK = 3  # the curve between two points leaves the travel
    COUNT_RANGE = 4  # a position that does not fit the drive's 32 bits
    VELOCITY = 5  # a point's own velocity
    SEGMENT_VELOCITY = 6  # the slope of a linear segment
    VELOCITY_PEAK = 7  # the fastest moment of a Hermite segment
    ACCELERATION = 8
    MIXED_VELOCITIES = 9  # some points have velocities, so acceleration cannot be judged
    OUTWARD = 10
    UNKNOWN_OUTPUT = 11
    TORCH_OUTPUT = 12
