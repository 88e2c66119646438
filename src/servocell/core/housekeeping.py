"""The mailbox work that the state of the cycle calls for."""

import asyncio
from contextlib import suppress

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object
from servocell.contract.codes import Commissioning, Fault
from servocell.core.encoders import audit
from servocell.core.engine import Engine
from servocell.core.homing import run_home
from servocell.core.verification import verify
from servocell.ipc.memory import fence

_POLL_S = 0.01


async def keep_house(engine: Engine, mailbox: Mailbox) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(audit(engine, mailbox))
        tasks.create_task(_verify(engine, mailbox))
        while True:
            if engine.cell.home.phase != Commissioning.IDLE:
                await engine.snapshot()  # The step that accepted the job has now ended.
                await run_home(engine, mailbox)
            await _name_alarms(engine, mailbox)
            await asyncio.sleep(_POLL_S)


async def _verify(engine: Engine, mailbox: Mailbox) -> None:
    cell = engine.cell
    while not cell.latches[Fault.PDO_MAPPING_MISMATCH].mask:
        if cell.bus.ready and cell.verified_mask != cell.all_axes:
            await verify(engine, mailbox)
        await asyncio.sleep(_POLL_S)


async def _name_alarms(engine: Engine, mailbox: Mailbox) -> None:
    """On some drives the error code is only a class, and another object names the alarm."""
    for index, axis in enumerate(engine.machine.axes):
        if not (source := axis.profile.alarm_aux_source):
            continue
        feedback, facts = engine.cell.axes[index].feedback, engine.cell.facts[index]
        if (error_code := feedback.error_code) == facts.alarm_error_code:
            continue
        facts.alarm_error_code = facts.alarm_aux = 0
        if error_code and engine.cell.bus.ready:
            with suppress(SdoAbort):
                aux = await read_object(mailbox, axis.slave_position, source)
                if feedback.error_code == error_code:
                    facts.alarm_aux = aux
                    fence()
                    facts.alarm_error_code = error_code
