"""A simulated slave's object dictionary, laid out from its profile."""

from collections.abc import Callable, Container, Iterator
from enum import IntEnum
from typing import NamedTuple

from servocell.bus.drive import STORED_OBJECTS, Drive, StoredObjects
from servocell.bus.mailbox import SdoAbort
from servocell.config.compiled import Axis, EtherCat, IoTerminal, PdoEntry, WaitSdo, WriteSdo
from servocell.config.pdo import FIRST_OBJECT


class Abort(IntEnum):
    TOGGLE = 0x05030000
    BAD_COMMAND = 0x05040001
    OUT_OF_MEMORY = 0x05040005
    UNSUPPORTED_ACCESS = 0x06010000
    READ_ONLY = 0x06010002
    COUNT_NOT_ZERO = 0x06010003
    NO_OBJECT = 0x06020000
    NOT_MAPPABLE = 0x06040041
    PDO_TOO_LONG = 0x06040042
    TOO_LONG = 0x06070012
    TOO_SHORT = 0x06070013
    NO_SUBINDEX = 0x06090011
    BAD_VALUE = 0x06090030
    TOO_HIGH = 0x06090031
    WRONG_STATE = 0x08000022
    NO_DATA = 0x08000024


class Entry(NamedTuple):
    type: str  # u or i, then the width in bits
    value: int = 0  # until it is changed
    writable: bool = False
    field: str | None = None  # of the `Drive`, where the value lives there
    first_bit: int = 0  # within that field
    allowed: Container[int] | None = None
    available: Callable[[], bool] = lambda: True

    @property
    def bits(self) -> int:
        return int(self.type[1:])

    @property
    def size(self) -> int:
        return (self.bits + 7) // 8


Address = tuple[int, int]
Entries = dict[Address, Entry]

_SERVO_DRIVE = 0x00020192
_DIGITAL_IO = 0x00030191
FIRST_SERIAL = 1_000_001
SYNC_ASSIGNMENT = 0x1C10  # plus the sync manager's number
_HOMING_AND_CYCLIC_POSITION = 0xA0

_CIA402: Entries = {
    (0x603F, 0): Entry("u16", field="error_code"),
    (0x6040, 0): Entry("u16", writable=True, field="controlword"),
    (0x6041, 0): Entry("u16", field="statusword"),
    (0x605A, 0): Entry("i16", writable=True, field="quick_stop_option", allowed=(0, 1, 2, 5, 6)),
    (0x6060, 0): Entry("i8", writable=True, field="requested_mode"),
    (0x6061, 0): Entry("i8", field="mode"),
    (0x6064, 0): Entry("i32", field="position"),
    (0x606C, 0): Entry("i32", field="velocity"),
    (0x6077, 0): Entry("i16", field="torque"),
    (0x607A, 0): Entry("i32", writable=True, field="target_position"),
    (0x607C, 0): Entry("i32", writable=True, field="home_offset"),
    (0x607F, 0): Entry("u32", writable=True, field="speed_limit"),
    (0x6091, 1): Entry("u32", 1, writable=True),
    (0x6091, 2): Entry("u32", 1, writable=True),
    (0x6098, 0): Entry("i8", writable=True, field="homing_method"),
    (0x6099, 1): Entry("u32", writable=True, field="homing_speed"),
    (0x6099, 2): Entry("u32", writable=True),
    (0x60C2, 1): Entry("u8", 1, writable=True),
    (0x60C2, 2): Entry("i8", -3, writable=True),
    (0x60E6, 0): Entry("u8", writable=True, field="homing_is_relative", allowed=(0, 1)),
    (0x60F4, 0): Entry("i32", field="following_error"),
    (0x60FD, 0): Entry("u32", field="digital_inputs"),
    (0x60FF, 0): Entry("i32", writable=True, field="target_velocity"),
    (0x6502, 0): Entry("u32", _HOMING_AND_CYCLIC_POSITION),
}
# The cyclic signals whose address is the maker's choice.
_VENDOR_FIELDS = {
    "manufacturer_err": "aux_code",
    "continuous_pos": "absolute_count",
    "continuous_valid": "encoder_status",
}


class ObjectDictionary:
    def __init__(self, entries: Entries, drive: Drive | None = None) -> None:
        highest = dict(sorted(entries))
        counts = {(index, 0): Entry("u8", subindex) for index, subindex in highest.items()}
        self.entries = counts | entries
        self._drive = drive
        self._stored = drive.stored if drive else StoredObjects()

    def upload(self, index: int, subindex: int) -> bytes:
        entry = self.entry(index, subindex)
        if not entry.available():
            raise SdoAbort(Abort.NO_DATA, index, subindex)
        return (self.value(index, subindex) % (1 << 8 * entry.size)).to_bytes(entry.size, "little")

    def download(self, index: int, subindex: int, data: bytes) -> None:
        self.alter(index, subindex, self.decode(index, subindex, data))

    def value(self, index: int, subindex: int) -> int:
        entry = self.entry(index, subindex)
        if entry.field:
            return int(getattr(self._drive, entry.field)) >> entry.first_bit
        slot = self._slot(index, subindex)
        return self._stored.values[slot] if slot < self._stored.count else entry.value

    def decode(self, index: int, subindex: int, data: bytes) -> int:
        """The value that a download would set, unless the object refuses it."""
        entry = self.entry(index, subindex)
        value = int.from_bytes(data, "little", signed=entry.type[0] == "i")
        if not entry.writable:
            raise SdoAbort(Abort.READ_ONLY, index, subindex)
        if len(data) != entry.size:
            code = Abort.TOO_LONG if len(data) > entry.size else Abort.TOO_SHORT
            raise SdoAbort(code, index, subindex)
        if entry.allowed is not None and value not in entry.allowed:
            raise SdoAbort(Abort.BAD_VALUE, index, subindex)
        return value

    def alter(self, index: int, subindex: int, value: int) -> None:
        """Change an object from inside the slave, even a read-only one."""
        if field := self.entry(index, subindex).field:
            setattr(self._drive, field, value)
            return
        slot = self._slot(index, subindex)
        if slot == STORED_OBJECTS:
            raise SdoAbort(Abort.OUT_OF_MEMORY, index, subindex)
        self._stored.addresses[slot] = index << 8 | subindex
        self._stored.values[slot] = value
        self._stored.count = max(self._stored.count, slot + 1)

    def forget(self, kept: Container[Address]) -> None:
        """Return every other object that has no field of its own to its first value."""
        stored = self._stored
        changed = list(zip(stored.addresses[: stored.count], stored.values, strict=False))
        stored.count = 0
        for address, value in changed:
            if divmod(address, 0x100) in kept:
                self.alter(*divmod(address, 0x100), value)

    def entry(self, index: int, subindex: int) -> Entry:
        if (index, subindex) not in self.entries:
            code = Abort.NO_SUBINDEX if (index, 0) in self.entries else Abort.NO_OBJECT
            raise SdoAbort(code, index, subindex)
        return self.entries[index, subindex]

    def _slot(self, index: int, subindex: int) -> int:
        """Where the object is stored, or else the first free place."""
        address = index << 8 | subindex
        return [*self._stored.addresses[: self._stored.count], address].index(address)


def drive_objects(axis: Axis, drive: Drive) -> ObjectDictionary:
    communication = _communication(_SERVO_DRIVE, axis.profile.ethercat, axis.slave_position)
    # The standard has the last word, so a profile that gives an object the wrong type is caught.
    entries = dict(_named_by_profile(axis, drive)) | dict(communication) | _CIA402
    return ObjectDictionary(entries, drive)


def terminal_objects(io: IoTerminal) -> ObjectDictionary:
    ethercat = terminal_ethercat(io)
    return ObjectDictionary(dict(_communication(_DIGITAL_IO, ethercat, io.slave_position)))


def terminal_ethercat(io: IoTerminal) -> EtherCat:
    return io.ethercat or EtherCat(
        vendor_id=io.vendor_id,
        product_code=io.product_code,
        dc_assign_activate=0,
        rx_layout=(PdoEntry("outputs", 0x7000, 1, 8),),
        tx_layout=(PdoEntry("inputs", 0x6000, 1, 8),),
    )


def mapping_word(item: PdoEntry) -> int:
    return item.index << 16 | item.subindex << 8 | item.bits


def _communication(
    device_type: int, ethercat: EtherCat, slave_position: int
) -> Iterator[tuple[Address, Entry]]:
    """What every slave has: its identity and its PDO mapping."""
    yield (0x1000, 0), Entry("u32", device_type)
    serial = FIRST_SERIAL + slave_position
    identity = ethercat.vendor_id, ethercat.product_code, ethercat.revision_no, serial
    for subindex, value in enumerate(identity, 1):
        yield (0x1018, subindex), Entry("u32", value)
    for sync, pdos in (
        (ethercat.rx_sync, ethercat.rx_mappings),
        (ethercat.tx_sync, ethercat.tx_mappings),
    ):
        assignment, counts = SYNC_ASSIGNMENT + sync, range(len(pdos) + 1)
        yield (assignment, 0), Entry("u8", len(pdos), writable=True, allowed=counts)
        for place, pdo in enumerate(pdos, 1):
            yield (assignment, place), Entry("u16", pdo.index, writable=True, allowed=(pdo.index,))
            for subindex, item in enumerate(pdo.entries, 1):
                yield (pdo.index, subindex), Entry("u32", mapping_word(item))


def _named_by_profile(axis: Axis, drive: Drive) -> Iterator[tuple[Address, Entry]]:
    """Of two entries for one address, the later counts."""
    profile = axis.profile
    for item in profile.ethercat.rx_layout:
        if item.index >= FIRST_OBJECT:
            yield (item.index, item.subindex), Entry(f"u{item.bits}", writable=True)
    for item in profile.ethercat.tx_layout:
        if item.index >= FIRST_OBJECT:
            field = _VENDOR_FIELDS.get(item.semantic)
            yield (item.index, item.subindex), Entry(f"u{item.bits}", field=field)

    steps = profile.native_home.transaction if profile.native_home else ()
    if profile.native_home:
        truth = profile.native_home.truth_source
        yield (truth.index, truth.subindex), Entry(truth.type, field="home_offset")
    for step in steps:
        if isinstance(step, WaitSdo):
            yield (step.index, step.subindex), Entry(step.type, step.value)
    homing_writes = (step for step in steps if isinstance(step, WriteSdo))
    for written in *homing_writes, *profile.encoder_recovery:
        yield (written.index, written.subindex), Entry(written.type, writable=True)
    for setting in axis.startup:
        # The drive has been commissioned, or no first start could do without a power cycle.
        value = setting.value if setting.needs_power_cycle else 0
        yield (setting.index, setting.subindex), Entry(setting.type, value, writable=True)

    if aux := profile.alarm_aux_source:
        yield (aux.index, aux.subindex), Entry(aux.type, field="aux_code")
    if source := axis.encoder and axis.encoder.sdo:
        half = Entry("i32", field="absolute_count", available=lambda: not drive.encoder_invalid)
        yield (source.index, source.low_subindex), half
        yield (source.index, source.high_subindex), half._replace(first_bit=32)
