"""Naming each drive's alarm, and telling the cycle what its profile makes of it."""

import asyncio
from contextlib import suppress

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object
from servocell.config.compiled import Alarm, DriveProfile
from servocell.core.engine import Engine
from servocell.cycle.workspace import Report, Topic
from servocell.ipc.memory import fence
from servocell.ipc.state import AlarmVerdict

_POLL_S = 0.01
_REREAD_NS = 1_000_000_000  # One alarm can give way to another of the same class.


def judge(profile: DriveProfile, error_code: int, aux: int | None) -> AlarmVerdict:
    """`aux` is None on a drive that has no object to name the alarm."""

    def matches(alarm: Alarm) -> bool:
        exact = aux is None or alarm.aux_code in (None, aux & 0xFFFF)
        return alarm.error_code == error_code and exact

    if any(map(matches, profile.tolerated_alarms)):
        return AlarmVerdict.TOLERATED
    candidates = [alarm.resettable for alarm in profile.alarms if matches(alarm)]
    resettable = all(candidates) if candidates else not profile.reset_only_listed
    return AlarmVerdict.RESETTABLE if resettable else AlarmVerdict.BARRED


async def name_alarms(engine: Engine, mailbox: Mailbox) -> None:
    """On some drives the error code is only a class, and another object names the alarm."""
    cell = engine.cell
    read_ns = {
        index: 0
        for index, axis in enumerate(engine.machine.axes)
        if axis.profile.alarm_aux_source or cell.axes[index].alarm.judged
    }
    while read_ns:
        for index in read_ns:
            alarm, facts = cell.axes[index].alarm, cell.facts[index]
            error_code = cell.axes[index].feedback.error_code
            if error_code != facts.alarm_error_code:
                facts.alarm_error_code = facts.alarm_aux = 0
            pending = alarm.verdict == AlarmVerdict.PENDING
            due = pending or cell.now_ns - read_ns[index] > _REREAD_NS
            if error_code and due and cell.bus.ready:
                read_ns[index] = cell.now_ns
                with suppress(SdoAbort):
                    await _look_up(engine, mailbox, index)
        await asyncio.sleep(_POLL_S)


async def _look_up(engine: Engine, mailbox: Mailbox, index: int) -> None:
    axis, facts = engine.machine.axes[index], engine.cell.facts[index]
    state = (await engine.snapshot()).axes[index]
    error_code, epoch, aux = state.feedback.error_code, state.alarm.epoch, None
    if source := axis.profile.alarm_aux_source:
        aux = await read_object(mailbox, axis.slave_position, source)
        if engine.cell.axes[index].alarm.epoch != epoch:
            return
        facts.alarm_aux = aux
        fence()
        facts.alarm_error_code = error_code
    verdict = judge(axis.profile, error_code, aux)
    await engine.deliver(Report(topic=Topic.ALARM, axis=index, job=epoch, alarm=verdict))
