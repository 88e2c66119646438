"""From an .rdt file to a plan file, and from a broken limit back to a place in the .rdt file."""

import math
import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase

import msgspec
import numpy as np
from numpy.typing import NDArray

from servocell.config.compiled import Machine
from servocell.contract.codes import Limit
from servocell.contract.rdt import (
    MAX_FILE_BYTES,
    DenseProgram,
    RdtError,
    place_markers,
    read_program,
)
from servocell.contract.rdt.axis_map import mapped_axes
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    Identity,
    ProcessMarker,
    Program,
    ProgramLimitData,
    ProgramLimitViolation,
)
from servocell.control.uploads.verdict import Verdict
from servocell.ipc.plan import Points, new_plan_file, write_plan
from servocell.ipc.requests import Violation

_QUANTITIES = {
    Limit.POSITION: ("position", "rad"),
    Limit.POSITION_PEAK: ("position", "rad"),
    Limit.COUNT_RANGE: ("position", "rad"),
    Limit.VELOCITY: ("velocity", "rad/s"),
    Limit.VELOCITY_PEAK: ("velocity", "rad/s"),
    Limit.ACCELERATION: ("acceleration", "rad/s^2"),
}


class ProgramUpload(msgspec.Struct, tag=True):
    """A file that has passed every check before the machine's limits, which the core judges."""

    program: Program
    velocity_limits: list[float]  # for each axis of the cell
    segment_starts: list[int]  # each segment's first point
    axis_names: list[str]
    verdict: Verdict | None
    fd: int = -1  # the plan file

    @property
    def points(self) -> int:
        return self.program.normalised_samples

    @property
    def late_refusal(self) -> Refusal | None:
        """What is wrong with the markers or the binding. A broken limit comes before it."""
        return self.verdict.refusal() if self.verdict else None

    def limit_refusal(self, violation: Violation) -> Refusal:
        # The interval that ends at a seam belongs to the earlier segment.
        segment = max(bisect_left(self.segment_starts, violation.point) - 1, 0)
        sample = violation.point - self.segment_starts[segment]
        place = f"segment={segment} sample={sample}"
        where = f"sample {sample} of segment {segment}"
        if violation.limit is Limit.MALFORMED:
            explanation = f"In whole nanoseconds, the time of {where} does not rise, or overflows."
            return Refusal(f"{Reason.TIME_GRID_INVALID}: {place}", explanation)
        axis = self.axis_names[violation.axis]
        if violation.limit is Limit.OUTWARD:
            explanation = f"{axis} is at or beyond a limit, and moves further out at {where}."
            return Refusal(Reason.OUTSIDE_LIMITS_OUTWARD, explanation)
        kind, unit = _QUANTITIES[violation.limit]
        value, bound = violation.value, violation.bound
        explanation = f"{axis}: {kind} {value:.9g} {unit} passes the limit {bound:.9g} at {where}."
        details = ProgramLimitViolation(kind, segment, sample, axis, value, bound, unit)
        data = ProgramLimitData(details) if math.isfinite(value) and math.isfinite(bound) else None
        if violation.limit is Limit.VELOCITY_PEAK:
            return Refusal(Reason.NATIVE_SEGMENT_RATE_EXCEEDED, explanation, data)
        return Refusal(f"{Reason.NATIVE_LIMIT_EXCEEDED}: {place} axis={axis}", explanation, data)


@contextmanager
def open_program(
    body: BufferedIOBase, machine: Machine, pair_revision: int | None = None
) -> Iterator[ProgramUpload]:
    """Stage a program with no daemon. Without a `pair_revision`, any revision passes."""
    fd = new_plan_file()
    try:
        yield stage_program(body, machine, fd, pair_revision)
    finally:
        os.close(fd)


def stage_program(
    body: BufferedIOBase, machine: Machine, fd: int, pair_revision: int | None
) -> ProgramUpload:
    """Write the plan to `fd`. Raises Refusal for a file that fails before the machine's limits."""
    room = np.empty(MAX_FILE_BYTES + 1, np.uint8).data  # NumPy's huge pages fill much faster
    try:
        dense = read_program(room[: body.readinto(room)], machine.axes)
    except RdtError as error:
        raise Verdict.of(error).refusal() from None
    outputs = machine.io.outputs if machine.io else ()
    markers, verdict = [], None
    io_mask, io_values = np.zeros((2, len(dense.time_ns)), np.uint8)
    try:
        points = place_markers(dense, pair_revision, outputs)
    except RdtError as error:
        verdict = Verdict.of(error)
    else:
        sent = dense.header.process_markers
        bit_of = {output.name: 1 << index for index, output in enumerate(outputs)}
        bits = np.array([bit_of[marker.action] for marker in sent], np.uint8)
        np.bitwise_or.at(io_mask, points, bits)
        np.bitwise_or.at(io_values, points, bits * np.array([m.value for m in sent], np.uint8))
        markers = [
            ProcessMarker(time_ns, marker.segment, marker.sample, marker.action, marker.value)
            for marker, time_ns in zip(sent, dense.time_ns[points].tolist(), strict=True)
        ]

    mapped = mapped_axes(machine.axes)
    positions = _spread(dense.positions, mapped, len(machine.axes))
    velocities = _spread(dense.velocities, mapped, len(machine.axes))
    has_velocity = np.ones(len(positions), np.bool_)
    write_plan(fd, Points(dense.time_ns, positions, velocities, has_velocity, io_mask, io_values))

    limits = dict(zip(mapped, dense.header.limits.max_abs_qd_rad_s, strict=False))
    return ProgramUpload(
        _describe(dense, markers, sum(1 << index for index in mapped)),
        [limits.get(index, axis.max_velocity) for index, axis in enumerate(machine.axes)],
        dense.segment_starts.tolist(),
        [axis.name for axis in machine.axes],
        verdict,
        fd,
    )


def _spread(columns: NDArray[np.float64], mapped: list[int], axes: int) -> NDArray[np.float64]:
    """A column for each axis of the cell, zero for those that a program does not command."""
    if len(mapped) == axes:
        return columns[:, :axes]
    spread = np.zeros((len(columns), axes))
    spread[:, mapped] = columns[:, : len(mapped)]
    return spread


def _describe(dense: DenseProgram, markers: list[ProcessMarker], axis_mask: int) -> Program:
    header = dense.header
    return Program(
        process_markers=markers,
        identity=Identity(
            plan_id=header.plan_id,
            program_id=header.program_id,
            program_digest=header.program_digest,
            trajectory_digest=header.trajectory_digest,
            source_digest=dense.source_digest,
            normalised_digest=dense.normalised_digest,
            manifest_revision=header.manifest_revision,
            plan_revision=header.plan_revision,
        ),
        requires_process_io=bool(header.process_markers),
        segments=len(header.segments),
        samples=header.sampling.total_sample_count,
        normalised_samples=len(dense.time_ns),
        axis_mask=axis_mask,
    )
