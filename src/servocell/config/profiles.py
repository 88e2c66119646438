"""A drive profile: what its file may say, and the rules that hold whatever the axis."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, field

from servocell.config import pdo
from servocell.config.compiled import (
    U8,
    U16,
    Alarm,
    AnchorSource,
    DriveObject,
    DriveProfile,
    EtherCat,
    Motor,
    NativeHome,
    Nonzero16,
    ObjectType,
    RecoveryStep,
    RefreshTruth,
    RefusedValue,
    StartupWrite,
    Text,
    Value,
    WaitSdo,
    WaitStatusword,
    WriteSdo,
)
from servocell.config.decoding import decode
from servocell.config.digests import canonical, sha256
from servocell.config.documents import Document
from servocell.config.errors import Place, claim, printable, suggestion
from servocell.config.library import Found
from servocell.config.schema import BrakeTable, Counts, LagMs, Positive, Sign, WatchdogTable

MAX_STARTUP_WRITES = 32
MAX_HOME_ALARMS = 8
CSP_MODE = 8

# Keys of other controllers' profiles that set nothing here, by the table that holds them.
_IGNORED = {
    (): (
        "id",
        "jog",
        "monitor",
        "absolute_feedback",
        "absolute_pair_field",
        "encoder_battery_absent_alarm_tolerance",
    ),
    ("fault_reset",): ("not_reset",),
    ("native_home",): ("profile_id",),
    ("native_home", "truth_source"): ("kind",),
}
# CiA402's position sensor fault, assumed for a profile that does not list it.
_ENCODER_FAULT = Alarm(
    code="0x7305", text="Encoder fault", error_code=0x7305, invalidates_home=True
)
# The object that the aux codes of `fault_reset.resettable_alarms` are values of.
_RESETTABLE_AUX_SOURCE = DriveObject(0x203F, 0, "u32")

Duration = Annotated[int, Meta(ge=1, le=60 * 10**9)]


class Address(Value):
    index: Nonzero16
    subindex: U8


class StartupSetting(Value):
    type: ObjectType
    object: Address
    min: int | None = None
    max: int | None = None
    effective: Text | None = None
    env_var: Text | None = None
    refused: tuple[RefusedValue, ...] = ()
    changes_lag: bool = False


class Evidence(Value):
    source: Literal["pdo", "a6ec_sdo"]
    maximum_physical_speed_counts_per_second: Annotated[int, Meta(ge=1, le=2**53)]
    maximum_acquisition_age_ns: Duration
    maximum_feedback_error_counts: Counts
    maximum_anchor_error_counts: Counts
    start_alignment_floor_counts: Counts = 50
    bits: Annotated[int, Meta(ge=8, le=64)] | None = None
    validity_mask: U16 | None = None
    validity_value: U16 | None = None
    sample_interval_ns: Duration | None = None
    maximum_acquisition_duration_ns: Duration | None = None
    anchor_source: AnchorSource | None = None


class FaultReset(Value):
    leave_fault_ms: Annotated[int, Meta(ge=1, le=500)] = 200
    min_interval_ms: Annotated[int, Meta(ge=0, le=60_000)] = 0
    only_listed: bool = False
    resettable_alarms: Annotated[tuple[Alarm, ...], Meta(max_length=1024)] = ()


class ProfileFile(Value):
    ethercat: EtherCat
    schema_version: Literal[1] = 1
    simulation_only: bool = False
    max_acceleration: Positive | None = None
    motor: Motor | None = None
    lag_allowance_ms: LagMs = 0
    home_truth_sign: Sign | None = None
    native_home: NativeHome | None = None
    startup_schema: dict[str, StartupSetting] = field(default_factory=dict)
    startup_defaults: dict[str, int] = field(default_factory=dict)
    brake: BrakeTable = field(default_factory=BrakeTable)
    collision_watchdog: WatchdogTable | None = None
    coordinate_evidence: Evidence | None = None
    fault_reset: FaultReset = field(default_factory=FaultReset)
    alarm_aux_source: DriveObject | None = None
    alarms: Annotated[tuple[Alarm, ...], Meta(max_length=1024)] = ()
    tolerated_without_battery: tuple[Text, ...] = ()  # the codes of some of `alarms`
    encoder_recovery: Annotated[tuple[RecoveryStep, ...], Meta(max_length=16)] = ()


class Profile(NamedTuple):
    file: ProfileFile
    compiled: DriveProfile
    at: Place

    def startup_writes(self, overrides: dict[str, int], at: Place) -> tuple[StartupWrite, ...]:
        """The profile's defaults and an axis's own values, in the order of the schema."""
        _check_startup(overrides, self.file.startup_schema, at)
        values = self.file.startup_defaults | overrides
        if len(values) > MAX_STARTUP_WRITES:
            raise at.error(f"makes {len(values)} writes; at most {MAX_STARTUP_WRITES} are allowed")
        return tuple(
            StartupWrite(
                setting.object.index,
                setting.object.subindex,
                setting.type,
                key,
                value,
                needs_power_cycle=setting.effective == "power_cycle",
            )
            for key, setting in self.file.startup_schema.items()
            if (value := values.get(key)) is not None
        )


def load_profile(found: Found) -> Profile:
    at = found.at
    file = decode(_without_ignored(found.document), ProfileFile, at)
    pdo.check_sync_managers(file.ethercat, at / "ethercat")
    pdo.check_layouts(file.ethercat, at / "ethercat")
    _check_startup(file.startup_defaults, file.startup_schema, at / "startup_defaults")
    objects: dict[object, Place] = {}
    for key, setting in file.startup_schema.items():
        address = f"0x{setting.object.index:04X}:{setting.object.subindex:02X}"
        claim(objects, address, at / "startup_schema" / key / "object")
    if file.native_home:
        if file.home_truth_sign is None:
            raise (at / "home_truth_sign").error("missing; native_home needs it: give 1 or -1")
        _check_home(file.native_home, at / "native_home")
    if file.coordinate_evidence:
        _check_evidence(file.coordinate_evidence, file.ethercat, at / "coordinate_evidence")
    aux_source = file.alarm_aux_source
    if aux_source is None and file.fault_reset.resettable_alarms:
        aux_source = _RESETTABLE_AUX_SOURCE
    compiled = DriveProfile(
        name=found.name,
        sha256=sha256(canonical(file)),
        ethercat=file.ethercat,
        native_home=file.native_home,
        home_truth_sign=file.home_truth_sign or 1,
        lag_allowance_ms=file.lag_allowance_ms,
        leave_fault_ms=file.fault_reset.leave_fault_ms,
        alarm_aux_source=aux_source,
        alarms=_alarms(file, aux_source, at),
        min_reset_interval_ms=file.fault_reset.min_interval_ms,
        reset_only_listed=file.fault_reset.only_listed or bool(file.fault_reset.resettable_alarms),
        encoder_recovery=file.encoder_recovery,
    )
    for index, recovery in enumerate(file.encoder_recovery):
        here = at / "encoder_recovery" / index / "value"
        _check_range(recovery.value, *_type_range(recovery.type), here)
    codes = [alarm.code for alarm in compiled.alarms if alarm.warning]
    for index, code in enumerate(file.tolerated_without_battery):
        if code not in codes:
            here = at / "tolerated_without_battery" / index
            raise here.refuse(code, f"not a warning among the alarms; {suggestion(code, codes)}")
    return Profile(file, compiled, at)


def _without_ignored(table: Document, path: tuple[str, ...] = ()) -> Document:
    return {
        key: _without_ignored(value, (*path, key)) if isinstance(value, dict) else value
        for key, value in table.items()
        if key not in _IGNORED.get(path, ())
    }


def _check_range(value: int, least: int, most: int, at: Place) -> None:
    if not least <= value <= most:
        raise at.refuse(value, f"must be a whole number from {least} to {most}")


def _type_range(kind: ObjectType) -> tuple[int, int]:
    size = 1 << int(kind[1:])
    least = -size // 2 if kind[0] == "i" else 0
    return least, least + size - 1


def _check_startup(values: dict[str, int], schema: dict[str, StartupSetting], at: Place) -> None:
    for key, value in values.items():
        setting = schema.get(key)
        if setting is None:
            problem = f"not in the profile's startup_schema; {suggestion(key, schema)}"
            raise (at / key).refuse(value, problem)
        least, most = _type_range(setting.type)
        least = least if setting.min is None else max(least, setting.min)
        most = most if setting.max is None else min(most, setting.max)
        _check_range(value, least, most, at / key)
        for refused in setting.refused:
            if value == refused.value:
                raise (at / key).refuse(value, printable(refused.why))


def _check_home(home: NativeHome, at: Place) -> None:
    if home.steady_state_mode != CSP_MODE:
        problem = f"must be {CSP_MODE}: drives run in cyclic synchronous position"
        raise (at / "steady_state_mode").refuse(home.steady_state_mode, problem)
    for index, step in enumerate(home.transaction):
        here = at / "transaction" / index
        if isinstance(step, WriteSdo | WaitSdo):
            _check_range(step.value, *_type_range(step.type), here / "value")
        if isinstance(step, WaitStatusword) and step.all_set_mask & step.all_clear_mask:
            raise (here / "all_clear_mask").refuse(
                step.all_clear_mask, "shares a bit with all_set_mask, so the wait could never end"
            )
    if not any(isinstance(step, RefreshTruth) for step in home.transaction):
        raise (at / "transaction").error('needs a "refresh_truth" step, which reads the offset')


def _check_evidence(evidence: Evidence, ethercat: EtherCat, at: Place) -> None:
    cyclic = evidence.source == "pdo"
    needed = (
        ("validity_mask", "validity_value")
        if cyclic
        else ("anchor_source", "sample_interval_ns", "maximum_acquisition_duration_ns")
    )
    for key in needed:
        if getattr(evidence, key) is None:
            raise (at / key).error(f'missing; the source "{evidence.source}" needs it')
    if not cyclic:
        reading_ns = sum(getattr(evidence, key) for key in needed[1:])
        if evidence.maximum_acquisition_age_ns < reading_ns:
            raise (at / "maximum_acquisition_age_ns").refuse(
                evidence.maximum_acquisition_age_ns,
                f"must cover one interval and one reading, {reading_ns} ns",
            )
        return
    if not {"continuous_pos", "continuous_valid"} <= pdo.input_bits(ethercat).keys():
        raise (at / "source").refuse(
            "pdo", "needs continuous_pos and continuous_valid in tx_layout"
        )
    if (evidence.validity_value or 0) & ~(evidence.validity_mask or 0):
        raise (at / "validity_value").refuse(
            evidence.validity_value, "has bits outside validity_mask, so no reading could be valid"
        )
    _check_range(evidence.bits or 32, 8, 32, at / "bits")


def _alarms(file: ProfileFile, aux_source: DriveObject | None, at: Place) -> tuple[Alarm, ...]:
    pairs: dict[object, Place] = {}
    for listed, here in (
        (file.alarms, at / "alarms"),
        (file.fault_reset.resettable_alarms, at / "fault_reset" / "resettable_alarms"),
    ):
        for index, alarm in enumerate(listed):
            aux = "" if alarm.aux_code is None else f"/0x{alarm.aux_code:04X}"
            claim(pairs, f"0x{alarm.error_code:04X}{aux}", here / index / "error_code")
            if aux and aux_source is None:
                raise (here / index / "aux_code").refuse(
                    alarm.aux_code, "needs alarm_aux_source, the object that holds this code"
                )
    alarms = file.alarms + file.fault_reset.resettable_alarms
    if all(alarm.error_code != _ENCODER_FAULT.error_code for alarm in alarms):
        alarms += (_ENCODER_FAULT,)
    codes = len({alarm.error_code for alarm in alarms if alarm.invalidates_home})
    if codes > MAX_HOME_ALARMS:
        problem = f"{codes} error codes invalidate Home; at most {MAX_HOME_ALARMS} may"
        raise (at / "alarms").error(f"{problem}, counting 0x7305 unless it is listed otherwise")
    return alarms
