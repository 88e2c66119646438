"""A simulated CiA402 drive with its motor and load: everything it knows, in one record.

`firmware` and `mechanics` advance the record and `objects` serves it by SDO. Lengths are in counts.
"""

from enum import IntEnum
from typing import Annotated

from servocell.config.compiled import Axis
from servocell.contract.codes import AlState
from servocell.contract.layout import Array, Record, layout
from servocell.cycle.placement import Placement
from servocell.ipc.state import UNMAPPED, PdoMap

STORED_OBJECTS = 128
WATCHDOG_NS = 1_000_000_000  # outlasts any stall of the host that the core itself tolerates


class PowerState(IntEnum):
    """Each value is the state's own bits of the statusword."""

    NOT_READY = 0x00
    SWITCH_ON_DISABLED = 0x40
    READY_TO_SWITCH_ON = 0x21
    SWITCHED_ON = 0x23
    OPERATION_ENABLED = 0x27
    QUICK_STOP_ACTIVE = 0x07
    FAULT_REACTION_ACTIVE = 0x0F
    FAULT = 0x08


class Mode(IntEnum):
    NONE = 0
    HOMING = 6
    CYCLIC_POSITION = 8


class Homing(IntEnum):
    IDLE = 0
    RUNNING = 1
    ATTAINED = 2
    FAILED = 3


class HomingMethod(IntEnum):
    HOME_SWITCH = 19
    PRESENT_POSITION_OBSOLETE = 35
    PRESENT_POSITION = 37


class QuickStopOption(IntEnum):
    THEN_DISABLE = 2
    THEN_HOLD = 6


@layout
class StoredObjects(Record):
    """The values of objects that differ from their defaults and have no field of their own."""

    count: int
    addresses: Annotated[Array[int], STORED_OBJECTS]  # index << 8 | subindex
    values: Annotated[Array[int], STORED_OBJECTS]


@layout
class Drive(Record):
    __slots__ = ()  # A misspelt quirk is then an error, not a test that proves nothing.

    # Quirks, which a test may set at any time.
    mode_delay_cycles: int  # a new mode takes effect, and shows, this much later
    stuck_mode: int  # unless 0, the mode whatever is asked
    controlword_every: int  # look at the controlword only in every Nth frame
    homing_duration_ns: int  # the least time that homing takes
    stale_attained_cycles: int  # show an old success (bits 10, 12, 15) until N cycles into homing
    always_attained: bool  # bits 12 and 15 never drop in homing mode: only bit 10 shows progress
    homing_fails: bool
    brake_failed: bool  # it closes, and holds nothing
    noiseless: bool
    encoder_invalid: bool  # shown in `continuous_valid`; an encoder read by SDO aborts
    quick_stop_input: bool  # a quick stop that the controlword did not ask for
    warning_code: int  # shown as the error code, without Fault
    warning_aux_code: int
    position_offset: int  # position − shaft, which homing sets: add to slip the position alone
    encoder_origin: int  # absolute count − shaft: add to slip the absolute count alone
    al_state: AlState  # SAFEOP ignores the outputs; below that the inputs freeze too
    brake_opening_ns: int
    brake_closing_ns: int
    watchdog_ns: int

    # Injected from another thread. Each is one word, which `exchange` only reads.
    alarm_ticket: int  # a serial number << 48 | aux code << 16 | error code
    power_cuts: int  # counted, so that one shorter than a cycle still acts
    push_total: float
    alarm_active: bool
    power_off: bool
    blocked: bool

    # What the axis is built of.
    has_brake: bool
    down: float  # the direction in which gravity pulls, ±1, or 0
    end_stop: float  # where a falling shaft lands
    brake_sag: float  # the play that gravity takes up as the brake closes
    home_switch: float
    rated_speed: float
    rated_acceleration: float
    unpowered_speed: float  # of a push or a fall
    encoder_mask: int
    valid_word: int
    invalid_word: int
    inputs_with_power: int
    inputs_without_power: int
    released_byte: int  # of the brake's signal in the inputs, or UNMAPPED
    released_mask: int
    pdo: PdoMap

    # As last received.
    controlword: int
    target_position: int
    target_velocity: int
    speed_limit: int
    requested_mode: int  # a `Mode`, or one in which this drive only holds still
    home_offset: int
    homing_method: HomingMethod
    homing_speed: int
    homing_is_relative: int  # 1: add the offset to the position, in place of replacing it
    quick_stop_option: QuickStopOption

    # As last sampled.
    statusword: int
    position: int
    velocity: int
    torque: int
    following_error: int
    mode: int
    error_code: int
    aux_code: int
    digital_inputs: int
    absolute_count: int
    encoder_status: int

    # The firmware's own state.
    state: PowerState
    frames: int
    silence_ns: int  # since the last outputs
    mode_wait_cycles: int
    alarm_ticket_seen: int
    power_cuts_seen: int
    homing: Homing
    homing_ns: int
    homing_cycles: int
    noise_seed: int
    reference_valid: bool

    # The mechanics.
    brake_open: bool
    brake_moving_ns: int
    shaft: float  # the true pose, which neither homing nor a slip changes
    setpoint: float  # where the servo wants the shaft
    momentum: float  # the speed at which the shaft would carry on by itself
    smoothed_speed: float
    pushed: float

    stored: StoredObjects


def build(drive: Drive, axis: Axis, placement: Placement, index: int) -> None:
    """Size and wire the drive for its axis, leaving its pose and its memory alone."""
    scale = axis.counts_per_unit * axis.sign
    drive.pdo = placement.pdo_map(index)
    drive.rated_speed = axis.max_velocity * axis.counts_per_unit
    acceleration = max(axis.max_acceleration or 0, axis.jog_acceleration)
    drive.rated_acceleration = acceleration * axis.counts_per_unit
    drive.unpowered_speed = drive.rated_speed / 2
    drive.end_stop = (axis.min_position - 0.05 * (axis.max_position - axis.min_position)) * scale

    drive.encoder_mask = -1
    if encoder := axis.encoder:
        drive.unpowered_speed = min(
            drive.unpowered_speed, encoder.maximum_physical_speed_counts_per_second / 2
        )
        drive.encoder_mask = (1 << encoder.bits) - 1
        drive.valid_word = encoder.validity_value
        drive.invalid_word = encoder.validity_value ^ encoder.validity_mask

    drive.inputs_with_power = drive.inputs_without_power = 0
    if servo_on := axis.external_enable:
        active_high = servo_on.polarity == "active_high"
        drive.inputs_with_power = active_high << servo_on.bit_index
        drive.inputs_without_power = (not active_high) << servo_on.bit_index

    drive.has_brake = axis.brake is not None
    drive.down = 0
    drive.released_byte = UNMAPPED
    if brake := axis.brake:
        drive.down = -axis.sign * brake.gravity_axis
        # The brake is one that its declared delays and tolerance suit.
        drive.brake_opening_ns = min(brake.release_delay_ms, 80) * 500_000
        drive.brake_closing_ns = min(brake.hold_delay_ms, 100) * 800_000
        drive.brake_sag = min(3, brake.hold_tolerance_counts // 4)
        if signal := brake.released_signal:
            drive.released_byte = placement.drives[index][signal.semantic] + signal.bit // 8
            drive.released_mask = 1 << signal.bit % 8


def switch_on(drive: Drive, axis: Axis) -> None:
    """Start a new, built drive: at rest at the axis's home position, with factory settings."""
    drive.encoder_origin = 10_000_019 * (axis.slave_position + 1)
    put_shaft(drive, round(axis.home_position * axis.counts_per_unit * axis.sign))
    drive.home_switch = drive.shaft + round(drive.unpowered_speed / 10)
    drive.noise_seed = axis.slave_position
    drive.al_state = AlState.OP
    drive.statusword = drive.state = PowerState.SWITCH_ON_DISABLED
    drive.mode = drive.requested_mode = Mode.CYCLIC_POSITION
    drive.speed_limit = 0xFFFFFFFF
    drive.homing_method = HomingMethod.PRESENT_POSITION
    drive.homing_speed = min(round(drive.unpowered_speed), 0xFFFFFFFF)
    drive.homing_duration_ns = 30_000_000
    drive.quick_stop_option = QuickStopOption.THEN_DISABLE
    drive.controlword_every = 1
    drive.watchdog_ns = WATCHDOG_NS


def put_shaft(drive: Drive, position: int) -> None:
    """Put the shaft where the drive reads that position, even by SDO before the next frame."""
    drive.shaft = drive.setpoint = shaft = position - drive.position_offset
    drive.position = position
    drive.absolute_count = shaft + drive.encoder_origin & drive.encoder_mask
