"""The core's own judgement of saved anchors, against a fresh reading of each encoder."""

from pathlib import Path

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object
from servocell.config.compiled import Axis
from servocell.core.encoders import Reading, Unreadable, read_encoder
from servocell.core.engine import Engine
from servocell.core.homing import home_offset
from servocell.cycle.workspace import Report, Topic
from servocell.ipc import anchors
from servocell.ipc.anchors import Anchor, AnchorRefused
from servocell.ipc.messages import Command
from servocell.ipc.requests import Restore


async def restore(engine: Engine, mailbox: Mailbox, folder: Path | None, request: Restore) -> None:
    """Hand every selected axis to the cycle, or raise AnchorRefused and hand over none."""
    machine, cell = engine.machine, engine.cell
    report = Report(topic=Topic.RESTORE, command=Command.from_buffer_copy(request.command))
    saved_epochs = {}
    if cell.enable_mask:  # No encoder can be read now, and the cycle refuses.
        report.command.mask = 0
    for index, axis in enumerate(machine.axes):
        if not report.command.mask >> index & 1:
            continue
        anchor = anchors.load(folder, machine, cell, index, request.pair_id, request.pair_revision)
        try:
            reading = await read_encoder(engine, mailbox, index)
            offset = await _present_offset(mailbox, axis, anchor)
        except (Unreadable, SdoAbort) as failure:
            problem = f"{axis.name}: its absolute encoder cannot be read: {failure}"
            raise AnchorRefused("anchor_source_invalid", problem, index) from None
        if problem := _disagreement(axis, anchor, reading, offset):
            raise AnchorRefused("anchor_disagrees", f"{axis.name}: {problem}; run Home", index)
        report.offsets[index], report.origins[index] = anchor.home_offset, reading.origin
        saved_epochs[index] = anchor.home_epoch
    epoch = cell.home_epoch
    await engine.deliver(report)
    if cell.home_epoch != epoch:
        for index, saved in saved_epochs.items():
            cell.facts[index].restored_home_epoch = saved


async def _present_offset(mailbox: Mailbox, axis: Axis, anchor: Anchor) -> int:
    if not (recipe := axis.profile.native_home):
        return anchor.home_offset
    return home_offset(axis, await read_object(mailbox, axis.slave_position, recipe.truth_source))


def _disagreement(axis: Axis, anchor: Anchor, reading: Reading, offset: int) -> str:
    """Counts are compared whole, so a counter that wrapped is refused and never guessed at."""
    if offset != anchor.home_offset:
        return f"its Home offset was {anchor.home_offset} and is now {offset}"
    moved = reading.position - anchor.command_counts
    encoder_moved = reading.counts - anchor.encoder_counts
    if abs(moved - encoder_moved) > anchor.tolerance_counts:
        return f"since Home its drive has moved {moved} counts, but its encoder {encoder_moved}"
    # Counters that wrap together give a pose outside the travel, which is shorter than they are.
    position = (reading.position + offset) / (axis.counts_per_unit * axis.sign)
    margin = anchor.tolerance_counts / axis.counts_per_unit
    if not axis.min_position - margin <= position <= axis.max_position + margin:
        return f"it would stand at {position:.6g} {axis.unit}, outside its travel"
    return ""
