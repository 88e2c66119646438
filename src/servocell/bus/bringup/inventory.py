"""How the drives on a bus differ from a machine file. Nothing is written to them."""

from collections.abc import Iterator
from typing import NamedTuple

from servocell.bus.bringup.objects import ERROR_CODE, Objects
from servocell.bus.mailbox import SdoAbort
from servocell.config.compiled import Axis, DriveObject, DriveProfile, EtherCat, PdoMapping
from servocell.config.device import Mapped, spelt
from servocell.config.pdo import FIRST_OBJECT


class Difference(NamedTuple):
    subject: str
    found: str
    expected: str
    set_at_start: bool = False  # or else the core cannot put it right


def differences(objects: Objects, axis: Axis) -> Iterator[Difference]:
    ethercat = axis.profile.ethercat
    for kind, manager, mappings in (
        ("RxPDO", ethercat.rx_sync, ethercat.rx_mappings),
        ("TxPDO", ethercat.tx_sync, ethercat.tx_mappings),
    ):
        expected = [mapping.index for mapping in mappings]
        assigned = objects.assignment(manager)
        found = [pdo for pdo in assigned if pdo in expected or objects.pdo(pdo).entries]
        if found != expected and (found or not ethercat.fixed_assignment):
            writable = not ethercat.fixed_assignment
            yield Difference(f"{kind} assignment", _indexes(found), _indexes(expected), writable)
        for mapping in mappings:
            yield from _mapping_differences(objects, f"{kind} 0x{mapping.index:04X}", mapping)
    yield from _width_differences(objects, ethercat)
    for write in axis.startup:
        subject = f"{write.key} ({spelt((write.index, write.subindex))})"
        try:
            if (value := objects.read(write)) != write.value:
                later = ", after a power cycle" if write.needs_power_cycle else ""
                yield Difference(subject, str(value), f"{write.value}{later}", set_at_start=True)
        except SdoAbort as abort:
            yield Difference(subject, abort.meaning, str(write.value))


def alarm(objects: Objects, profile: DriveProfile) -> str:
    """What the drive complains of, or nothing."""
    try:
        code = objects.read(DriveObject(ERROR_CODE, 0, "u16"))
    except SdoAbort as abort:
        if not abort.absent:
            raise
        code = 0
    source = profile.alarm_aux_source
    aux = (objects.read(source) & 0xFFFF) if source else 0
    if not (code or aux):
        return ""
    for known in profile.alarms:
        if known.error_code == code and known.aux_code in (None, aux):
            return f"{known.code} {known.text}".strip()
    return f"error code 0x{code:04X}" + (f", alarm 0x{aux:04X}" if source else "")


def _mapping_differences(
    objects: Objects, subject: str, mapping: PdoMapping
) -> Iterator[Difference]:
    expected = [Mapped((entry.index, entry.subindex), entry.bits) for entry in mapping.entries]
    if objects.optional(mapping.index) is None:
        if not mapping.fixed:  # A drive need not show what cannot change.
            yield Difference(subject, "no such PDO", _size(expected))
        return
    found = list(objects.pdo(mapping.index).entries)
    if _size(found) != _size(expected):
        yield Difference(f"{subject} size", _size(found), _size(expected), not mapping.fixed)
    pairs = zip([*map(_entry, found), "nothing"], [*map(_entry, expected), "nothing"], strict=False)
    for subindex, (there, wanted) in enumerate(pairs, 1):
        if there != wanted:
            yield Difference(f"{subject} entry {subindex}", there, wanted, not mapping.fixed)
            return


def _width_differences(objects: Objects, ethercat: EtherCat) -> Iterator[Difference]:
    for entry in ethercat.rx_layout + ethercat.tx_layout:
        address = entry.index, entry.subindex
        if entry.semantic and entry.index >= FIRST_OBJECT:
            try:
                bits = 8 * len(objects.upload(*address))
            except SdoAbort:
                continue  # Some objects can be mapped and not read.
            # More proves nothing, as some drives answer every upload with four bytes.
            if bits < entry.bits:
                yield Difference(f"width of {spelt(address)}", f"{bits} bits", f"{entry.bits} bits")


def _indexes(indexes: list[int]) -> str:
    return " ".join(f"0x{index:04X}" for index in indexes) or "none"


def _size(entries: list[Mapped]) -> str:
    return f"{sum(entry.bits for entry in entries) / 8:g} bytes"


def _entry(entry: Mapped) -> str:
    what = spelt(entry.address) if entry.address[0] >= FIRST_OBJECT else "padding"
    return f"{what}, {entry.bits} bits"
