"""The mailbox work that the state of the cycle calls for."""

import asyncio

from servocell.bus.mailbox import Mailbox
from servocell.contract.codes import Commissioning, Fault
from servocell.core.alarms import name_alarms
from servocell.core.encoders import audit
from servocell.core.engine import Engine
from servocell.core.homing import run_home
from servocell.core.modes import keep_modes
from servocell.core.verification import unverified, verify

_POLL_S = 0.01


async def keep_house(engine: Engine, mailbox: Mailbox) -> None:
    async with asyncio.TaskGroup() as tasks:
        for chore in audit, _verify, name_alarms, keep_modes:
            tasks.create_task(chore(engine, mailbox))
        while True:
            if engine.cell.home.phase != Commissioning.IDLE:
                await engine.snapshot()  # The step that accepted the job has now ended.
                await run_home(engine, mailbox)
            await asyncio.sleep(_POLL_S)


async def _verify(engine: Engine, mailbox: Mailbox) -> None:
    cell = engine.cell
    while not cell.latches[Fault.PDO_MAPPING_MISMATCH].mask:
        if cell.bus.ready and cell.verified_mask != cell.all_axes and unverified(cell):
            await verify(engine, mailbox)
        await asyncio.sleep(_POLL_S)
