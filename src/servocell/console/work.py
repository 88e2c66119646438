"""What each of the pendant's buttons asks of the SDK."""

import asyncio

import numpy as np

from servocell import aio
from servocell.client.api import SIMULATION
from servocell.client.axes import PerAxis
from servocell.client.errors import Refused
from servocell.client.launch import LIVE_SPEED
from servocell.console import messages as said
from servocell.console.hold import Hold
from servocell.console.identity import Identity
from servocell.console.program import Program

MANUAL_SPEED = 0.25  # of the limits, for a jog, a step or an approach at full override
_TOOL_SPEEDS = 0.25, 0.5  # m/s and rad/s, likewise


class Worker:
    def __init__(self, cell: aio.Cell, robot: aio.Robot, identity: Identity) -> None:
        self.robot = robot
        self.speed = 1.0 if identity.described.backend == SIMULATION else LIVE_SPEED
        self.paused = False
        self.remark = ""
        self.rezero: list[str] = []  # the axes whose new zero awaits the operator's word
        self._has_tool = False
        self._cell = cell
        self._identity = identity
        self._in_order = asyncio.Lock()  # Calls run on threads, and could overtake each other.

    async def set_speed(self, fraction: float) -> None:
        self.speed = fraction
        async with self._in_order:
            await self.robot.set_speed(self.speed)

    async def pause(self) -> None:
        async with self._in_order:
            await self.robot.pause(wait=False)
            self.paused = True

    async def resume(self) -> None:
        async with self._in_order:
            await self.robot.resume()
            self.paused = False

    async def do(self, command: said.Work, hold: Hold, program: Program | None) -> None:
        asked, self.rezero = self.rezero, []
        try:
            match command:
                case said.PowerOn():
                    await self.robot.power_on()
                case said.PowerOff():
                    await self.robot.power_off()
                case said.Reset():
                    await self.robot.reset_fault()
                case said.Home():
                    await self._home(command.rezero, asked)
                case said.Jog(commissioning=True):
                    await self._commission(command, hold)
                case said.Jog():
                    await self._jog(command, hold)
                case said.Twist():
                    await self._twist(command, hold)
                case said.Step():
                    await self._step(command)
                case _ if not program or program.card.digest != command.digest:
                    raise ValueError("Another program has been loaded. Look at it first.")
                case said.Approach():
                    await self._approach(program)
                case said.Run():
                    await self._prime()
                    await self.robot.run(program.rdt)
        finally:
            self.paused, self.remark = False, ""

    async def _home(self, confirmed: list[str], asked: list[str]) -> None:
        if confirmed and confirmed == asked:
            await self.robot.home(confirmed, rezero=True)
        try:
            await self.robot.home()
        except Refused as refusal:
            if refusal.reason != "rezero_required":
                raise
            self.rezero = list(refusal.axes)

    async def _jog(self, press: said.Jog, hold: Hold) -> None:
        axes = self.robot.axes
        full = press.sign * MANUAL_SPEED * axes.max_velocity[axes.index(press.axis)]
        async with self.robot.jog(lifetime=hold.lifetime_s) as jog:
            async for stamp in hold.stamps():
                await jog.set({press.axis: full * self.speed}, captured=stamp)
                self.remark = "Slowed for a limit" if jog.scale < 1 else ""

    async def _commission(self, press: said.Jog, hold: Hold) -> None:
        bounds = self._identity.more.axes[self.robot.axes.index(press.axis)]
        velocity = {press.axis: press.sign * bounds.commissioning_velocity}
        async with self.robot.commissioning_jog(press.axis, hold.lifetime_s) as jog:
            moving = False
            async for stamp in hold.stamps():
                await jog.set(velocity, captured=stamp)
                if jog.scale < 1:
                    self.remark = (
                        "As far as one press goes" if moving else "Waiting for the drive and brake"
                    )
                elif self.remark:
                    moving, self.remark = True, ""

    async def _twist(self, press: said.Twist, hold: Hold) -> None:
        if isinstance(tool := self._identity.card.tool, str):
            raise ValueError(tool)
        if not self._has_tool:
            await self.robot.set_tool(position_only=not tool.turns)
            self._has_tool = True
        full = press.sign * np.diag(np.repeat(_TOOL_SPEEDS, 3))[press.direction]
        async with self.robot.jog(lifetime=hold.lifetime_s) as jog:
            async for stamp in hold.stamps():
                linear, angular = np.split(full * self.speed, 2)
                await jog.set_twist(linear, angular, press.frame, captured=stamp)
                self.remark = "Slowed for a limit or a singularity" if jog.scale < 1 else ""

    async def _step(self, step: said.Step) -> None:
        start = (await self.robot.target())[self.robot.axes.index(step.axis)]
        await self._move({step.axis: start + step.distance})

    async def _approach(self, program: Program) -> None:
        # A program that the cell refuses is no reason to move.
        await self._cell.api.prepare_program(self.robot.fence, program.rdt)
        await self._move(program.start(self._identity.described))

    async def _move(self, position: PerAxis) -> None:
        await self._prime()
        await self.robot.move_to(position, MANUAL_SPEED)

    async def _prime(self) -> None:
        """A Pause that came just after the last move's end would hold the next one."""
        await self.set_speed(self.speed)
        await self.resume()
