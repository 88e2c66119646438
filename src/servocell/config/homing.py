"""An axis's `homing_method`, as the transaction that carries it out."""

from msgspec.structs import replace

from servocell.config.compiled import (
    ControlwordSequence,
    DriveObject,
    EtherCat,
    HomeStep,
    NativeHome,
    RefreshTruth,
    ReleaseServiceOverride,
    RestoreMode,
    SetMode,
    WaitStatusword,
    WriteSdo,
)
from servocell.config.errors import Place
from servocell.config.profiles import CSP_MODE, Profile
from servocell.config.schema import AxisTable

PRESENT_POSITION = (35, 37)  # the older and the newer number for one method, which does not move

_HOMING_MODE = 6
_START_HOMING = 0x10
_SEEKING_MS = 60_000
_METHOD, _SPEEDS, _ACCELERATION, _HOME_OFFSET = 0x6098, 0x6099, 0x609A, 0x607C
_MOTION_KEYS = {
    "homing_search_speed_raw": (_SPEEDS, 1),
    "homing_zero_speed_raw": (_SPEEDS, 2),
    "homing_acceleration_raw": (_ACCELERATION, 0),
}
_STANDARD = NativeHome(
    steady_state_mode=CSP_MODE,
    commissioning_mode=_HOMING_MODE,
    truth_source=DriveObject(_HOME_OFFSET, 0, "i32"),
    transaction=(
        SetMode(_HOMING_MODE),
        # Makers disagree about the sign of this offset, and zero has none.
        WriteSdo(_HOME_OFFSET, 0, "i32", 0),
        WriteSdo(_METHOD, 0, "i8", 0),
        ControlwordSequence((0x06, 0x07, 0x0F)),
        WaitStatusword(all_set_mask=0x0027, all_clear_mask=0x0048),  # Operation enabled
        ControlwordSequence((0x1F,)),
        WaitStatusword(all_set_mask=0x1400, all_clear_mask=0x2000),  # attained, and at rest
        RefreshTruth(),
        RestoreMode(CSP_MODE),
        ReleaseServiceOverride(),
    ),
)


def with_homing_method(profile: Profile, table: AxisTable, at: Place) -> Profile:
    """A profile's own transaction is kept, with the axis's method in it."""
    method = table.homing_method
    motion = [
        WriteSdo(*address, "u32", value)
        for key, address in _MOTION_KEYS.items()
        if (value := getattr(table, key))
    ]
    _check(table, bool(motion or table.homing_timeout_ms), at)
    if method is None:
        return profile
    drive, home = profile.compiled, None
    if method != "none":
        home = drive.native_home or _STANDARD
        if not any(map(_sets_the_method, home.transaction)):
            problem = f"the native_home of {drive.name} does not write 0x6098; remove this key"
            raise (at / "homing_method").refuse(method, problem)
        writes = [WriteSdo(_METHOD, 0, "i8", method), *motion]
        steps = [
            new for old in home.transaction for new in (writes if _sets_the_method(old) else [old])
        ]
        if motion:
            _allow_seeking(steps, table.homing_timeout_ms or _SEEKING_MS)
        home = replace(home, transaction=tuple(steps))
        drive = replace(
            drive,
            ethercat=_carrying(writes, drive.ethercat),
            home_truth_sign=drive.home_truth_sign if drive.native_home else -1,
        )
    return profile._replace(
        file=replace(profile.file, native_home=home), compiled=replace(drive, native_home=home)
    )


def _check(table: AxisTable, moves: bool, at: Place) -> None:
    method = table.homing_method
    if method == 0:
        problem = 'is no method; write "none" to take the drive\'s own zero on trust'
        raise (at / "homing_method").refuse(method, problem)
    if method in (None, "none", *PRESENT_POSITION):
        if moves:
            raise at.error(
                "homing speeds and homing_timeout_ms need a homing_method that moves the axis; "
                "remove them"
            )
    elif lacking := [key for key in _MOTION_KEYS if not getattr(table, key)]:
        raise (at / "homing_method").refuse(
            method,
            f"the drive moves the axis by itself in this method, so state {', '.join(lacking)}, "
            "in the units that the drive's manual gives for 0x6099 and 0x609A",
        )


def _allow_seeking(steps: list[HomeStep], timeout_ms: int) -> None:
    started = False
    for place, step in enumerate(steps):
        if isinstance(step, ControlwordSequence):
            started = bool(step.values[-1] & _START_HOMING)
        elif started and isinstance(step, WaitStatusword):
            steps[place] = replace(step, timeout_ms=timeout_ms)


def _sets_the_method(step: HomeStep) -> bool:
    return isinstance(step, WriteSdo) and step.index == _METHOD


def _carrying(writes: list[WriteSdo], ethercat: EtherCat) -> EtherCat:
    """Where one of these objects is in a PDO, the next frame would undo the write."""
    values = {(write.index, write.subindex): write.value for write in writes}
    layout = tuple(
        replace(entry, value=values.get((entry.index, entry.subindex), entry.value) % 2**entry.bits)
        for entry in ethercat.rx_layout
    )
    return replace(ethercat, rx_layout=layout)
