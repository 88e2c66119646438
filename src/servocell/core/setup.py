"""The cycle's first state, from a compiled machine."""

from servocell.config import compiled
from servocell.config.commissioning import commissioning_distance, commissioning_velocity
from servocell.config.compiled import Machine
from servocell.config.errors import ConfigError
from servocell.contract.codes import (
    MAX_AXES,
    MAX_IO_POINTS,
    NO_POINT,
    UNSCALED_PPM,
    AuditReason,
    BrakeState,
    CoordinateReason,
)
from servocell.cycle.image import IMAGE_BYTES
from servocell.cycle.placement import Placement, place
from servocell.ipc.state import (
    MAX_HOME_ALARMS,
    MAX_LOST_FRAMES,
    UNMAPPED,
    Alarm,
    Axis,
    Brake,
    Bus,
    Cell,
    Clock,
    Encoder,
    Io,
    Limits,
    Output,
    Watchdog,
)

_MS = 1_000_000
_INSTANT_S = 1e-9  # how long acceleration takes to change where jerk has no limit
_REQUIRED_SIGNALS = {"cw", "target_pos", "sw", "pos"}


def new_cell(machine: Machine) -> Cell:
    """Raises ConfigError for a machine that the cycle's fixed arrays could not hold."""
    placement = place(machine)
    _check(machine, placement)
    cell = Cell(
        axis_count=len(machine.axes),
        all_axes=machine.axis_mask,
        cycle_ns=machine.cycle_ns,
        max_lateness_ns=machine.max_cycle_lateness_ns,
        max_lease_ns=machine.max_grant_lease_ns,
        max_input_age_ns=machine.max_jog_input_age_ns,
        enable_timeout_ns=machine.enable_timeout_ms * _MS,
        release_slack_ns=machine.release_slack_ms * _MS,
        generation=1,
        configuration_epoch=1,
        cause_axis=-1,
        clock=Clock(cycle_ns=machine.cycle_ns),
        bus=Bus(
            max_lost_in_a_row=min(
                machine.bus.lost_frames_in_a_row,
                machine.bus.lost_frames_span_ns // machine.cycle_ns,
            ),
            max_lost_per_1000=machine.bus.lost_frames_per_1000_cycles,
        ),
    )
    cell.motion.done, cell.motion.point, cell.motion.speed = True, NO_POINT, 1.0
    cell.jog.scale_ppm = UNSCALED_PPM
    for index, axis in enumerate(machine.axes):
        cell.axes[index] = _axis(axis, index, placement)
        limits = cell.axes[index].limits
        cell.jog.rise_s = max(cell.jog.rise_s, limits.jog_acceleration / limits.jog_jerk)
    if machine.io:
        cell.io = _io(machine.io, placement)
        if machine.backend == "simulation":  # Its process stalls along with the host.
            cell.io.marker_slack_ns = machine.max_cycle_lateness_ns
    return cell


def _check(machine: Machine, placement: Placement) -> None:
    if not 1 <= len(machine.axes) <= MAX_AXES:
        raise ConfigError(f"the core runs 1 to {MAX_AXES} axes, not {len(machine.axes)}")
    if not 0 <= machine.bus.lost_frames_per_1000_cycles <= MAX_LOST_FRAMES:
        raise ConfigError(f"the core rides through at most {MAX_LOST_FRAMES} in 1000 frames")
    if max(placement.terminal_output, placement.terminal_input) >= IMAGE_BYTES:
        raise ConfigError(
            f"the PDOs of all drives may take at most {IMAGE_BYTES - 1} bytes each way"
        )
    if machine.io and len(machine.io.outputs) > MAX_IO_POINTS:
        raise ConfigError(f"the core drives at most {MAX_IO_POINTS} outputs")
    for axis, offsets in zip(machine.axes, placement.drives, strict=True):
        cyclic_encoder = {"continuous_pos"} if axis.encoder and not axis.encoder.sdo else set()
        modes = set() if axis.profile.ethercat.mode_by_sdo else {"mode", "mode_disp"}
        if missing := (_REQUIRED_SIGNALS | cyclic_encoder | modes) - offsets.keys():
            raise ConfigError(f"{axis.name}: its PDOs lack {', '.join(sorted(missing))}")
        if len(_home_alarms(axis)) > MAX_HOME_ALARMS:
            raise ConfigError(f"{axis.name}: over {MAX_HOME_ALARMS} error codes invalidate Home")


def _axis(axis: compiled.Axis, index: int, placement: Placement) -> Axis:
    servo_on = axis.external_enable
    alarms = _home_alarms(axis)
    return Axis(
        index=index,
        bit=1 << index,
        require_home=axis.require_home,
        native_home=axis.profile.native_home is not None,
        external_enable_mask=1 << servo_on.bit_index if servo_on else 0,
        external_enable_high=bool(servo_on and servo_on.polarity == "active_high"),
        limits=_limits(axis, axis.max_velocity),
        commissioning_limits=_limits(axis, commissioning_velocity(axis)),
        commissioning_distance=commissioning_distance(axis),
        pdo=placement.pdo_map(index),
        brake=_brake(axis.brake, placement.drives[index]),
        watchdog=_watchdog(axis.collision_watchdog),
        encoder=_encoder(axis.encoder, axis.speed_cap_counts_per_s),
        leave_fault_ns=axis.profile.leave_fault_ms * _MS,
        alarm=_alarm(axis.profile),
        home_alarm_count=len(alarms),
        home_alarms=alarms,
    )


def _alarm(profile: compiled.DriveProfile) -> Alarm:
    bars = profile.reset_only_listed or any(not alarm.resettable for alarm in profile.alarms)
    tolerates = bool(profile.tolerated_alarms)
    return Alarm(
        judged=bars or tolerates,
        tolerates=tolerates,
        reset_interval_ns=profile.min_reset_interval_ms * _MS,
    )


def _home_alarms(axis: compiled.Axis) -> tuple[int, ...]:
    return tuple({alarm.error_code for alarm in axis.profile.alarms if alarm.invalidates_home})


def _limits(axis: compiled.Axis, max_velocity: float) -> Limits:
    counts = axis.counts_per_unit
    completion_counts = max(1.0, axis.completion_tolerance * counts)
    alignment_floor = (axis.encoder or axis).start_alignment_floor_counts
    return Limits(
        scale=counts * axis.sign,
        min_position=axis.min_position,
        max_position=axis.max_position,
        max_velocity=max_velocity,
        max_acceleration=axis.max_acceleration or 0.0,
        jog_acceleration=axis.jog_acceleration,
        halt_acceleration=axis.max_acceleration or axis.jog_acceleration,
        max_jerk=axis.max_jerk or (axis.max_acceleration or axis.jog_acceleration) / _INSTANT_S,
        jog_jerk=axis.jog_jerk or axis.jog_acceleration / _INSTANT_S,
        stream_tolerance=axis.stream_tolerance,
        speed_cap_counts_per_s=axis.speed_cap_counts_per_s,
        target_lead_counts=axis.max_target_lead * counts,
        following_error_counts=axis.following_error * counts,
        following_error_timeout_ns=axis.following_error_timeout_ms * _MS,
        lag_allowance_s=axis.profile.lag_allowance_ms / 1000,
        completion_counts=completion_counts,
        completion_timeout_ns=axis.completion_timeout_ms * _MS,
        # The gap is judged before rounding, which may add half a count.
        alignment_counts=max(completion_counts, alignment_floor, 1.5),
    )


def _brake(brake: compiled.Brake | None, offsets: dict[str, int]) -> Brake:
    if not brake:
        return Brake(state=BrakeState.RELEASED)
    signal = brake.released_signal
    return Brake(
        present=True,
        gravity=brake.gravity_axis,
        release_delay_ns=brake.release_delay_ms * _MS,
        hold_delay_ns=brake.hold_delay_ms * _MS,
        hold_counts=brake.hold_tolerance_counts,
        settling_counts=brake.settling_tolerance_counts,
        signal_byte=offsets[signal.semantic] + signal.bit // 8 if signal else UNMAPPED,
        signal_mask=1 << signal.bit % 8 if signal else 0,
    )


def _watchdog(watchdog: compiled.CollisionWatchdog | None) -> Watchdog:
    if not watchdog:
        return Watchdog()
    return Watchdog(
        sustained_cycles=watchdog.sustained_cycles,
        max_torque=watchdog.torque_abs_max_raw,
        max_error_counts=watchdog.following_error_counts_max,
        lag_allowance_s=watchdog.lag_allowance_ms / 1000,
    )


def _encoder(encoder: compiled.AbsoluteEncoder | None, speed_cap_counts_per_s: int) -> Encoder:
    if not encoder:
        return Encoder(epoch=1, reason=CoordinateReason.UNQUALIFIED)
    return Encoder(
        epoch=1,
        present=True,
        cyclic=encoder.sdo is None,
        reason=CoordinateReason.UNANCHORED,
        audit_reason=AuditReason.MISSING,
        bits=encoder.bits,
        validity_mask=encoder.validity_mask,
        validity_value=encoder.validity_value,
        # The declared speed may be that of an unpowered shaft; a driven one overshoots its cap.
        max_speed_counts_per_s=max(
            encoder.maximum_physical_speed_counts_per_second, 1.5 * speed_cap_counts_per_s
        ),
        max_error_counts=encoder.maximum_feedback_error_counts,
    )


def _io(terminal: compiled.IoTerminal, placement: Placement) -> Io:
    polarities = [(point.bit, point.polarity) for point in terminal.inputs]
    polarities += [(point.readback_bit, point.readback_polarity) for point in terminal.outputs]
    return Io(
        configured=True,
        input_byte=placement.terminal_input,
        output_byte=placement.terminal_output,
        active_low_mask=sum(1 << bit for bit, polarity in polarities if polarity == "active_low"),
        fast_mask=sum(1 << point.bit for point in terminal.inputs if point.fast),
        output_count=len(terminal.outputs),
        outputs=tuple(
            Output(
                wire_mask=1 << point.bit,
                readback_mask=1 << point.readback_bit,
                lifetime_ns=point.expiry_ns,
                torch=point.torch,
            )
            for point in terminal.outputs
        ),
    )
