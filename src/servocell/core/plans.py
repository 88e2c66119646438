"""Taking a plan into private memory, and having it checked there."""

import os

from servocell.config.compiled import Machine
from servocell.contract.codes import Limit
from servocell.contract.layout import size_of
from servocell.core.engine import untouched
from servocell.core.setup import new_cell
from servocell.cycle.admission import Admission, admit
from servocell.cycle.workspace import Slot, Verdict
from servocell.ipc.messages import Knot
from servocell.ipc.requests import Violation
from servocell.ipc.state import Cell


def load_admission() -> None:
    """Compile it now, not during the first upload."""
    admit(Cell(), untouched(Slot), Admission())


def stage(
    cell: Cell, slot: Slot, fd: int, mask: int, points: int, program_velocity: list[float] | None
) -> Verdict:
    """Holds no GIL for long. What is checked is our own copy, which the sender cannot change."""
    values_bytes = points * cell.axis_count * 8
    parts = (
        (slot.knots, points * size_of(Knot)),
        (slot.positions, values_bytes),
        (slot.velocities, values_bytes),
    )
    buffers = [memoryview(array).cast("B")[:size] for array, size in parts]  # type: ignore[arg-type]
    if os.preadv(fd, buffers, 0) != sum(map(len, buffers)):
        return Verdict(limit=Limit.MALFORMED, axis=-1)
    job = Admission(mask=mask, points=points, program=program_velocity is not None)
    for index in range(cell.axis_count):
        job.speed_limits[index] = min(
            [cell.axes[index].limits.max_velocity, *(program_velocity or [])[index : index + 1]]
        )
    admit(cell, slot, job)
    return job.verdict


def violation(verdict: Verdict) -> Violation | None:
    if verdict.limit == Limit.NONE:
        return None
    return Violation(
        Limit(verdict.limit), verdict.point, verdict.axis, verdict.value, verdict.bound
    )


def check_plan(
    machine: Machine,
    fd: int,
    points: int,
    program_velocity: list[float] | None = None,
    mask: int | None = None,
) -> Violation | None:
    """Admission without a running core. A program commands the rotary axes, a trajectory all."""
    if mask is None:
        mask = sum(
            1 << index
            for index, axis in enumerate(machine.axes)
            if program_velocity is None or axis.unit == "rad"
        )
    return violation(stage(new_cell(machine), untouched(Slot), fd, mask, points, program_velocity))
