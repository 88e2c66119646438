"""Checking that each drive is set up as its profile says, before it may be enabled."""

import asyncio
import logging

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object, write_object
from servocell.config.compiled import Axis, DriveObject
from servocell.core.engine import Engine
from servocell.cycle.workspace import Report, Topic

log = logging.getLogger(__name__)

_IDENTITY = 0x1018
_FIRST_ASSIGNMENT = 0x1C10
_RETRY_S = 1.0


class MappingMismatch(Exception):
    pass


class NotAccepted(Exception):
    pass


async def verify(engine: Engine, mailbox: Mailbox) -> None:
    """One pass over the axes that are not verified. It pauses after a failure."""
    cell = engine.cell
    verified = Report(topic=Topic.VERIFIED, job=cell.configuration_epoch)
    for index, axis in enumerate(engine.machine.axes):
        if cell.verified_mask >> index & 1:
            continue
        try:
            await _check_mapping(mailbox, axis)
            await _write_startup(mailbox, axis)
        except MappingMismatch as mismatch:
            log.error("%s: %s", axis.name, mismatch)
            await engine.deliver(Report(topic=Topic.MAPPING_MISMATCH, axis=index))
            return
        except (SdoAbort, NotAccepted) as failure:
            log.warning("%s is not verified: %s", axis.name, failure)
            continue
        facts = cell.facts[index]
        facts.revision, facts.revision_valid = await _identity(mailbox, axis, 3)
        facts.serial, facts.serial_valid = await _identity(mailbox, axis, 4)
        verified.value |= 1 << index
    await engine.deliver(verified)
    if cell.verified_mask != cell.all_axes and cell.configuration_epoch == verified.job:
        await asyncio.sleep(_RETRY_S)


async def _check_mapping(mailbox: Mailbox, axis: Axis) -> None:
    bus = axis.profile.ethercat
    for sync, pdo, entries in (
        (bus.rx_sync, bus.rx_pdo, bus.rx_layout),
        (bus.tx_sync, bus.tx_pdo, bus.tx_layout),
    ):
        mapping = [entry.index << 16 | entry.subindex << 8 | entry.bits for entry in entries]
        for index, values in (_FIRST_ASSIGNMENT + sync, [pdo]), (pdo, mapping):
            for subindex, wanted in enumerate([len(values), *values]):
                entry = DriveObject(index, subindex, "u32")
                found = await read_object(mailbox, axis.slave_position, entry)
                if found != wanted:
                    place = f"0x{index:04X}:{subindex:02X}"
                    raise MappingMismatch(f"{place} is 0x{found:X}; its profile has 0x{wanted:X}")


async def _write_startup(mailbox: Mailbox, axis: Axis) -> None:
    """Only what differs is written, as many drives store every write in EEPROM."""
    for write in axis.startup:
        if await read_object(mailbox, axis.slave_position, write) != write.value:
            await write_object(mailbox, axis.slave_position, write, write.value)
            found = await read_object(mailbox, axis.slave_position, write)
            if found != write.value:
                raise NotAccepted(f"{write.key} reads back as {found}, not {write.value}")


async def _identity(mailbox: Mailbox, axis: Axis, subindex: int) -> tuple[int, bool]:
    """Revision and serial are optional objects."""
    try:
        entry = DriveObject(_IDENTITY, subindex, "u32")
        return await read_object(mailbox, axis.slave_position, entry), True
    except SdoAbort:
        return 0, False
