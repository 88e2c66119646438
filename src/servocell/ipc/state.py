"""The state of the cycle.

It lives in memory that rt-control can only read, so Status costs the cycle no copy. Positions are
logical (rad or m) where they are floats, and drive counts where they are integers.
"""

from enum import IntEnum
from typing import Annotated

from servocell.contract.codes import (
    FAULT_COUNT,
    MAX_AXES,
    MAX_IO_POINTS,
    RESIDENT_PLANS,
    AlState,
    AuditReason,
    BrakeState,
    BusOperation,
    Cause,
    CommandReason,
    Commissioning,
    CoordinateReason,
    DriveState,
    Gate,
    GrantReason,
    HaltKind,
    HomeState,
    JogReason,
    MasterState,
    MotionEvent,
    MotionMode,
    MotionPhase,
    PositionState,
    TripQuantity,
)
from servocell.contract.layout import I16, U64, Array, Record, layout
from servocell.ipc.messages import Command, NoticeRing

PLAN_SLOTS = RESIDENT_PLANS + 1  # one is always free to check an upload in
UNMAPPED = -1
MAX_LOST_FRAMES = 100
MAX_HOME_ALARMS = 8


@layout
class PdoMap(Record):
    """Where each of a drive's signals lies in the process image, or UNMAPPED."""

    cw: I16
    target_pos: I16
    mode: I16
    target_vel: I16
    max_profile_vel: I16
    sw: I16
    pos: I16
    mode_disp: I16
    err: I16
    torque: I16
    velocity_actual: I16
    following_error: I16
    di: I16
    manufacturer_err: I16
    continuous_pos: I16
    continuous_valid: I16


@layout
class Limits(Record):
    scale: float  # counts per unit, with the sign
    min_position: float
    max_position: float
    max_velocity: float
    max_acceleration: float  # 0 where none is declared
    jog_acceleration: float
    halt_acceleration: float
    max_jerk: float  # these two are all but infinite where none is declared
    jog_jerk: float
    stream_tolerance: float
    speed_cap_counts_per_s: int
    target_lead_counts: float
    following_error_counts: float
    following_error_timeout_ns: int
    lag_allowance_s: float
    completion_counts: float
    completion_timeout_ns: int
    alignment_counts: float


@layout
class Feedback(Record):
    """The last fresh inputs. A signal that is not mapped stays 0."""

    time_ns: int  # when they were sampled; 0 until the first
    span_ns: int  # since the sample before,
    step: int  # and the counts moved meanwhile
    position: int
    statusword: int
    state: DriveState
    mode: int
    error_code: int
    manufacturer_error: int
    torque: int
    velocity: int
    following_error: int
    inputs: int


class AlarmVerdict(IntEnum):
    PENDING = 0
    RESETTABLE = 1
    BARRED = 2  # no reset may be tried
    TOLERATED = 3


@layout
class Alarm(Record):
    active: bool  # the drive shows an error code, and it is not a tolerated one
    undecided: bool  # and housekeeping has yet to say what it is
    judged: bool  # the profile bars or tolerates some alarms,
    tolerates: bool  # of which this is the second
    faulted: bool
    error_code: int
    epoch: int  # rises when either of those two changes
    verdict: AlarmVerdict
    reset_interval_ns: int
    next_reset_ns: int  # no edge before this


@layout
class Brake(Record):
    state: BrakeState
    present: bool
    gravity: bool
    powered: bool
    has_reference: bool
    changed_ns: int
    reference: int
    coast_counts: float  # how far it may run on, from its speed when power went
    release_delay_ns: int
    hold_delay_ns: int
    hold_counts: int
    settling_counts: int
    signal_byte: int  # in the process image, or UNMAPPED
    signal_mask: int


@layout
class Watchdog(Record):
    """The collision watchdog, and the peaks since Arm."""

    armed: bool
    sustained_cycles: int  # 0 where it is off
    max_torque: int
    max_error_counts: int
    lag_allowance_s: float
    samples: int
    torque_cycles: int
    error_cycles: int
    peak_torque: int
    peak_error_counts: int
    peak_drive_velocity: int
    peak_drive_error_counts: int
    trips: int
    trip_quantity: TripQuantity
    trip_cycles: int
    trip_peak_torque: int
    trip_peak_error_counts: int


@layout
class Encoder(Record):
    """The absolute encoder, and whether it still vouches for the drive's position."""

    present: bool
    cyclic: bool
    source_valid: bool
    calibrated: bool  # it has been homed or restored, whatever happened since
    trusted: bool
    reason: CoordinateReason
    position_state: PositionState
    epoch: int
    counts: int  # the last reading,
    paired_position: int  # the drive's position at that moment,
    read_ns: int  # and its time; 0 for never
    origin: int  # counts − position, fixed by Home
    bits: int
    validity_mask: int
    validity_value: int
    max_speed_counts_per_s: float
    max_error_counts: int
    audit_reason: AuditReason
    audit_started_ns: int
    audit_completed_ns: int
    audit_verified_ns: int
    audit_error_counts: int


@layout
class Axis(Record):
    index: int
    bit: int
    fresh: bool
    powering: bool  # the enable sequence is being sent
    powered: bool  # and it has reached Operation enabled
    released: bool  # and the brake has opened
    settled: bool
    require_home: bool
    native_home: bool
    external_enable_high: bool
    external_enable_mask: int
    readiness: Gate
    al_state: AlState
    feedback: Feedback
    position: float  # commanded
    velocity: float
    target: int  # what this cycle sends
    target_velocity: int
    sent_target: int  # what the last one sent
    controlword: int
    mode: int
    home_offset: int  # logical position = (counts + home_offset) / scale
    rate_credit: float
    lagging_ns: int  # how long the following error has lasted; −1 while it is in bounds
    waiting_ns: int  # how long the drive has kept us waiting for power or its brake
    acceleration: float  # of a jog or stream
    request: float  # the velocity that it asks for
    goal: float  # a stream's target, at the moment of its capture
    braking: float  # the acceleration and jerk at which a stop from here stays inside the travel
    braking_jerk: float
    next_position: float  # a step that may yet be dropped
    next_velocity: float
    next_acceleration: float
    next_braking: float
    next_braking_jerk: float
    alignment_from: float
    limits: Limits
    commissioning_limits: Limits  # slower, and with a travel of its own for each such jog
    commissioning_distance: float
    pdo: PdoMap
    brake: Brake
    watchdog: Watchdog
    encoder: Encoder
    alarm: Alarm
    home_state: HomeState
    home_abort_code: int
    leave_fault_ns: int
    home_alarm_count: int
    home_alarms: Annotated[Array[int], MAX_HOME_ALARMS]  # error codes that invalidate Home


@layout
class Grant(Record):
    """The core's own copy of the lease."""

    active: bool
    clock_regressed: bool
    generation: int
    capability: Annotated[Array[int], 2]
    deadline_ns: int
    mask: int
    reason: GrantReason
    ticket: int  # the sequence of the last acquire or renew
    stop_id: int
    connection_id: int  # 0 while rt-control is away
    heartbeat_ns: int
    heartbeat_seen: int


@layout
class Plan(Record):
    handle: int  # 0 while the slot is free
    mask: int
    points: int
    has_markers: bool


@layout
class Motion(Record):
    mode: MotionMode
    phase: MotionPhase
    mask: int
    handle: int
    sequence: int
    point: int
    points_left: int
    last_event: MotionEvent
    done: bool
    stale_command: bool
    slot: int
    start_ns: int  # when it began; for a plan, when its alignment was over
    plan_ns: float
    alignment_ns: int  # the length of the alignment move; 0 once it is over
    settling_ns: int  # since the last point; −1 before it
    next_marker: int
    halt: HaltKind  # of this motion, kept after it ends
    rate: float  # plan time per unit of real time
    speed: float  # the rate that was asked for,
    paused: bool  # unless this is set
    ramp_end_ns: int  # when the stop ramp must be over; 0 without one


@layout
class Jog(Record):
    generation: int
    open: bool
    has_input: bool
    ramping: bool
    legacy: bool
    stream: bool
    commissioning: bool  # it has powered its one axis, which may lack Home
    control_accepted: bool
    mask: int
    ticket: int  # the sequence of the last begin or end
    control_reason: JogReason
    update_reason: JogReason
    state_reason: JogReason
    end_reason: JogReason
    speed_scale: float  # what keeps the input within the velocity limits
    scale_ppm: int
    rise_s: float  # the longest that an axis takes to reach its jog acceleration
    source_sequence: U64
    origin_ns: int
    deadline_ns: int
    observed_sequence: U64  # of the last input, accepted or not
    observed_origin_ns: int
    observed_ns: int
    resting_ns: int  # how long a commissioning jog's axis has stood at its last target


@layout
class Home(Record):
    phase: Commissioning
    sequence: int  # of the request, which names the job
    mask: int
    service_mask: int  # the axis that the procedure is driving
    rezeroing_mask: int  # the same, but kept while the job drains: its zero may yet move
    controlword: int
    mode: int


@layout
class Latch(Record):
    """One fault bit, and the first thing that tripped it."""

    mask: int
    rehome_mask: int
    time_ns: int
    axis: int  # −1 for the whole group
    value: float  # against its bound: logical units, or ‰ for torque and ns for lateness
    bound: float


@layout
class Reset(Record):
    active: bool
    command: Command
    cycles: int
    delayed_ns: int  # before the pulse
    waited_ns: int  # since the pulse
    pulse_mask: int  # the axes that may be given it
    sequence: int  # of the last reset that was judged, with what it considered:
    refused: bool
    masks: Annotated[Array[int], FAULT_COUNT]
    rehome_masks: Annotated[Array[int], FAULT_COUNT]


@layout
class Bus(Record):
    ready: bool  # stays true while lost frames are ridden through
    fresh: bool
    fresh_mask: int
    wkc_actual: int
    wkc_expected: int
    master_state: MasterState
    failed_operation: BusOperation
    failure_code: int
    lost_in_a_row: int
    lost_frames: int
    max_lost_in_a_row: int
    max_lost_per_1000: int
    lost_cycles: Annotated[Array[int], MAX_LOST_FRAMES + 1]


@layout
class Clock(Record):
    """The cycle against the reference clock of a live bus. It changes between steps."""

    locked: bool
    counting: bool
    cycle_ns: int
    host_ns: int  # when the last reading was taken; 0 without one
    time_ns: int  # that reading
    error_ns: int  # how far past a whole cycle the reference was when the host was due to wake
    drift: float  # by how much the reference runs faster
    correction_ns: int
    steady: int
    pulse: int
    frames: int  # sent since that reading
    slips: int  # SYNC0 periods in OP with no frame, or with one too many


@layout
class Output(Record):
    wire_mask: int
    readback_mask: int
    lifetime_ns: int
    torch: bool
    commanded: bool
    readback: bool
    expiry_ns: int  # the intent lasts until then; 0 for off
    changed_ns: int
    steady_cycles: int  # exchanges since the command changed
    marker_sample_ns: int
    marker_cycle: int


@layout
class Io(Record):
    configured: bool
    armed: bool
    valid: bool
    reason: CommandReason
    input_word: int  # by wire bit, before polarity
    output_word: int
    observed_ns: int
    stop_cycle: int
    marker_slack_ns: int  # host stalls that markers forgive; 0 on a live cell
    active_low_mask: int
    fast_mask: int
    input_byte: int
    output_byte: int
    output_count: int
    outputs: Annotated[Array[Output], MAX_IO_POINTS]


@layout
class DriveFacts(Record):
    """What housekeeping has read over the mailbox. The cycle never looks here."""

    revision: int
    revision_valid: bool
    serial: int
    serial_valid: bool
    alarm_error_code: int  # the error code that `alarm_aux` was read for; 0 for none
    alarm_aux: int
    restored_home_epoch: int
    needs_power_cycle: bool  # before a start-up value that was changed takes effect


@layout
class Cell(Record):
    version: int  # odd while the cycle is writing
    now_ns: int
    elapsed_ns: int  # since the last cycle
    witnessed_ns: int  # the same, less any stall of the host: time that the drives had to answer
    cycle: int  # also the sequence of this cycle's telemetry record
    recorded: int  # the newest complete telemetry record
    lateness_ns: int
    generation: int
    live: bool
    armed: bool
    axis_count: int
    all_axes: int
    enable_mask: int
    verified_mask: int
    home_mask: int
    fault_mask: int
    fault_bits: int
    configuration_epoch: int
    home_epoch: int
    culprit: int  # the axis that failed the last gate, or −1
    pending: Cause  # an inhibit that this cycle still has to carry out
    pending_axis: int
    cause: Cause
    cause_axis: int
    cause_ns: int
    commands_taken: int
    jog_inputs_taken: int
    reports_taken: int
    cycle_ns: int
    max_lateness_ns: int
    max_lease_ns: int
    max_input_age_ns: int
    enable_timeout_ns: int
    release_slack_ns: int
    grant: Grant
    motion: Motion
    jog: Jog
    home: Home
    bus: Bus
    clock: Clock
    io: Io
    axes: Annotated[Array[Axis], MAX_AXES]
    plans: Annotated[Array[Plan], PLAN_SLOTS]
    latches: Annotated[Array[Latch], FAULT_COUNT]
    reset: Reset
    facts: Annotated[Array[DriveFacts], MAX_AXES]
    notices: NoticeRing
