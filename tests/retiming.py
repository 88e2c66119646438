"""Random paths under a random override, pause and Halt: for a test, and for a benchmark."""

from typing import NamedTuple

import numpy as np

from servocell.contract.codes import HaltKind, MotionPhase, Op
from tests.rig import COUNTS_PER_RAD, axis, machine, points, powered

COUNT = 1 / COUNTS_PER_RAD


class Outcome(NamedTuple):
    halted_cleanly: bool  # with no fault, and with power
    on_path: bool  # the Halt stayed on it
    off_path_counts: float  # at most, up to any Halt that left it
    acceleration_share: float  # of a limit, at most, beyond what rounding to counts explains


class Wave:
    """A random path that uses nearly all of each axis's limits. J1 only ever advances."""

    def __init__(self, random, start, accelerations):
        self.start, self.rate = start, random.uniform(2, 25, len(start))
        self.size = np.minimum(accelerations / self.rate**2, 1 / self.rate) * 0.99
        self.drift = random.uniform(0.2, 0.75)

    def plan(self, seconds):
        t = np.arange(0, seconds, 0.002)[:, None]
        velocities = self.size * self.rate * np.sin(self.rate * t)
        velocities[:, 0] = self.drift
        return points(t[:, 0], self.at(t), velocities)

    def at(self, t):
        moved = self.size * (1 - np.cos(self.rate * t))
        moved[:, 0] = self.drift * t[:, 0]
        return self.start + moved

    def distance(self, targets):
        """To the nearest point of the path, which J1 gives to within its rounding."""
        t = (targets[:, :1] - self.start[0]) / self.drift
        nearby = np.linspace(-1, 1, 21) * COUNT / self.drift
        return np.min([abs(self.at(t + by) - targets).max(axis=1) for by in nearby], axis=0)


async def retime_at_random(seed):
    random = np.random.default_rng(seed)
    limits = random.uniform(0.5, 8, 3)
    cycle_s = random.choice([0.00025, 0.001, 0.004])
    axes = [axis(max_acceleration=a) for a in limits.tolist()]
    async with powered(machine(*axes, cycle_ns=round(cycle_s * 1e9))) as rig:
        wave = Wave(random, rig.held, limits)
        await rig.start(wave.plan(2.5))
        since = rig.cell.cycle
        for _ in range(12):
            operation = Op(random.choice([Op.SET_SPEED, Op.SET_SPEED, Op.PAUSE, Op.RESUME]))
            await rig.do(operation, speed=random.choice([0, 1, *random.random(3)]))
            await rig.cycles(random.uniform(0, 0.15) / cycle_s)
        await rig.do(Op.RESUME)  # so that the Halt meets a plan that moves
        await rig.do(Op.SET_SPEED, speed=random.uniform(0.2, 1))
        await rig.cycles(random.uniform(0.01, 0.2) / cycle_s)
        before_halt = rig.cell.cycle - since
        await rig.do(Op.HALT)
        await rig.idle()

        motion, targets = rig.cell.motion, rig.targets(since)
        on_path = motion.halt == HaltKind.ON_PATH
        by_velocity = (abs(np.diff(rig.velocities(since), axis=0)) - COUNT) / cycle_s
        by_position = (abs(np.diff(targets, 2, axis=0)) - 2 * COUNT) / cycle_s**2
        return Outcome(
            not rig.faults and rig.cell.armed and motion.phase == MotionPhase.ABORTED,
            on_path,
            wave.distance(targets if on_path else targets[:before_halt]).max() / COUNT,
            (np.vstack([by_velocity, by_position]) / limits).max(),
        )
