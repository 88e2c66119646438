"""The drive's side of CiA402: PDO bytes in, PDO bytes out, and no knowledge of a bus.

It shares no logic with the cycle's own sequence, so that each can catch the other's mistakes.
"""

from enum import IntEnum

from servocell.bus.drive import Drive, Homing, HomingMethod, Mode, PowerState, QuickStopOption
from servocell.bus.mechanics import clamp, move
from servocell.contract.layout import Array
from servocell.cycle.image import read, wrap, write
from servocell.cycle.jit import compiled
from servocell.ipc.state import UNMAPPED


class Control(IntEnum):
    SWITCH_ON = 1 << 0
    ENABLE_VOLTAGE = 1 << 1
    NO_QUICK_STOP = 1 << 2
    ENABLE_OPERATION = 1 << 3
    START_HOMING = 1 << 4
    FAULT_RESET = 1 << 7


class Status(IntEnum):
    """The bits beside those of the `PowerState`."""

    FAULT = 1 << 3
    VOLTAGE_ENABLED = 1 << 4
    WARNING = 1 << 7
    REMOTE = 1 << 9
    TARGET_REACHED = 1 << 10
    ATTAINED = 1 << 12  # in cyclic position mode: the drive follows the target
    HOMING_ERROR = 1 << 13
    REFERENCE_VALID = 1 << 15


_STANDSTILL = 0.01  # of the axis's full speed


@compiled
def advance(drive: Drive, elapsed_ns: int) -> None:
    """Let time pass under the outputs last received."""
    drive.silence_ns += elapsed_ns
    if drive.state == PowerState.FAULT_REACTION_ACTIVE:
        if abs(drive.momentum) < _STANDSTILL * drive.rated_speed:
            drive.state = PowerState.FAULT  # 14
    elif drive.state == PowerState.NOT_READY:
        drive.state = PowerState.SWITCH_ON_DISABLED  # 1

    alarm_ticket, power_cuts = drive.alarm_ticket, drive.power_cuts
    if alarm_ticket != drive.alarm_ticket_seen:
        drive.alarm_ticket_seen = alarm_ticket
        if drive.state != PowerState.FAULT:
            drive.state = PowerState.FAULT_REACTION_ACTIVE  # 13
    cut = drive.power_off or power_cuts != drive.power_cuts_seen
    drive.power_cuts_seen = power_cuts
    if (cut or drive.silence_ns >= drive.watchdog_ns) and not drive.state & Status.FAULT:
        drive.state = PowerState.SWITCH_ON_DISABLED

    if drive.homing == Homing.RUNNING:
        _home(drive, elapsed_ns)
    if elapsed_ns > 0:
        move(drive, elapsed_ns)
    drive.following_error = int(drive.setpoint - drive.shaft)


@compiled
def receive(drive: Drive, outputs: Array[int]) -> None:
    pdo = drive.pdo
    drive.silence_ns = 0
    drive.frames += 1
    if pdo.target_pos != UNMAPPED:
        drive.target_position = wrap(read(outputs, pdo.target_pos, 4), 32)
    if pdo.target_vel != UNMAPPED:
        drive.target_velocity = wrap(read(outputs, pdo.target_vel, 4), 32)
    if pdo.max_profile_vel != UNMAPPED:
        drive.speed_limit = read(outputs, pdo.max_profile_vel, 4)
    if pdo.mode != UNMAPPED:
        drive.requested_mode = wrap(read(outputs, pdo.mode, 1), 8)

    if drive.stuck_mode != Mode.NONE:
        drive.mode = drive.stuck_mode
    elif drive.requested_mode == drive.mode or drive.requested_mode == Mode.NONE:
        drive.mode_wait_cycles = 0
    elif drive.mode_wait_cycles < drive.mode_delay_cycles:
        drive.mode_wait_cycles += 1
    else:
        drive.mode = drive.requested_mode
        drive.mode_wait_cycles = 0

    rising = 0
    if drive.controlword_every <= 1 or drive.frames % drive.controlword_every == 0:
        controlword = drive.controlword if pdo.cw == UNMAPPED else read(outputs, pdo.cw, 2)
        rising = controlword & ~drive.controlword
        drive.controlword = controlword
        _obey(drive, rising)

    enabled = drive.state == PowerState.OPERATION_ENABLED
    if drive.mode != Mode.HOMING:
        drive.homing = Homing.IDLE
        # Nothing softens a stale target. A speed limit of 0 holds the shaft, as on real drives.
        if enabled and drive.mode == Mode.CYCLIC_POSITION and drive.speed_limit != 0:
            whole = int(drive.shaft)
            drive.setpoint = whole + wrap(drive.target_position - drive.position_offset - whole, 32)
    elif enabled and rising & Control.START_HOMING:
        drive.homing = Homing.RUNNING
        drive.homing_ns = drive.homing_cycles = 0
        drive.reference_valid = False


@compiled
def _obey(drive: Drive, rising: int) -> None:
    """Take the transition that the controlword asks for, numbered as in the standard."""
    word, state = drive.controlword, drive.state
    if state & Status.FAULT:
        if state == PowerState.FAULT and rising & Control.FAULT_RESET and not drive.alarm_active:
            drive.state = PowerState.SWITCH_ON_DISABLED  # 15
    elif drive.power_off or not word & Control.ENABLE_VOLTAGE:
        drive.state = PowerState.SWITCH_ON_DISABLED  # 7, 9, 10, 12
    elif state == PowerState.QUICK_STOP_ACTIVE:
        if drive.quick_stop_option <= QuickStopOption.THEN_DISABLE:
            if abs(drive.momentum) < _STANDSTILL * drive.rated_speed:
                drive.state = PowerState.SWITCH_ON_DISABLED  # 12
        elif word & 0x0F == 0x0F and not drive.quick_stop_input:
            drive.state = PowerState.OPERATION_ENABLED  # 16
    elif drive.quick_stop_input or not word & Control.NO_QUICK_STOP:
        if state == PowerState.OPERATION_ENABLED:
            drive.state = PowerState.QUICK_STOP_ACTIVE  # 11
        else:
            drive.state = PowerState.SWITCH_ON_DISABLED  # 7, 10
    elif not word & Control.SWITCH_ON:
        drive.state = PowerState.READY_TO_SWITCH_ON  # 2, 6, 8
    elif state != PowerState.SWITCH_ON_DISABLED:
        if word & Control.ENABLE_OPERATION:
            drive.state = PowerState.OPERATION_ENABLED  # 3 with 4, 4
        else:
            drive.state = PowerState.SWITCHED_ON  # 3, 5


@compiled
def _home(drive: Drive, elapsed_ns: int) -> None:
    if drive.state != PowerState.OPERATION_ENABLED or not drive.controlword & Control.START_HOMING:
        drive.homing = Homing.IDLE
        return
    drive.homing_ns += elapsed_ns
    drive.homing_cycles += 1
    if drive.homing_method == HomingMethod.HOME_SWITCH:
        reach = drive.homing_speed * elapsed_ns * 1e-9
        drive.setpoint += clamp(drive.home_switch - drive.setpoint, reach)
        if abs(drive.home_switch - drive.shaft) > 0.25:
            return
    elif (
        drive.homing_method != HomingMethod.PRESENT_POSITION
        and drive.homing_method != HomingMethod.PRESENT_POSITION_OBSOLETE
    ):
        drive.homing = Homing.FAILED
        return
    if drive.homing_ns < drive.homing_duration_ns:
        return
    if drive.homing_fails:
        drive.homing = Homing.FAILED
    else:
        drive.homing = Homing.ATTAINED
        drive.reference_valid = True
        if not drive.homing_is_relative:
            drive.position_offset = -round(drive.shaft)
        drive.position_offset += drive.home_offset


@compiled
def transmit(drive: Drive, inputs: Array[int]) -> None:
    noise = 0
    if not drive.noiseless:
        drive.noise_seed = drive.noise_seed * 1103515245 + 12345 & 0x7FFFFFFF
        noise = (drive.noise_seed * 3 >> 31) - 1
    reading = round(drive.shaft) + noise
    drive.position = wrap(reading + drive.position_offset, 32)
    drive.absolute_count = reading + drive.encoder_origin & drive.encoder_mask
    drive.encoder_status = drive.invalid_word if drive.encoder_invalid else drive.valid_word
    drive.digital_inputs = (
        drive.inputs_without_power if drive.power_off else drive.inputs_with_power
    )
    if drive.state & Status.FAULT:
        drive.error_code = drive.alarm_ticket_seen & 0xFFFF
        drive.aux_code = drive.alarm_ticket_seen >> 16 & 0xFFFFFFFF
    else:
        drive.error_code = drive.warning_code
        drive.aux_code = drive.warning_aux_code
    drive.statusword = _statusword(drive)

    pdo = drive.pdo
    _put(inputs, pdo.mode_disp, 1, drive.mode)
    _put(inputs, pdo.sw, 2, drive.statusword)
    _put(inputs, pdo.pos, 4, drive.position)
    _put(inputs, pdo.err, 2, drive.error_code)
    _put(inputs, pdo.torque, 2, drive.torque)
    _put(inputs, pdo.velocity_actual, 4, drive.velocity)
    _put(inputs, pdo.following_error, 4, drive.following_error)
    _put(inputs, pdo.di, 4, drive.digital_inputs)
    _put(inputs, pdo.manufacturer_err, 4, drive.aux_code)
    _put(inputs, pdo.continuous_pos, 4, drive.absolute_count)
    _put(inputs, pdo.continuous_valid, 2, drive.encoder_status)
    if drive.released_byte != UNMAPPED:
        others = inputs[drive.released_byte] & ~drive.released_mask
        inputs[drive.released_byte] = others | drive.released_mask * drive.brake_open


@compiled
def _put(inputs: Array[int], offset: int, size: int, value: int) -> None:
    if offset != UNMAPPED:
        write(inputs, offset, size, value)


@compiled
def _statusword(drive: Drive) -> int:
    word = drive.state | Status.REMOTE
    if not drive.power_off:
        word |= Status.VOLTAGE_ENABLED
    if drive.warning_code != 0:
        word |= Status.WARNING
    if drive.reference_valid:
        word |= Status.REFERENCE_VALID
    if drive.mode != Mode.HOMING:
        if drive.mode == Mode.CYCLIC_POSITION and drive.state == PowerState.OPERATION_ENABLED:
            word |= Status.ATTAINED
        return word

    running = drive.homing == Homing.RUNNING
    age = drive.homing_cycles if running else 0
    stale = (running or drive.homing == Homing.IDLE) and age < drive.stale_attained_cycles
    if stale or not running:
        word |= Status.TARGET_REACHED
    if stale or drive.always_attained or drive.homing == Homing.ATTAINED:
        word |= Status.ATTAINED | Status.REFERENCE_VALID
    if drive.homing == Homing.FAILED:
        word |= Status.HOMING_ERROR
    return word
