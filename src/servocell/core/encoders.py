"""Reading a standing axis's absolute encoder, paired with the drive's position."""

import asyncio
from typing import NamedTuple

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object
from servocell.config.compiled import AbsoluteEncoder, AnchorSource, DriveObject
from servocell.contract.codes import AuditReason, Commissioning, DriveState
from servocell.core.engine import Engine
from servocell.cycle.workspace import Report, Topic

# How far a shaft at rest may wander while Home pairs a reading with its position.
STILL_COUNTS = 50


class Reading(NamedTuple):
    counts: int
    position: int

    @property
    def origin(self) -> int:
        return self.counts - self.position


class Unreadable(Exception):
    def __init__(self, reason: AuditReason) -> None:
        super().__init__(reason.name.lower())
        self.reason = reason


class Unsteady(Unreadable):
    """The encoder answered in time, but the axis was in no state to be measured."""


async def read_encoder(engine: Engine, mailbox: Mailbox, index: int) -> Reading:
    """A fresh reading. One taken by SDO also goes to the cycle, as an audit."""
    encoder = engine.machine.axes[index].encoder
    state = (await engine.snapshot()).axes[index]
    if not encoder or not engine.cell.bus.ready:
        raise Unreadable(AuditReason.UNAVAILABLE)
    if not encoder.sdo:
        if not state.encoder.source_valid:
            raise Unreadable(AuditReason.UNAVAILABLE)
        return Reading(state.encoder.counts, state.encoder.paired_position)

    report = Report(
        topic=Topic.ENCODER_READ, axis=index, job=state.encoder.epoch, started_ns=engine.cell.now_ns
    )
    try:
        report.counts, report.position = await _by_sdo(engine, mailbox, index, encoder, encoder.sdo)
    except Unreadable as failure:
        report.reason = failure.reason
        raise
    finally:
        await engine.deliver(report)
    return Reading(report.counts, report.position)


async def audit(engine: Engine, mailbox: Mailbox) -> None:
    """Keep reading encoders that have no cyclic count, one at a time, while their axes are off."""
    cell = engine.cell
    slow = {
        index: axis.encoder
        for index, axis in enumerate(engine.machine.axes)
        if axis.encoder and axis.encoder.sdo
    }
    excused_ns = dict.fromkeys(slow, 0)  # when there was last a good reason to have no reading
    while slow:
        await asyncio.sleep(min(each.sample_interval_ns for each in slow.values()) / 4e9)
        for index, encoder in slow.items():
            state = cell.axes[index].encoder
            off = (cell.verified_mask & ~cell.enable_mask) >> index & 1
            if not off or cell.home.phase != Commissioning.IDLE:
                excused_ns[index] = cell.now_ns
            elif cell.now_ns - state.audit_started_ns >= encoder.sample_interval_ns:
                try:
                    await read_encoder(engine, mailbox, index)
                except Unsteady:
                    excused_ns[index] = cell.now_ns
                except Unreadable:
                    age_ns = cell.now_ns - max(state.read_ns, excused_ns[index])
                    if age_ns > encoder.maximum_acquisition_age_ns:
                        stale = Report(topic=Topic.ENCODER_READ, axis=index, job=state.epoch)
                        stale.reason = AuditReason.STALE
                        await engine.deliver(stale)


async def _by_sdo(
    engine: Engine, mailbox: Mailbox, index: int, encoder: AbsoluteEncoder, source: AnchorSource
) -> Reading:
    cell, slave = engine.cell, engine.machine.axes[index].slave_position
    feedback = cell.axes[index].feedback
    high = DriveObject(source.index, source.high_subindex, "i32")
    low = DriveObject(source.index, source.low_subindex, "u32")
    started_ns, positions, values = cell.now_ns, [feedback.position], []
    try:
        for entry in high, low, high:
            values.append(await read_object(mailbox, slave, entry))
            positions.append(feedback.position)
    except SdoAbort:
        raise Unreadable(AuditReason.UNAVAILABLE) from None
    # Feedback trails the mailbox, so only a later sample shows that the shaft stood still.
    cycle = cell.cycle
    await engine.until(lambda: cell.cycle > cycle + 2)
    positions.append(feedback.position)

    homing = cell.home.phase != Commissioning.IDLE
    still_counts = STILL_COUNTS if homing else encoder.maximum_feedback_error_counts // 2
    if values[0] != values[2]:
        raise Unsteady(AuditReason.TORN)
    if feedback.state >= DriveState.FAULT_REACTION_ACTIVE:
        raise Unsteady(AuditReason.DRIVE_FAULT)
    if cell.now_ns - started_ns > encoder.maximum_acquisition_duration_ns + 4 * cell.cycle_ns:
        raise Unreadable(AuditReason.INCOHERENT)
    moved = max(positions) - min(positions) > still_counts
    if moved or not cell.bus.ready or feedback.state == DriveState.OPERATION_ENABLED:
        raise Unsteady(AuditReason.INCOHERENT)
    return Reading((values[0] << 32) + values[1], positions[2])
