"""Trajectories of the SDK, on a virtual core."""

import numpy as np

from servocell.client.axes import Axes
from servocell.contract.codes import MotionPhase
from servocell.control.description import _axis
from tests.rig import points


def axes_on(machine):
    return Axes([_axis(index, axis) for index, axis in enumerate(machine.axes)], machine.axes)


def plan_of(trajectory):
    return points(trajectory.time_ns / 1e9, trajectory.positions, trajectory.velocities)


async def play(rig, trajectory):
    """The target of each cycle, once the core has admitted and completed it."""
    await rig.start(plan_of(trajectory), trajectory.mask)
    since = rig.cell.cycle - 1
    await rig.idle()
    assert not rig.faults and rig.cell.motion.phase == MotionPhase.COMPLETED
    return rig.targets(since)


def peaks(trajectory):
    """Each axis's largest speed, acceleration and jerk, at the ends of the core's cubics."""
    span = np.diff(trajectory.time_ns)[:, None] / 1e9
    chord = np.diff(trajectory.positions, axis=0) / span
    start, end = trajectory.velocities[:-1], trajectory.velocities[1:]
    leaving, arriving = (
        (6 * chord - 4 * start - 2 * end) / span,
        (2 * start + 4 * end - 6 * chord) / span,
    )
    assert np.allclose(leaving[1:], arriving[:-1], atol=1e-6), "the acceleration has a step"
    return [abs(each).max(axis=0) for each in (start, leaving, (arriving - leaving) / span)]
