"""Driving a virtual core directly over its private channel, as rt-control would."""

import asyncio
import os
from contextlib import asynccontextmanager, closing

import numpy as np

from servocell.config.compiler import compile_document
from servocell.contract.codes import Fault, Gate, MotionMode, Op, Result
from servocell.ipc.link import CoreLink
from servocell.ipc.messages import Command, News
from servocell.ipc.plan import Points, new_plan_file, write_plan
from tests.virtual import clock, virtual_core

MS = 1_000_000
COUNTS_PER_RAD = 131072 * 100 / (2 * np.pi)
LIMITS = {
    "min": -2.0,
    "max": 2.0,
    "max_velocity": 1.0,
    "jog_acceleration": 4.0,
    "max_target_lead": 0.02,
    "following_error": 0.04,
    "following_error_timeout_ms": 100,
    "completion_tolerance": 0.0002,
    "completion_timeout_ms": 500,
}


def axis(limits=(), **fields):
    return {
        "profile": "cia402_sim",
        "type": "rotary",
        "wire_counts_per_rev": 131072,
        "motor_encoder_counts_per_rev": 131072,
        "wire_revs_per_axis_rev": 100,
        "sign": 1,
        "require_home": False,
        "max_acceleration": 4.0,
        "limits": LIMITS | dict(limits),
    } | fields


def servo(limits=(), **fields):
    """With Home, torque, alarms and an absolute encoder."""
    return axis(limits, **{"profile": "cia402_sim_servo", "require_home": True} | fields)


def machine(*axes, **fields):
    """Two plain axes by default, with the tight guards of a real cell."""
    axes = axes or (axis(), axis(sign=-1))
    named = [each | {"name": f"J{i + 1}", "slave_position": i} for i, each in enumerate(axes)]
    document = {"schema_version": 1, "backend": "simulation", "max_cycle_lateness_ns": 20 * MS}
    return compile_document(document | {"axes": named} | fields).machine


def points(seconds, positions, velocities=None, markers=()):
    """`markers` maps a point to its (mask, values)."""
    positions = np.array(positions, float)
    io = np.zeros((2, len(positions)), np.uint8)
    for point, marker in dict(markers).items():
        io[:, point] = marker
    return Points(
        np.round(np.array(seconds) * 1e9).astype(np.int64),
        positions,
        np.zeros_like(positions) if velocities is None else np.array(velocities, float),
        np.full(len(positions), velocities is not None),
        *io,
    )


class Rig:
    def __init__(self, core, link):
        self.core, self.link = core, link
        self.cell, self.machine = core.cell, core.machine
        self.inject, self.drives = core.simulation.inject, core.simulation.bus.drives
        self.all = self.machine.axis_mask
        self.notices = []
        self.grant = self.handle = self.jog_sequence = 0
        self.renewing = True
        link.on_notice = self.notices.append

    def command(self, operation, **fields):
        grant = {"grant_generation": self.grant, "capability": (self.grant, 7)}
        return Command(operation=operation, **grant | fields)

    async def send(self, operation, **fields):
        return await self.link.submit(self.command(operation, **fields))

    async def do(self, operation, **fields):
        result = await self.send(operation, **fields)
        assert result.result == Result.ACCEPTED, (result.reason, Gate(result.gate), result.axis)
        return result

    async def acquire(self):
        self.grant += 1
        await self.do(Op.ACQUIRE, mask=self.all, deadline_ns=clock() + 500 * MS)

    async def keep_renewing(self):
        while True:
            await asyncio.sleep(0.1)
            if self.renewing and self.cell.grant.active and not self.link.closed.done():
                self.link.submit(self.command(Op.RENEW, deadline_ns=clock() + 500 * MS))

    async def until(self, condition, seconds=30):
        async with asyncio.timeout(seconds):
            await self.core.engine.until(condition)

    async def cycles(self, count):
        await asyncio.sleep(count * self.machine.cycle_ns / 1e9)

    async def home(self, mask=None):
        """The abort code, or 0."""
        request = await self.do(Op.NATIVE_HOME, mask=mask or self.all)
        while True:
            for ended in self.news(News.HOME_ENDED):
                if ended.sequence == request.sequence:
                    return ended.reason
            await asyncio.sleep(0.01)

    async def power_on(self):
        await self.until(lambda: self.cell.verified_mask == self.all)
        if missing := sum(a.bit for a in self.axes if a.require_home) & ~self.cell.home_mask:
            assert await self.home(missing) == 0
        await self.do(Op.AXIS_ENABLE, mask=self.all)
        await self.do(Op.ARM)
        await self.until(lambda: all(a.readiness == Gate.READY for a in self.axes), 2)

    async def prepare(self, plan, mask=None, **options):
        """The cycle's result, and what admission found."""
        self.handle += 1
        command = self.command(Op.TRAJECTORY_COMMIT, mask=mask or self.all, handle=self.handle)
        fd = new_plan_file()
        try:
            write_plan(fd, plan)
            reply, result = await self.link.prepare(command, fd, len(plan.time_ns), **options)
        finally:
            os.close(fd)
        return result, reply.violation

    async def start(self, plan, mask=None):
        result, violation = await self.prepare(plan, mask)
        assert result.result == Result.PREPARED, (result.reason, Gate(result.gate), violation)
        return await self.send(Op.TRAJECTORY_START, handle=self.handle)

    async def begin_move(self, distances, seconds=2.0, **options):
        """A smooth move from the held pose."""
        ends = [self.held, self.held + distances]
        started = await self.start(points([0, seconds], ends, np.zeros_like(ends), **options))
        assert started.result == Result.ACCEPTED, Gate(started.gate)

    async def move(self, distances, seconds=2.0):
        await self.begin_move(distances, seconds)
        await self.idle()

    async def idle(self):
        while self.cell.motion.mode != MotionMode.IDLE:
            await self.cycles(10)

    async def begin_jog(self, **fields):
        times = {"mask": self.all, "origin_ns": clock(), "deadline_ns": clock() + 100 * MS}
        return await self.send(Op.BEGIN_JOG, **times | fields)

    def jog_input(self, velocity, **fields):
        self.jog_sequence += 1
        frame = {
            "handle": self.cell.jog.generation,
            "source_sequence": self.jog_sequence,
            "mask": self.all,
            "origin_ns": clock(),
            "deadline_ns": clock() + 100 * MS,
            "velocity": tuple(velocity),
        }
        self.link.send_jog(self.command(0, **frame | fields))

    async def jog(self, velocity, seconds):
        if self.cell.motion.mode == MotionMode.IDLE:
            assert (await self.begin_jog()).reason == 0
        for _ in range(round(seconds / 0.02)):
            self.jog_input(velocity)
            await asyncio.sleep(0.02)

    async def reset(self, mask=None):
        return await self.send(Op.FAULT_RESET, mask=mask or self.all)

    def news(self, kind):
        return [notice for notice in self.notices if notice.kind == kind]

    @property
    def axes(self):
        return self.cell.axes[: self.cell.axis_count]

    @property
    def held(self):
        return np.array([each.position for each in self.axes])

    @property
    def faults(self):
        return {fault for fault in Fault if self.cell.fault_bits >> fault & 1}

    @property
    def controlwords(self):
        """As the drives last received them."""
        return [drive.controlword for drive in self.drives[: self.cell.axis_count]]

    @property
    def scales(self):
        return np.array([each.limits.scale for each in self.axes])

    def counts(self, after, field="target"):
        return self.core.records(after)["ax"][field][:, : self.cell.axis_count].astype(np.int64)

    def targets(self, after):
        """Logical targets since that cycle, a row for each cycle."""
        return (self.counts(after) + [each.home_offset for each in self.axes]) / self.scales

    def velocities(self, after):
        return self.counts(after, "target_velocity_counts_per_s") / self.scales


@asynccontextmanager
async def connected(cell=None, **options):
    async with virtual_core(cell or machine(), **options) as core:
        with closing(await CoreLink.connect(core.socket, clock)) as link:
            rig = Rig(core, link)
            renewer = asyncio.create_task(rig.keep_renewing())
            try:
                yield rig
            finally:
                renewer.cancel()


@asynccontextmanager
async def leased(cell=None, **options):
    async with connected(cell, **options) as rig:
        await rig.acquire()
        yield rig


@asynccontextmanager
async def powered(cell=None, **options):
    async with leased(cell, **options) as rig:
        await rig.power_on()
        yield rig
