"""The mode of operation, for drives whose PDOs lack 0x6060 or 0x6061."""

import asyncio
from contextlib import suppress

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object, write_object
from servocell.config.compiled import DriveObject
from servocell.core.engine import Engine
from servocell.cycle.workspace import Report, Topic
from servocell.ipc.state import UNMAPPED

_MODE, _MODE_DISPLAY = DriveObject(0x6060, 0, "i8"), DriveObject(0x6061, 0, "i8")
_POLL_S = 0.01


async def keep_modes(engine: Engine, mailbox: Mailbox) -> None:
    cell = engine.cell
    indices = [i for i, axis in enumerate(engine.machine.axes) if axis.profile.ethercat.mode_by_sdo]
    while indices:
        for index in indices:
            if cell.verified_mask >> index & 1:  # Until then, verification sees to it.
                with suppress(SdoAbort):
                    await show_mode(engine, mailbox, index)
        await asyncio.sleep(_POLL_S)


async def show_mode(engine: Engine, mailbox: Mailbox, index: int) -> None:
    """Give the drive the mode that the cycle wants, and the cycle the mode that the drive shows."""
    state = engine.cell.axes[index]
    if (mode := state.mode) == state.feedback.mode:
        return
    position, epoch = engine.machine.axes[index].slave_position, engine.cell.configuration_epoch
    shown = Report(topic=Topic.MODE, axis=index, job=epoch)
    if state.pdo.mode_disp == UNMAPPED:  # While it changes, the cycle must not trust the old one.
        await engine.deliver(shown)
    if state.pdo.mode == UNMAPPED and await read_object(mailbox, position, _MODE) != mode:
        await write_object(mailbox, position, _MODE, mode)
    if state.pdo.mode_disp == UNMAPPED:
        shown.mode = await read_object(mailbox, position, _MODE_DISPLAY)
        if shown.mode == mode:
            await engine.deliver(shown)
