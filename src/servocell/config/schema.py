"""What a machine file may say. None stands for a key that is left out.

These keys are stored in users' files: add to them, but never rename one or change its meaning.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from servocell.config.compiled import (
    INT32_MAX,
    U16,
    U32,
    BusBringup,
    Dumps,
    ExternalEnable,
    HomeMs,
    Mode,
    Polarity,
    Signal,
    Text,
    UnusedSlave,
    Value,
)
from servocell.contract.codes import MAX_AXES, MAX_IO_POINTS

MAX_MAGNITUDE = 1e9

Name = Annotated[
    str,
    Meta(pattern=r"^[A-Za-z0-9_]{1,64}\Z", description="1 to 64 letters, digits and underscores"),
]
IoName = Annotated[
    str,
    Meta(pattern=r"^[A-Za-z0-9_]{1,31}\Z", description="1 to 31 letters, digits and underscores"),
]
Reason = Annotated[str, Meta(pattern=r"\S", max_length=4000, description="text that says why")]
Digest = Annotated[
    str, Meta(pattern=r"^(sha256:)?[0-9a-f]{64}\Z", description='"sha256:" and 64 hex digits')
]
Position = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Meta(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Tolerance = Annotated[float, Meta(ge=0, le=MAX_MAGNITUDE)]
Counts = Annotated[int, Meta(ge=0, le=INT32_MAX)]
Natural = Annotated[int, Meta(ge=1, le=INT32_MAX)]
Natural32 = Annotated[int, Meta(ge=1, le=0xFFFFFFFF)]
LagMs = Annotated[int, Meta(ge=0, le=1000)]
IoBit = Annotated[int, Meta(ge=0, le=MAX_IO_POINTS - 1)]
Sign = Literal[1, -1]
Interface = Annotated[
    str, Meta(pattern=r"^\w[\w.@-]{0,14}\Z", description="the name of a network interface")
]


class GearRatio(Value):
    numerator: Natural32
    denominator: Natural32 = 1


class Limits(Value):
    min: Position | None = None
    max: Position | None = None
    max_velocity: Positive | None = None
    jog_acceleration: Positive | None = None
    stream_tolerance: Positive | None = None
    max_target_lead: Positive | None = None
    following_error: Positive | None = None
    following_error_timeout_ms: Annotated[int, Meta(ge=1, le=1000)] | None = None
    completion_tolerance: Positive | None = None
    completion_timeout_ms: Natural32 | None = None


class BrakeTable(Value):
    present: bool | None = None
    gravity_axis: bool | None = None
    release_delay_ms: U32 | None = None
    hold_delay_ms: U32 | None = None
    hold_displacement_tolerance: Positive | None = None
    hold_displacement_tolerance_counts: Counts | None = None
    settling_tolerance: Positive | None = None
    released_signal: Signal | None = None


class BrakeOverride(Value):
    present: bool
    reason: Reason


class WatchdogTable(Value):
    torque_abs_max_raw: Annotated[int, Meta(ge=1, le=1000)] | None = None
    following_error_counts_max: Natural32 | None = None
    sustained_cycles: Annotated[int, Meta(ge=2, le=1000)] | None = None
    lag_allowance_ms: LagMs = 0
    disabled: bool = False
    reason: Reason | None = None


class Diagnostics(Value):
    external_enable_input: ExternalEnable | None = None


class AxisTable(Value):
    name: Name | None = None
    robot_joint: Text | None = None
    slave_position: U16 | None = None
    profile: Name | dict[str, Any] | None = None
    type: Literal["rotary", "linear"] | None = None
    lead_m_per_rev: Positive | None = None
    wire_counts_per_rev: Natural | None = None
    motor_encoder_counts_per_rev: Natural | None = None
    wire_revs_per_axis_rev: Positive | None = None
    gear_ratio: GearRatio | None = None
    sign: Sign | None = None
    coordinate_evidence_mode: Literal["multi_turn"] = "multi_turn"
    homing_method: Mode | Literal["none"] | None = None
    homing_search_speed_raw: Natural32 | None = None
    homing_zero_speed_raw: Natural32 | None = None
    homing_acceleration_raw: Natural32 | None = None
    homing_timeout_ms: HomeMs | None = None
    require_home: bool | None = None
    home_position: Position | None = None
    encoder_battery: Literal["present", "absent"] | None = None
    limits: Limits = field(default_factory=Limits)
    max_acceleration: Positive | None = None
    max_jerk: Positive | None = None
    brake: BrakeTable = field(default_factory=BrakeTable)
    brake_override: BrakeOverride | None = None
    startup: dict[str, int] = field(default_factory=dict)
    collision_watchdog: WatchdogTable | None = None
    diagnostics: Diagnostics = field(default_factory=Diagnostics)


class Telemetry(Dumps):
    retention_ms: Annotated[int, Meta(ge=100, le=3_600_000)] | None = None


class Runtime(Value):
    cpu: Annotated[int, Meta(ge=0, le=1023)] | None = None
    priority: Annotated[int, Meta(ge=1, le=99)] | None = None
    telemetry: Telemetry = field(default_factory=Telemetry)


class Control(Value):
    link_profile: Literal["lan", "internet"] = "lan"
    max_grant_lease_ns: Annotated[int, Meta(ge=10**6, le=10**10)] | None = None
    max_jog_input_age_ns: Annotated[int, Meta(ge=1, le=2 * 10**9)] | None = None


class LostFrames(Value):
    in_a_row: Annotated[int, Meta(ge=0, le=100)] = 2
    span_ns: Annotated[int, Meta(ge=0, le=10**9)] = 4_000_000
    per_1000_cycles: Annotated[int, Meta(ge=0, le=100)] = 10


class BusTable(Value):
    unknown_slaves: Literal["refuse", "hold"] = "refuse"
    unknown_slaves_note: Reason | None = None
    hold_on_robot_acknowledged: bool = False
    hold_on_robot_note: Reason | None = None
    unused_slaves: Annotated[tuple[UnusedSlave, ...], Meta(max_length=256)] = ()
    lost_frames: LostFrames = field(default_factory=LostFrames)


class Pin(Value):
    path: Text
    sha256: Digest


class RobotTable(Value):
    urdf: Text | None = None
    robot_description: Pin | None = None
    machine_planning_calibration: Pin | None = None
    absent_joints: tuple[Text, ...] = ()


class InputTable(Value):
    name: IoName
    bit: IoBit
    polarity: Polarity = "active_high"
    kind: Literal["fast", "supervisory"] = field(name="class", default="supervisory")


class OutputTable(Value):
    name: IoName
    bit: IoBit
    readback_bit: IoBit
    readback_polarity: Polarity = "active_high"
    kind: Literal["process", "torch"] = field(name="class", default="process")
    safe_state: bool = False
    expiry_ns: Annotated[int, Meta(ge=1, le=10**9)] = 10**9


class IoTable(Value):
    profile: Name | dict[str, Any] | None = None
    slave_position: U16 | None = None
    torch_qualified: bool = False
    inputs: Annotated[tuple[InputTable, ...], Meta(max_length=MAX_IO_POINTS)] = ()
    outputs: Annotated[tuple[OutputTable, ...], Meta(max_length=MAX_IO_POINTS)] = ()


class LagAllowance(Value):
    lag_allowance_ms: LagMs


class JogJerk(Value):
    jerk_rad_s3: Annotated[float, Meta(ge=1, le=100_000)]


class DriveSupervision(Value):
    enable_timeout_ms: Natural = 500
    release_slack_ms: Natural = 500
    disarm_motion_tolerance: Positive | None = None


class JointUnitTolerances(Value):
    hold_displacement_tolerance_rad: Positive | None = None
    maximum_feedback_error_rad: Tolerance | None = None
    maximum_anchor_error_rad: Tolerance | None = None
    start_alignment_floor_rad: Positive | None = None


class MachineFile(Value):
    schema_version: Literal[1] = 1
    backend: Literal["simulation", "live"] = "live"
    interface: Interface | None = None
    cycle_ns: Annotated[int, Meta(ge=250_000, le=10_000_000)] = 1_000_000
    max_cycle_lateness_ns: Annotated[int, Meta(ge=1, le=249_999_999)] | None = None
    axes: Annotated[tuple[AxisTable, ...], Meta(min_length=1, max_length=MAX_AXES)] = ()
    runtime: Runtime = field(default_factory=Runtime)
    control: Control = field(default_factory=Control)
    drive_speed_limit_motor_rpm: Positive | None = None
    bus: BusTable = field(default_factory=BusTable)
    bus_bringup: BusBringup = field(default_factory=BusBringup)
    robot: RobotTable | None = None
    io: IoTable | None = None
    tracking_lag_allowance: LagAllowance | None = None
    jog_jerk: JogJerk | None = None
    drive_supervision: DriveSupervision = field(default_factory=DriveSupervision)
    joint_unit_tolerances: JointUnitTolerances = field(default_factory=JointUnitTolerances)

    @property
    def simulated(self) -> bool:
        return self.backend == "simulation"

    @property
    def lateness_ns(self) -> int:
        # A simulation shares its host, which may stall it until just short of a heartbeat's age.
        return self.max_cycle_lateness_ns or (249_000_000 if self.simulated else 1_000_000)
