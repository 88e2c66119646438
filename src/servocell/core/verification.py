"""Checking that each drive is set up as its profile says, before it may be enabled."""

import asyncio
import logging

from servocell.bus.ethercat.parameters import MappingMismatch, NotAccepted, Parameters
from servocell.bus.mailbox import Mailbox, SdoAbort, read_object
from servocell.config.compiled import Axis, DriveObject
from servocell.core.engine import Engine
from servocell.core.modes import show_mode
from servocell.cycle.workspace import Report, Topic
from servocell.ipc.state import Cell

log = logging.getLogger(__name__)

_IDENTITY = 0x1018
_RETRY_S = 1.0


def unverified(cell: Cell) -> list[int]:
    """The axes that are waiting for it, and for nothing else."""
    return [
        index
        for index in range(cell.axis_count)
        if not (cell.verified_mask >> index & 1 or cell.facts[index].needs_power_cycle)
    ]


async def verify(engine: Engine, mailbox: Mailbox) -> None:
    """One pass over the axes that are not verified. It pauses after a failure."""
    cell = engine.cell
    verified = Report(topic=Topic.VERIFIED, job=cell.configuration_epoch)
    for index in unverified(cell):
        if cell.configuration_epoch != verified.job:
            return
        axis, facts = engine.machine.axes[index], cell.facts[index]
        parameters = Parameters(mailbox, axis.slave_position)
        try:
            await parameters.check_mapping(axis.profile.ethercat)
            await parameters.write_startup(axis)
            await show_mode(engine, mailbox, index)
            facts.revision, facts.revision_valid = await _identity(mailbox, axis, 3)
            facts.serial, facts.serial_valid = await _identity(mailbox, axis, 4)
        except MappingMismatch as mismatch:
            log.error("%s: %s", axis.name, mismatch)
            await engine.deliver(Report(topic=Topic.MAPPING_MISMATCH, axis=index))
            return
        except (SdoAbort, NotAccepted) as failure:
            log.warning("%s is not verified: %s", axis.name, failure)
            continue
        verified.value |= 1 << index
    await engine.deliver(verified)
    if unverified(cell) and cell.configuration_epoch == verified.job:
        await asyncio.sleep(_RETRY_S)


async def _identity(mailbox: Mailbox, axis: Axis, subindex: int) -> tuple[int, bool]:
    """Revision and serial are optional objects."""
    try:
        entry = DriveObject(_IDENTITY, subindex, "u32")
        return await read_object(mailbox, axis.slave_position, entry), True
    except SdoAbort as abort:
        if abort.unanswered:  # Silence must not make a known drive look like another.
            raise
        return 0, False
