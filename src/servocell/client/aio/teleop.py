"""Teleoperation for asyncio."""

from servocell.client import teleop
from servocell.client.aio.calls import AsyncClosing, Twin, finish, interruptible
from servocell.client.axes import PerAxis, Vector
from servocell.teleop.sender import Counts, PathReport, Stage


class Teleop(Twin[teleop.Teleop], AsyncClosing):
    """Sending never waits, so it needs no thread. Reads are of the newest observation."""

    confirm = interruptible(teleop.Teleop.confirm)
    resume = interruptible(teleop.Teleop.resume)

    @property
    def lifetime(self) -> float:
        return self.blocking.lifetime

    @property
    def position(self) -> Vector:
        return self.blocking.position

    @property
    def target(self) -> Vector:
        return self.blocking.target

    @property
    def silence(self) -> float:
        return self.blocking.silence

    @property
    def paths(self) -> list[PathReport]:
        return self.blocking.paths

    @property
    def counts(self) -> Counts:
        return self.blocking.counts

    def stage(self, sequence: int) -> Stage:
        return self.blocking.stage(sequence)

    async def set_velocity(self, velocity: PerAxis) -> int:
        return self.blocking.set_velocity(velocity)

    async def set_position(self, position: PerAxis, velocity: PerAxis | None = None) -> int:
        return self.blocking.set_position(position, velocity)

    async def close(self) -> None:
        await finish(self.blocking.close)
