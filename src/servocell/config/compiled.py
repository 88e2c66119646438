"""A machine with every default, profile and URDF value resolved: all that the daemons read.

Positions are logical (rad or m) unless a name ends in `_counts`. The file schema reuses the
structs that a file states as they are, which is why those carry ranges and defaults.
"""

from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from servocell.contract.codes import MAX_HOME_MS

INT32_MAX = 2**31 - 1
STATUS_TIMEOUT_MS = 10_000  # for a drive in its Home to do as it is told

U8 = Annotated[int, Meta(ge=0, le=0xFF)]
U16 = Annotated[int, Meta(ge=0, le=0xFFFF)]
U32 = Annotated[int, Meta(ge=0, le=0xFFFFFFFF)]
Nonzero16 = Annotated[int, Meta(ge=1, le=0xFFFF)]
SyncManager = Annotated[int, Meta(ge=0, le=15)]
Mode = Annotated[int, Meta(ge=-128, le=127)]
SignalBit = Annotated[int, Meta(ge=0, le=31)]
HomeMs = Annotated[int, Meta(ge=1, le=MAX_HOME_MS)]
Text = Annotated[str, Meta(max_length=1000)]
ObjectType = Literal["u8", "i8", "u16", "i16", "u32", "i32"]
Polarity = Literal["active_high", "active_low"]


class Value(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are left out when stored or digested, so a later field changes no old digest."""


class DriveObject(Value):
    index: Nonzero16
    subindex: U8
    type: ObjectType

    def decode(self, data: bytes) -> int:
        """Some drives pad every short value to four bytes, with zeros even if it is negative."""
        own = data if any(data[self.size :]) else data[: self.size]
        return int.from_bytes(own, "little", signed=self.type[0] == "i")

    def encode(self, value: int) -> bytes:
        return value.to_bytes(self.size, "little", signed=self.type[0] == "i")

    @property
    def size(self) -> int:
        return int(self.type[1:]) // 8


class PdoEntry(Value):
    """One that the core reads or writes starts on a byte. Object 0 is padding."""

    semantic: str  # "" for an entry that only takes up room
    index: U16
    subindex: U8
    bits: Annotated[int, Meta(ge=1, le=255)]
    value: int = 0  # what an unnamed output carries in every frame, such as a torque limit


class Pdo(Value):
    index: Nonzero16
    entries: Annotated[int, Meta(ge=1, le=254)]  # how many of the layout's, in turn, it holds


class PdoMapping(msgspec.Struct, frozen=True):
    index: int
    fixed: bool
    entries: tuple[PdoEntry, ...]


class EtherCat(Value, kw_only=True):
    vendor_id: U32
    product_code: U32
    revision_no: U32 = 0
    rx_pdo: Nonzero16 = 0x1600
    tx_pdo: Nonzero16 = 0x1A00
    rx_sync: SyncManager = 2
    tx_sync: SyncManager = 3
    dc_quantum_ns: U32 = 0
    dc_assign_activate: U16 = 0x0300
    rx_layout: tuple[PdoEntry, ...]
    tx_layout: tuple[PdoEntry, ...]
    rx_pdos: tuple[Pdo, ...] = ()  # in place of rx_pdo, where the layout spans several
    tx_pdos: tuple[Pdo, ...] = ()
    fixed_pdos: tuple[Nonzero16, ...] = ()  # mappings that are only ever verified
    fixed_assignment: bool = False  # likewise 0x1C12 and 0x1C13
    module_idents: tuple[U32, ...] = ()  # for 0xF030, before the PDOs are assigned
    complete_access: bool = False  # write each mapping and assignment in one SDO
    overlapping_map: bool = False  # inputs and outputs share logical addresses
    separate_read_write: bool = False  # LRD and LWR in place of LRW
    sync0_shift_ns: Annotated[int, Meta(ge=-(10**7), le=10**7)] = 0  # from mid-cycle
    mode_by_sdo: bool = False  # whichever of 0x6060 and 0x6061 is not in a PDO goes by SDO

    @property
    def rx_mappings(self) -> tuple[PdoMapping, ...]:
        return self._mappings(self.rx_pdo, self.rx_pdos, self.rx_layout)

    @property
    def tx_mappings(self) -> tuple[PdoMapping, ...]:
        return self._mappings(self.tx_pdo, self.tx_pdos, self.tx_layout)

    @property
    def output_bytes(self) -> int:
        return (sum(entry.bits for entry in self.rx_layout) + 7) // 8

    @property
    def input_bytes(self) -> int:
        return (sum(entry.bits for entry in self.tx_layout) + 7) // 8

    def _mappings(
        self, only: int, several: tuple[Pdo, ...], layout: tuple[PdoEntry, ...]
    ) -> tuple[PdoMapping, ...]:
        entries = iter(layout)
        return tuple(
            PdoMapping(pdo.index, pdo.index in self.fixed_pdos, tuple(islice(entries, pdo.entries)))
            for pdo in several or (Pdo(only, len(layout)),)
        )


class SetMode(Value, tag_field="op", tag="set_mode"):
    value: Mode


class RestoreMode(Value, tag_field="op", tag="restore_mode"):
    value: Mode


class WriteSdo(DriveObject, tag_field="op", tag="write_sdo"):
    value: int


class WaitSdo(DriveObject, tag_field="op", tag="wait_sdo"):
    value: int


class ControlwordSequence(Value, tag_field="op", tag="controlword_sequence"):
    values: Annotated[tuple[U16, ...], Meta(min_length=1, max_length=8)]


class WaitStatusword(Value, tag_field="op", tag="wait_statusword"):
    all_set_mask: U16
    all_clear_mask: U16
    timeout_ms: HomeMs = STATUS_TIMEOUT_MS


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
    steady_state_mode: Mode
    commissioning_mode: Mode
    truth_source: DriveObject
    transaction: Annotated[tuple[HomeStep, ...], Meta(min_length=1, max_length=64)]

    @property
    def seeking_ms(self) -> int:
        """The time allowed to the waits that are longer than usual."""
        waits = (step.timeout_ms for step in self.transaction if isinstance(step, WaitStatusword))
        return sum(wait_ms for wait_ms in waits if wait_ms > STATUS_TIMEOUT_MS)


class StartupWrite(DriveObject):
    key: str
    value: int
    needs_power_cycle: bool = False  # a changed value acts only after one


class RefusedValue(Value):
    """One that a drive would take at start-up, and that the core cannot work with."""

    value: int
    why: Text


class Motor(Value):
    counts_per_rev: Annotated[int, Meta(ge=1, le=INT32_MAX)]
    rated_rpm: U32
    max_rpm: U32


class Signal(Value):
    """One bit of a cyclic input."""

    semantic: str
    bit: SignalBit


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

    index: Nonzero16
    low_subindex: U8
    high_subindex: U8
    name: Text = ""
    identity_name: Text = ""
    version: U32 = 0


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


class Alarm(Value, kw_only=True):
    code: Text
    text: Text = ""
    error_code: Nonzero16
    aux_code: U16 | None = None
    resettable: bool = True
    invalidates_home: bool = False
    warning: bool = False  # shows in 0x603F without entering Fault


class RecoveryStep(DriveObject):
    """One write of a recipe that is run with the core stopped."""

    value: int
    wait_ms: Annotated[int, Meta(ge=0, le=60_000)] = 0
    failure_value: int | None = None  # read back after the wait, this means that it failed
    clear_within_ms: Annotated[int, Meta(ge=0, le=60_000)] = 0  # then no alarm may be left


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
    min_reset_interval_ms: int = 0
    reset_only_listed: bool = False  # no reset unless the exact pair of codes is resettable
    tolerated_alarms: tuple[Alarm, ...] = ()  # on this axis, these exact pairs count as no alarm
    encoder_recovery: tuple[RecoveryStep, ...] = ()


class ExternalEnable(Value):
    bit_index: SignalBit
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
    max_jerk: float | None
    jog_jerk: float | None
    stream_tolerance: float  # how far from the held position a stream may begin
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
    urdf_joint: str | None = None
    start_alignment_floor_counts: int = 0  # the profile's, where there is no `encoder` to hold it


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
    ethercat: EtherCat | None = None  # its two entries are `outputs` and `inputs`


class UnusedSlave(Value):
    slave_position: U16
    vendor_id: U32
    product_code: U32
    revision: U32 | None = None


class BusBringup(Value):
    startup_passive_ms: U32 = 0
    wait_before_safeop_ms: U32 = 250
    preop_safeop_timeout_ms: U32 = 5000
    safeop_op_timeout_ms: U32 = 5000
    explicit_pdo_config: bool = False
    disable_output_watchdog: bool = False
    no_dc: bool = False


class Bus(Value):
    unknown_slaves: Literal["refuse", "hold"]
    unused_slaves: tuple[UnusedSlave, ...]
    lost_frames_in_a_row: int
    lost_frames_span_ns: int
    lost_frames_per_1000_cycles: int  # at most 100
    bringup: BusBringup = field(default_factory=BusBringup)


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
    meshes: dict[str, str] = {}  # a mesh's filename in the URDF → its resource's path


class Dumps(Value):
    """The budget for saved telemetry."""

    dump_count: Annotated[int, Meta(ge=1, le=100)] = 20
    dump_bytes: Annotated[int, Meta(ge=529_680, le=2**50)] = 512 << 20
    directory: Annotated[str, Meta(pattern="^/", description="an absolute path")] | None = None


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
    interface: str | None = None
    dumps: Dumps = field(default_factory=Dumps)
    deployment: dict[str, Any] = {}  # what the file says of its host; only ever digested

    @property
    def axis_mask(self) -> int:
        return (1 << len(self.axes)) - 1
