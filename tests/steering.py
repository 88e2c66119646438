"""Millions of cycles of a jog or stream: the core's own session and motion code, with no bus."""

from typing import NamedTuple

import numpy as np
import ruckig

from servocell.contract.codes import JogReason, MotionMode, MotionPhase, Op
from servocell.cycle.jit import entry
from servocell.cycle.jog import begin_jog, check_jog_deadline, take_input
from servocell.cycle.jog_ramp import advance_jog
from servocell.cycle.motion import end_motion
from servocell.ipc.messages import Command
from servocell.ipc.state import Cell
from tests.rig import MS, axis, machine, powered

LIFETIME_NS = 250 * MS


class Trace(NamedTuple):
    """What was commanded: a row for each cycle, and a column for each axis."""

    position: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray
    taken: int
    refused: int
    stops: int
    overruns: int  # cycles in which a stop ramp was past its planned end


def limited(velocity, acceleration, jerk, reach=2.0, **limits):
    bounds = {"min": -reach, "max": reach, "max_velocity": velocity} | limits
    return axis(
        bounds | {"jog_acceleration": acceleration}, max_acceleration=acceleration, max_jerk=jerk
    )


class Bench:
    """A powered cell at zero. Every run starts from there."""

    @classmethod
    async def of(cls, *axes, **fields):
        bench = cls()
        async with powered(machine(*axes, **fields)) as rig:
            bench._cell = bytes(await rig.core.engine.snapshot())
            bench._command = rig.command(0, mask=rig.all, generation=rig.cell.generation)
            bench._command.connection_id = rig.cell.grant.connection_id
        return bench

    def stream(self, periods_ns, sent, positions, velocities=None, ages_ns=0):
        """Input i comes in cycle `sent[i]`. The first of each stream is put on the held pose."""
        rates = np.zeros_like(positions) if velocities is None else velocities
        return self._run(Op.BEGIN_STREAM, periods_ns, sent, positions, rates, ages_ns)

    def jog(self, periods_ns, sent, velocities):
        return self._run(Op.BEGIN_JOG, periods_ns, sent, velocities, velocities, 0)

    def _run(self, operation, periods_ns, sent, positions, velocities, ages_ns):
        cell, command = Cell.from_buffer_copy(self._cell), Command.from_buffer_copy(self._command)
        cell.grant.deadline_ns, command.operation = 2**62, operation
        for each in cell.axes:
            each.position = 0.0
        inputs = np.array([positions, velocities], float)
        timing = np.array(np.broadcast_arrays(sent, ages_ns), np.int64)
        states = np.empty((3, cell.axis_count, len(periods_ns)))
        counts = _drive(cell, command, np.array(periods_ns, np.int64), timing, inputs, states)
        return Trace(*states.transpose(0, 2, 1), *counts)


@entry
def _drive(cell, command, periods_ns, timing, inputs, states):
    number = taken = stops = overruns = 0
    for cycle in range(len(periods_ns)):
        cell.elapsed_ns = periods_ns[cycle]
        cell.now_ns += cell.elapsed_ns
        check_jog_deadline(cell)
        if number < timing.shape[1] and timing[0, number] <= cycle:
            command.origin_ns = max(cell.now_ns - timing[1, number], cell.jog.origin_ns + 1)
            command.deadline_ns = command.origin_ns + LIFETIME_NS
            if cell.motion.mode == MotionMode.IDLE:
                begin_jog(cell, command)
            for each in cell.axes[: cell.axis_count]:
                wanted = inputs[0, number, each.index]
                command.position[each.index] = wanted if cell.jog.has_input else each.position
                command.velocity[each.index] = inputs[1, number, each.index]
            number += 1
            command.handle, command.source_sequence = cell.jog.generation, number
            take_input(cell, command)
            taken += cell.jog.update_reason == JogReason.NONE
        if cell.motion.mode == MotionMode.JOG and advance_jog(cell):
            end_motion(cell, MotionPhase.COMPLETED)
            stops += 1
        overruns += cell.jog.ramping and cell.now_ns > cell.motion.ramp_end_ns
        for each in cell.axes[: cell.axis_count]:
            states[0, each.index, cycle] = each.position
            states[1, each.index, cycle] = each.velocity
            states[2, each.index, cycle] = each.acceleration
    return taken, number - taken, stops, overruns


def optimal_s(distance, velocity, acceleration, jerk):
    """How long Ruckig takes from rest to rest."""
    wanted, curve = _ruckig_input(velocity, acceleration, jerk), ruckig.Trajectory(1)
    wanted.target_position = [distance]
    ruckig.Ruckig(1).calculate(wanted, curve)
    return curve.duration


async def step_s(distance, velocity, acceleration, jerk):
    """How long a streamed step takes to come to rest, and its positions."""
    bench = await Bench.of(limited(velocity, acceleration, jerk))
    cycles = round(2000 * optimal_s(distance, velocity, acceleration, jerk)) + 100
    sent = np.r_[0, 1:cycles:100]
    trace = bench.stream(np.full(cycles, MS), sent, np.full((len(sent), 1), distance))
    return (np.flatnonzero(trace.velocity)[-1] + 1) / 1000, trace.position[:, 0]


async def sine_lags_s(delay_ms=0):
    """For 0.1 rad at 0.5 Hz, sent at 100 Hz: by positions, with velocities, and Ruckig's."""
    limits = 2.0, 3.0, 150.0
    bench, now_s = await Bench.of(limited(*limits)), np.arange(8000) / 1000
    sent = np.arange(0, len(now_s), 10)
    phase = np.pi * now_s[sent, np.newaxis]
    positions, velocities = 0.1 * np.sin(phase), 0.1 * np.pi * np.cos(phase)
    periods_ns, arrived = np.full(len(now_s), MS), sent + delay_ms
    paths = [
        bench.stream(periods_ns, arrived, positions, rates, delay_ms * MS).position[:, 0]
        for rates in (None, velocities)
    ]
    follower, oracle = ruckig.Ruckig(1, 0.001), np.zeros(len(now_s))
    wanted, result = _ruckig_input(*limits), ruckig.OutputParameter(1)
    for cycle in range(delay_ms, len(now_s)):
        wanted.target_position = positions[(cycle - delay_ms) // 10]
        follower.update(wanted, result)
        result.pass_to_input(wanted)
        oracle[cycle] = result.new_position[0]
    settled = np.exp(1j * np.pi * now_s[4000:])
    return [np.angle(path[4000:] @ settled * -1j) / np.pi for path in (*paths, oracle)]


def _ruckig_input(velocity, acceleration, jerk):
    wanted = ruckig.InputParameter(1)
    wanted.max_velocity, wanted.max_acceleration = [velocity], [acceleration]
    wanted.max_jerk = [jerk]
    return wanted
