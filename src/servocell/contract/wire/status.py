"""One cycle's view of the whole cell."""

from typing import Any

from servocell.contract.wire.authority import GrantObservation
from servocell.contract.wire.base import Int32, Int64, Uint16, Uint32, Uint64, Wire
from servocell.contract.wire.io import IoState
from servocell.contract.wire.jog import JogIngressObservation, JogObservation
from servocell.contract.wire.motion import BufferHealth, Execution, MotionState, PlanCursor
from servocell.contract.wire.recovery import RecoveryStatus


class CollisionWatchdogStatus(Wire):
    """Peaks since Arm, and the evidence of the last trip."""

    armed: bool
    torque_cycles: Uint32
    following_error_cycles: Uint32
    peak_torque_raw: Uint32
    peak_following_error_counts: Uint64
    last_trip_quantity: str
    trip_sustained_cycles: Uint32
    trip_count: Uint64
    samples: Uint64
    last_trip_peak_torque_raw: Uint32
    last_trip_peak_following_error_counts: Uint64


class IndependentAnchorSource(Wire):
    """The last reading of an absolute encoder."""

    valid: bool
    encoder_counts: Int64
    completed_ns: Uint64
    maximum_age_ns: Uint64


class _AxisObservation(Wire, kw_only=True):
    time_ns: Uint64
    logical_position: float
    logical_valid: bool
    logical_target: float
    logical_velocity: float | None = None
    readiness: str
    statusword: Uint16
    brake_state: Uint32
    home_valid: bool
    drive_alarm: str
    drive_alarm_text: str
    drive_alarm_aux_code: Uint32
    drive_alarm_aux_valid: bool
    velocity_actual_counts_per_s: Int32
    following_error_counts: Int32
    velocity_actual_valid: bool
    following_error_valid: bool
    max_abs_velocity_actual_counts_per_s: Uint32
    max_abs_following_error_counts: Uint32
    di_bits: Uint32
    di_valid: bool
    external_enable_active: bool
    external_enable_valid: bool
    torque_raw: Int32
    collision_watchdog: CollisionWatchdogStatus
    calibration_valid: bool | None = None
    position_state: str = ""
    position_reason: str = ""
    audit_status: str = ""
    audit_reason: str = ""
    audit_last_verified_ns: Uint64 = 0


class LogicalAxisStatus(_AxisObservation, kw_only=True):
    """One axis in rad or m. `readiness` is `ready`, or the first gate that it fails."""

    position_counts: Int32


class AxisStatus(_AxisObservation, kw_only=True):
    """One axis, with its drive's identity and the evidence for its coordinate."""

    pos_counts: Int32
    error_code: Uint16
    pdo_fresh: Uint32
    vendor_id: Uint32
    product_code: Uint32
    slave_position: Uint16
    observed_revision_no: Uint32
    revision_readback_valid: Uint32
    serial_no: Uint32
    serial_readback_valid: Uint32
    native_home_position_offset: Int32
    coordinate_counts: Int64
    coordinate_valid: Uint32
    coordinate_source_valid: Uint32
    coordinate_reason: Uint32
    coordinate_identity_sha256: str
    coordinate_identity: str
    absolute_source_counts: Int32
    independent_anchor_source: IndependentAnchorSource | None = None
    anchor_period_counts: Uint32
    anchor_tolerance_counts: Uint64
    anchor_identity_changed_field: str
    anchor_reason: str
    restored_anchor_home_epoch: Uint64


class NativeStatus(Wire):
    """The state of rt-core. Bit i of a mask is axis i."""

    daemon_incarnation: str
    rt_cpu: Uint32
    housekeeping_cpus: str
    affinity_applied: dict[str, bool] | None
    recovery: RecoveryStatus
    time_ns: Uint64
    backend: str
    configuration_sha256: str
    control_generation: Uint64
    lease_valid: Uint32
    config_verified_mask: Uint32
    home_valid_mask: Uint32
    home_epoch: Uint64
    commissioning_phase: Uint32
    safety_fault_mask: Uint32
    execution_fault_reasons: Uint32
    last_bus_failure_operation: Uint32
    last_bus_failure_code: Int64
    armed: Uint32
    axis_enable_mask: Uint32
    native_home_active_axis_mask: Uint32
    axes: list[AxisStatus]
    configuration_epoch: Uint64
    buffer_health: BufferHealth
    plan_cursor: PlanCursor
    bus: dict[str, Any]
    io: IoState


class StatusGenerations(Wire):
    """Every counter that fences stale commands."""

    time_ns: Uint64
    native: Uint64
    configuration_epoch: Uint64
    home_epoch: Uint64
    execution: Uint64
    jog: Uint64
    grant: Uint64
    grant_time_ns: Uint64
    jog_time_ns: Uint64


class AdapterStatus(Wire):
    """rt-control's resident bytes, mapped bytes, asyncio tasks and free upload slots."""

    heap_inuse: Uint64
    sys: Uint64
    goroutines: Uint32
    open_preparation_slots: Uint32


class ProcessStatus(Wire):
    """The reply to `status`."""

    daemon_incarnation: str
    adapter_incarnation: str
    grant: GrantObservation
    jog: JogObservation
    jog_ingress: JogIngressObservation
    core: NativeStatus
    motion: MotionState
    execution: Execution
    time_ns: Uint64
    axes: list[LogicalAxisStatus]
    generations: StatusGenerations
    plan_cursor: PlanCursor
    buffer_health: BufferHealth
    adapter: AdapterStatus
