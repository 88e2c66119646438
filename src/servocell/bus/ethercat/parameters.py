"""A drive's PDO mapping and start-up values, over its mailbox.

Only what differs is written, as many drives store every write in EEPROM. All is read back.
"""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object, write_object
from servocell.config.compiled import Axis, DriveObject, EtherCat, PdoMapping, StartupWrite

log = logging.getLogger(__name__)

WholeWrite = Callable[[int, int, bytes], Awaitable[None]]  # slave, index, data

_FIRST_ASSIGNMENT = 0x1C10
_MODULES = 0xF030
_FIRST_REAL_OBJECT = 0x1000  # Anything below is padding.
_PERIOD_VALUE, _PERIOD_EXPONENT = DriveObject(0x60C2, 1, "u8"), DriveObject(0x60C2, 2, "i8")


class MappingMismatch(Exception):
    pass


class NotAccepted(Exception):
    pass


class _Side(NamedTuple):
    name: str
    assignment: int
    mappings: tuple[PdoMapping, ...]


class Parameters:
    """Of the slave at one position. Any method may raise SdoAbort."""

    def __init__(self, mailbox: Mailbox, position: int, whole: WholeWrite | None = None) -> None:
        self._mailbox, self._position, self._whole = mailbox, position, whole

    async def check_mapping(self, bus: EtherCat) -> None:
        for side in _sides(bus):
            wanted = [mapping.index for mapping in side.mappings]
            found = await self._assigned(side, wanted if bus.fixed_assignment else None)
            if found != wanted:
                live = await self.assigned_bits(side.assignment - _FIRST_ASSIGNMENT)
                raise MappingMismatch(
                    f"0x{side.assignment:04X} assigns {_pdos(found)}, but its profile has "
                    f"{_pdos(wanted)}{_sizes(side.name, live, _bits(*side.mappings))}"
                )
            for mapping in side.mappings:
                if difference := await self._difference(side, mapping):
                    raise MappingMismatch(difference)

    async def write_mapping(self, bus: EtherCat, always_assign: bool = False) -> None:
        """In PREOP."""
        modules = list(bus.module_idents)
        if modules and await self._read_list(_MODULES, modules) != modules:
            await self._write_list(_MODULES, modules, 4)
        written = False
        for side in _sides(bus):
            wanted = [mapping.index for mapping in side.mappings]
            stale = [(m, text) for m in side.mappings if (text := await self._difference(side, m))]
            for mapping, difference in stale:
                if mapping.fixed:
                    raise MappingMismatch(difference)
            assign = not bus.fixed_assignment and (
                always_assign or bool(stale) or await self._assigned(side) != wanted
            )
            if assign and stale:  # A PDO cannot change while it is assigned.
                await self._write(side.assignment, 0, 0, 1)
            for mapping, difference in stale:
                try:
                    await self._write_list(mapping.index, _words(mapping), 4)
                except SdoAbort as abort:
                    if abort.unanswered:
                        raise
                    refused = _words(mapping)[abort.subindex - 1 : abort.subindex]
                    what = _entry(refused[0]) if refused else "the change"
                    raise MappingMismatch(f"{difference}. It refuses {what}: {abort}") from None
            if assign:
                await self._write_list(side.assignment, wanted, 2)
            written |= assign or bool(stale)
        if written or bus.fixed_assignment:
            await self.check_mapping(bus)

    async def assigned_bits(self, sync: int) -> int:
        """The size of a sync manager's PDOs, or 0 if the slave does not say."""
        pdos = await self._read_list(_FIRST_ASSIGNMENT + sync, [])
        return sum([await self._pdo_bits(pdo) for pdo in pdos])

    async def write_startup(self, axis: Axis) -> list[StartupWrite]:
        """Returns what had to change."""
        return [write for write in axis.startup if await self._set(write, write.value, write.key)]

    async def write_period(self, cycle_ns: int) -> None:
        """Make the interpolation period, 0x60C2, one cycle long, where the drive has it."""
        try:
            value, exponent = await self._get(_PERIOD_VALUE), await self._get(_PERIOD_EXPONENT)
        except SdoAbort as abort:
            if abort.unanswered:
                raise
            return
        units = cycle_ns / Fraction(10) ** (max(-99, min(exponent, 99)) + 9)
        if units == value:
            return
        if units.denominator != 1 or units > 0xFF:  # Some drives take no exponent but their own.
            exponent = next(n for n in range(-3, -10, -1) if cycle_ns % 10 ** (n + 9) == 0)
            if (units := Fraction(cycle_ns, 10 ** (exponent + 9))) > 0xFF:
                raise NotAccepted(f"0x60C2 cannot hold {cycle_ns} ns; choose a rounder cycle_ns")
        try:
            await self._set(_PERIOD_VALUE, int(units), "the interpolation period")
        except SdoAbort as abort:
            if not abort.read_only:
                raise
            log.info("slave %d sets its own interpolation period (0x60C2)", self._position)
            return
        try:
            await self._set(_PERIOD_EXPONENT, exponent, "the interpolation period's exponent")
        except SdoAbort as abort:
            if abort.unanswered:
                raise
            await self._set(_PERIOD_VALUE, value, "the interpolation period")
            raise NotAccepted(f"cycle_ns cannot be its interpolation period: {abort}") from None

    async def _set(self, entry: DriveObject, value: int, name: str) -> bool:
        if await self._get(entry) == value:
            return False
        await write_object(self._mailbox, self._position, entry, value)
        if (found := await self._get(entry)) != value:
            raise NotAccepted(
                f"{name} (0x{entry.index:04X}:{entry.subindex:02X}) reads back as {found}, not "
                f"{value}; check that value against the drive's manual"
            )
        return True

    async def _assigned(self, side: _Side, if_absent: list[int] | None = None) -> list[int]:
        """Without the other PDOs that are empty, as those change nothing on the wire."""
        wanted = [mapping.index for mapping in side.mappings]
        found = await self._read_list(side.assignment, if_absent)
        return [pdo for pdo in found if pdo in wanted or await self._pdo_bits(pdo)]

    async def _pdo_bits(self, pdo: int) -> int:
        return sum(word & 0xFF for word in await self._read_list(pdo, [])) if pdo else 0

    async def _difference(self, side: _Side, mapping: PdoMapping) -> str:
        wanted = _words(mapping)
        found = await self._read_list(mapping.index, wanted if mapping.fixed else None)
        for subindex, (theirs, ours) in enumerate(zip_longest(found, wanted, fillvalue=0), 1):
            if _entry(theirs) != _entry(ours):
                live = sum(word & 0xFF for word in found)
                return (
                    f"0x{mapping.index:04X}:{subindex:02X} maps {_entry(theirs)}, but its profile "
                    f"has {_entry(ours)}{_sizes(f'{side.name} in that PDO', live, _bits(mapping))}"
                )
        return ""

    async def _read_list(self, index: int, if_absent: list[int] | None = None) -> list[int]:
        try:
            count = await self._get(DriveObject(index, 0, "u8")) & 0xFF
        except SdoAbort as abort:
            if abort.absent and if_absent is not None:
                return if_absent
            raise
        return [await self._get(DriveObject(index, at, "u32")) for at in range(1, count + 1)]

    async def _write_list(self, index: int, values: Sequence[int], size: int) -> None:
        if self._whole:
            data = b"".join(value.to_bytes(size, "little") for value in values)
            await self._whole(self._position, index, len(values).to_bytes(2, "little") + data)
            return
        await self._write(index, 0, 0, 1)
        for subindex, value in enumerate(values, 1):
            await self._write(index, subindex, value, size)
        await self._write(index, 0, len(values), 1)

    async def _get(self, entry: DriveObject) -> int:
        return await read_object(self._mailbox, self._position, entry)

    async def _write(self, index: int, subindex: int, value: int, size: int) -> None:
        data = value.to_bytes(size, "little")
        await self._mailbox.download(self._position, index, subindex, data)


def _sides(bus: EtherCat) -> Iterator[_Side]:
    yield _Side("outputs", _FIRST_ASSIGNMENT + bus.rx_sync, bus.rx_mappings)
    yield _Side("inputs", _FIRST_ASSIGNMENT + bus.tx_sync, bus.tx_mappings)


def _words(mapping: PdoMapping) -> list[int]:
    return [entry.index << 16 | entry.subindex << 8 | entry.bits for entry in mapping.entries]


def _bits(*mappings: PdoMapping) -> int:
    return sum(entry.bits for mapping in mappings for entry in mapping.entries)


def _entry(word: int) -> str:
    index, subindex, bits = word >> 16, word >> 8 & 0xFF, word & 0xFF
    if index < _FIRST_REAL_OBJECT:
        return f"{bits} bits of padding" if bits else "nothing"
    return f"0x{index:04X}:{subindex:02X} as {bits} bits"


def _pdos(indices: list[int]) -> str:
    return ", ".join(f"0x{index:04X}" for index in indices) or "no PDO"


def _sizes(what: str, live_bits: int, profile_bits: int) -> str:
    if live_bits == profile_bits:
        return ""
    return f" (the drive has {live_bits / 8:g} bytes of {what}, the profile {profile_bits / 8:g})"
