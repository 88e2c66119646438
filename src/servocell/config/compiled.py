"""A machine with every default, profile and URDF value resolved: all that the daemons read.

Positions are logical (rad or m) unless a name ends in `_counts`.
"""

from typing import Literal

import msgspec

ObjectType = Literal["u8", "i8", "u16", "i16", "u32", "i32"]
Polarity = Literal["active_high", "active_low"]


class Value(msgspec.Struct, forbid_unknown_fields=True):
    pass


class DriveObject(Value):
    index: int
    subindex: int
    type: ObjectType


class PdoEntry(Value):
    semantic: str
    index: int
    subindex: int
    bits: int  # a multiple of 8


class EtherCat(Value):
    vendor_id: int
    product_code: int
    revision_no: int
    rx_pdo: int
    tx_pdo: int
    rx_sync: int
    tx_sync: int
    dc_quantum_ns: int
    dc_assign_activate: int
    rx_layout: tuple[PdoEntry, ...]
    tx_layout: tuple[PdoEntry, ...]


class SetMode(Value, tag_field="op", tag="set_mode"):
    value: int


class RestoreMode(Value, tag_field="op", tag="restore_mode"):
    value: int


class WriteSdo(DriveObject, tag_field="op", tag="write_sdo"):
    value: int


class WaitSdo(DriveObject, tag_field="op", tag="wait_sdo"):
    value: int


class ControlwordSequence(Value, tag_field="op", tag="controlword_sequence"):
    values: tuple[int, ...]


class WaitStatusword(Value, tag_field="op", tag="wait_statusword"):
    all_set_mask: int
    all_clear_mask: int


class RefreshTruth(Value, tag_field="op", tag="refresh_truth"):
    pass


class ReleaseServiceOverride(Value, tag_field="op", tag="release_service_override"):
    pass


HomeStep = (
    SetMode
    | RestoreMode
    | WriteSdo
    | WaitSdo
    | ControlwordSequence
    | WaitStatusword
    | RefreshTruth
    | ReleaseServiceOverride
)


class NativeHome(Value):
    steady_state_mode: int
    commissioning_mode: int
    truth_source: DriveObject
    transaction: tuple[HomeStep, ...]


class StartupWrite(DriveObject):
    key: str
    value: int


class Signal(Value):
    """One bit of a cyclic input."""

    semantic: str
    bit: int


class Brake(Value):
    gravity_axis: bool
    release_delay_ms: int
    hold_delay_ms: int
    hold_tolerance_counts: int
    settling_tolerance_counts: int  # the looser bound during the hold delay
    released_signal: Signal | None


class CollisionWatchdog(Value):
    torque_abs_max_raw: int
    following_error_counts_max: int
    sustained_cycles: int
    lag_allowance_ms: int


class AnchorSource(Value):
    """A 64-bit encoder count, read by SDO as two 32-bit halves."""

    index: int
    low_subindex: int
    high_subindex: int


class AbsoluteEncoder(Value):
    """`sdo` is None where the count comes cyclically, in `continuous_pos`."""

    sdo: AnchorSource | None
    bits: int  # the count wraps at 2**bits
    validity_mask: int
    validity_value: int
    sample_interval_ns: int
    maximum_acquisition_duration_ns: int
    maximum_acquisition_age_ns: int
    maximum_physical_speed_counts_per_second: int
    maximum_feedback_error_counts: int
    maximum_anchor_error_counts: int
    start_alignment_floor_counts: int


class Alarm(Value):
    code: str
    text: str
    error_code: int
    aux_code: int | None
    resettable: bool
    invalidates_home: bool


class DriveProfile(Value):
    name: str
    sha256: str
    ethercat: EtherCat
    native_home: NativeHome | None
    home_truth_sign: int
    lag_allowance_ms: int
    leave_fault_ms: int
    alarm_aux_source: DriveObject | None  # names the alarm, where 0x603F gives only a class
    alarms: tuple[Alarm, ...]


class ExternalEnable(Value):
    bit_index: int
    polarity: Polarity


class Axis(Value):
    name: str
    slave_position: int
    unit: Literal["rad", "m"]
    counts_per_unit: float
    sign: int
    min_position: float
    max_position: float
    max_velocity: float  # the lower of the declared limit and the drive's cap
    max_acceleration: float | None
    jog_acceleration: float
    max_target_lead: float
    following_error: float
    following_error_timeout_ms: int
    completion_tolerance: float
    completion_timeout_ms: int
    speed_cap_counts_per_s: int
    require_home: bool
    home_position: float  # what Home calls the drive's reference; a simulation starts there
    profile: DriveProfile
    startup: tuple[StartupWrite, ...]
    brake: Brake | None
    brake_override_reason: str | None
    collision_watchdog: CollisionWatchdog | None
    encoder: AbsoluteEncoder | None
    external_enable: ExternalEnable | None
    coordinate_identity: str  # sorted key=value lines; empty without an absolute encoder
    coordinate_identity_sha256: str


class IoInput(Value):
    name: str
    bit: int
    polarity: Polarity
    fast: bool


class IoOutput(Value):
    name: str
    bit: int
    torch: bool
    expiry_ns: int
    readback_bit: int
    readback_polarity: Polarity


class IoTerminal(Value):
    """One byte of outputs and one of inputs."""

    profile: str
    slave_position: int
    vendor_id: int
    product_code: int
    inputs: tuple[IoInput, ...]
    outputs: tuple[IoOutput, ...]


class UnusedSlave(Value):
    slave_position: int
    vendor_id: int
    product_code: int
    revision: int | None


class Bus(Value):
    unknown_slaves: Literal["refuse", "hold"]
    unused_slaves: tuple[UnusedSlave, ...]
    lost_frames_in_a_row: int
    lost_frames_span_ns: int
    lost_frames_per_1000_cycles: int  # at most 100


class Resource(Value):
    path: str
    sha256: str
    bytes: int
    media_type: str


class Robot(Value):
    model_id: str
    robot_description_sha256: str
    machine_planning_calibration_sha256: str
    resources: tuple[Resource, ...]


class Machine(Value):
    backend: Literal["simulation", "live"]
    cycle_ns: int
    max_cycle_lateness_ns: int
    max_grant_lease_ns: int
    max_jog_input_age_ns: int
    enable_timeout_ms: int
    release_slack_ms: int
    axes: tuple[Axis, ...]
    io: IoTerminal | None
    bus: Bus
    robot: Robot | None
    cpu: int | None
    priority: int | None
    telemetry_retention_ms: int
    configuration_sha256: str
    machine_sha256: str
    deployment_sha256: str

    @property
    def axis_mask(self) -> int:
        return (1 << len(self.axes)) - 1
