"""The telemetry record of one cycle."""

from servocell.contract.codes import AlState, BusOperation, PositionState
from servocell.contract.telemetry import AxisSample, CycleRecord
from servocell.cycle.image import Image
from servocell.cycle.jit import compiled
from servocell.ipc.state import UNMAPPED, Axis, Cell

_CAPABILITIES = 6  # trajectory upload and jog


@compiled
def capture(cell: Cell, record: CycleRecord) -> None:
    motion, jog, grant, io = cell.motion, cell.jog, cell.grant, cell.io
    record.t_ns = cell.now_ns
    record.seq = record.cycle = cell.cycle
    record.axes = cell.axis_count
    record.cycle_jitter_ns = cell.lateness_ns
    record.active_traj_id = motion.handle
    record.active_command_seq = motion.sequence
    record.jog_generation = jog.generation
    record.app_grant_generation = grant.generation
    record.control_generation = cell.generation
    record.configuration_epoch = cell.configuration_epoch
    record.home_epoch = cell.home_epoch
    record.grant_deadline_host_ns = grant.deadline_ns
    record.jog_input_deadline_host_ns = jog.deadline_ns
    record.jog_source_sequence = jog.source_sequence
    record.armed = cell.armed
    record.axis_enable_mask = cell.enable_mask
    record.active_mode = motion.mode
    record.state = motion.phase
    record.current_point_index = motion.point
    record.queue_depth = motion.points_left
    record.last_event_code = motion.last_event
    record.stale_command_flag = motion.stale_command
    record.motion_done = motion.done
    record.capability_flags = _CAPABILITIES
    record.jog_session_open = jog.open
    record.jog_has_input = jog.has_input
    record.jog_axis_mask = jog.mask
    record.jog_ramping = jog.ramping
    record.grant_active = grant.active
    record.grant_axis_mask = grant.mask
    record.safety_fault_mask = cell.fault_mask
    record.execution_fault_reasons = cell.fault_bits
    record.pdo_fresh_axis_mask = cell.bus.fresh_mask
    record.config_verified_mask = cell.verified_mask
    record.home_valid_mask = cell.home_mask
    record.service_mode_axis_mask = cell.home.service_mask
    record.wkc_actual = cell.bus.wkc_actual
    record.wkc_expected = cell.bus.wkc_expected
    record.master_state = cell.bus.master_state
    record.io_configured = io.configured
    record.io_input_word = io.input_word
    record.io_output_word = io.output_word
    record.io_input_valid = io.valid
    record.io_armed = io.armed
    record.io_reason = io.reason
    for axis in cell.axes[: cell.axis_count]:
        _capture_drive(cell, axis, record.ax[axis.index])
        _capture_checks(axis, record.ax[axis.index])


@compiled
def capture_send(cell: Cell, image: Image, record: CycleRecord) -> None:
    """The part that is known only after the exchange."""
    attempted = image.outputs_valid
    record.bus_submission_operation = BusOperation.SEND if attempted else BusOperation.NONE
    record.bus_submission_return_code = image.send_code
    record.submitted_axis_mask = cell.all_axes if attempted and image.send_code >= 0 else 0
    for axis in cell.axes[: cell.axis_count]:
        record.ax[axis.index].target_velocity_valid = attempted and axis.pdo.target_vel != UNMAPPED


@compiled
def _capture_drive(cell: Cell, axis: Axis, sample: AxisSample) -> None:
    feedback, pdo = axis.feedback, axis.pdo
    valid = axis.fresh and cell.verified_mask & axis.bit != 0
    sample.position = feedback.position
    sample.target = axis.target
    sample.target_velocity_counts_per_s = axis.target_velocity
    sample.statusword = feedback.statusword
    sample.error_code = feedback.error_code
    sample.manufacturer_error_code = feedback.manufacturer_error
    sample.velocity_actual_counts_per_s = feedback.velocity * valid
    sample.velocity_actual_valid = valid and pdo.velocity_actual != UNMAPPED
    sample.following_error_counts = feedback.following_error * valid
    sample.following_error_valid = valid and pdo.following_error != UNMAPPED
    sample.torque_raw = feedback.torque * valid
    sample.torque_valid = valid and pdo.torque != UNMAPPED
    sample.di_bits = feedback.inputs * valid
    sample.di_valid = valid and pdo.di != UNMAPPED
    watched = valid and axis.external_enable_mask != 0
    high = feedback.inputs & axis.external_enable_mask != 0
    sample.external_enable_valid = watched
    sample.external_enable_active = watched and high == axis.external_enable_high
    sample.pdo_observed_time_ns = feedback.time_ns
    sample.pdo_fresh = axis.fresh
    sample.mode_display = feedback.mode
    sample.ds402_state = feedback.state
    sample.brake_state = axis.brake.state
    sample.slave_al_state = axis.al_state
    sample.slave_online = axis.al_state != AlState.OFFLINE
    sample.slave_operational = axis.al_state == AlState.OP


@compiled
def _capture_checks(axis: Axis, sample: AxisSample) -> None:
    dog, encoder = axis.watchdog, axis.encoder
    sample.collision_armed = dog.armed
    sample.collision_samples = dog.samples
    sample.collision_torque_cycles = dog.torque_cycles
    sample.collision_following_error_cycles = dog.error_cycles
    sample.collision_peak_torque_raw = dog.peak_torque
    sample.collision_peak_following_error_counts = dog.peak_error_counts
    sample.collision_trip_count = dog.trips
    sample.collision_last_trip_quantity = dog.trip_quantity
    sample.collision_trip_sustained_cycles = dog.trip_cycles
    sample.collision_last_trip_peak_torque_raw = dog.trip_peak_torque
    sample.collision_last_trip_peak_following_error_counts = dog.trip_peak_error_counts
    sample.max_abs_velocity_actual_counts_per_s = dog.peak_drive_velocity
    sample.max_abs_following_error_counts = dog.peak_drive_error_counts
    sample.native_home_position_offset = axis.home_offset
    sample.native_home_state = axis.home_state
    sample.native_home_last_abort_code = axis.home_abort_code
    vouched_for = encoder.position_state == PositionState.TRUSTED
    sample.coordinate_counts = axis.feedback.position * vouched_for
    sample.coordinate_valid = vouched_for
    sample.coordinate_source_valid = encoder.source_valid
    sample.coordinate_epoch = encoder.epoch
    sample.coordinate_reason = encoder.reason
    sample.absolute_source_counts = encoder.counts
    sample.calibration_valid = encoder.calibrated
    sample.position_state = encoder.position_state
    sample.audit_reason = encoder.audit_reason
    sample.audit_last_verified_ns = encoder.audit_verified_ns
    sample.audit_started_ns = encoder.audit_started_ns
    sample.audit_completed_ns = encoder.audit_completed_ns
    sample.audit_coherence_error_counts = encoder.audit_error_counts
