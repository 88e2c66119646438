"""The byte layout of telemetry: a header, then one record for each cycle. Little-endian."""

from typing import Annotated

from servocell.contract.codes import MAX_AXES
from servocell.contract.layout import I8, I16, I32, U8, U16, U32, U64, Array, Record, layout

MAGIC = 0x31425452
VERSION = 1
LAYOUT_DIGEST = "1173439681672348f35f9652f2a4821d251638c70b60362ff59b37032a794b6b"
MAX_BATCH_RECORDS = 4096


@layout
class BatchHeader(Record):
    magic: U32
    version: U16
    header_bytes: U16
    adapter_incarnation: Annotated[Array[U8], 32]
    machine_sha256: Annotated[Array[U8], 64]
    deployment_sha256: Annotated[Array[U8], 64]
    record_layout_digest: Annotated[Array[U8], 64]
    cycle_period_ns: U64
    first_sequence: U64
    last_sequence: U64
    dropped: U64
    axis_count: U32
    record_count: U32
    record_bytes: U32
    reserved: U32
    daemon_incarnation: Annotated[Array[U8], 32]


@layout
class AxisSample(Record):
    """One axis in one cycle. Positions are drive counts."""

    position: I32
    target: I32
    statusword: U16
    error_code: U16
    manufacturer_error_code: U32
    absolute_value: Annotated[Array[I32], 16]
    absolute_valid: Annotated[Array[U8], 16]
    velocity_actual_counts_per_s: I32
    following_error_counts: I32
    velocity_actual_valid: U32
    following_error_valid: U32
    di_bits: U32
    di_valid: U32
    external_enable_active: U32
    external_enable_valid: U32
    coordinate_counts: int
    coordinate_epoch: U64
    pdo_observed_time_ns: U64
    collision_peak_following_error_counts: U64
    collision_trip_count: U64
    collision_samples: U64
    collision_last_trip_peak_following_error_counts: U64
    absolute_source_counts: I32
    coordinate_reason: U32
    target_velocity_counts_per_s: I32
    collision_armed: U32
    collision_torque_cycles: U32
    collision_following_error_cycles: U32
    collision_peak_torque_raw: U32
    collision_last_trip_quantity: U32
    collision_trip_sustained_cycles: U32
    collision_last_trip_peak_torque_raw: U32
    brake_state: U32
    native_home_position_offset: I32
    native_home_last_abort_code: U32
    ext_position_error_counts: I32
    ext_multi_turn_lo: I32
    ext_multi_turn_hi: I32
    max_abs_velocity_actual_counts_per_s: U32
    max_abs_following_error_counts: U32
    torque_raw: I16
    ext_bus_voltage_raw: U16
    ext_load_rate_raw: U16
    ext_igbt_temp_raw: I16
    ext_motor_temp_raw: I16
    ext_drive_not_ready_bits: U16
    ext_motor_not_rotating_code: U16
    ext_valid_mask: U16
    mode_display: I8
    ds402_state: U8
    torque_valid: U8
    coordinate_valid: U8
    coordinate_source_valid: U8
    native_home_state: U8
    slave_al_state: U8
    slave_online: U8
    slave_operational: U8
    pdo_fresh: U8
    target_velocity_valid: U8
    ext_valid: U8
    calibration_valid: U8
    position_state: U8
    audit_reason: U16
    audit_last_verified_ns: U64
    audit_started_ns: U64
    audit_completed_ns: U64
    audit_coherence_error_counts: U64


@layout
class CycleRecord(Record):
    t_ns: U64
    seq: U64
    cycle: U64
    work_ns: U64
    axes: U32
    reserved: U32
    cycle_jitter_ns: int
    active_traj_id: U64
    active_command_seq: U64
    jog_generation: U64
    app_grant_generation: U64
    control_generation: U64
    configuration_epoch: U64
    home_epoch: U64
    grant_deadline_host_ns: U64
    jog_input_deadline_host_ns: U64
    jog_source_sequence: U64
    bus_submission_return_code: int
    armed: U32
    axis_enable_mask: U32
    active_mode: U32
    state: U32
    current_point_index: U32
    queue_depth: U32
    last_event_code: U32
    underrun_count: U32
    stale_command_flag: U32
    motion_done: U32
    capability_flags: U32
    jog_session_open: U32
    jog_has_input: U32
    jog_axis_mask: U32
    jog_ramping: U32
    grant_active: U32
    grant_axis_mask: U32
    safety_fault_mask: U32
    execution_fault_reasons: U32
    submitted_axis_mask: U32
    bus_submission_operation: U32
    pdo_fresh_axis_mask: U32
    config_verified_mask: U32
    home_valid_mask: U32
    service_mode_axis_mask: U32
    wkc_actual: U32
    wkc_expected: U32
    master_state: U32
    io_configured: U32
    io_input_word: U32
    io_output_word: U32
    io_input_valid: U32
    io_armed: U32
    io_reason: U32
    ax: Annotated[Array[AxisSample], MAX_AXES]
