"""A robot, its moves and its jogs, for asyncio. Cancelling the wait for a motion halts it."""

import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, TypeVar

from numpy.typing import ArrayLike

from servocell.client import commissioning, jog, move, robot, steering, stream
from servocell.client.aio.calls import (
    AsyncClosing,
    Opening,
    P,
    T,
    Twin,
    abandon,
    commanding,
    finish,
    interrupt,
    interruptible,
    reading,
)
from servocell.client.axes import Axes, Axis, PerAxis, Selection, Vector
from servocell.client.cartesian.kinematics import Kinematics
from servocell.client.cartesian.pose import ZERO, Frame, Pose
from servocell.client.homing import HomeOutcome
from servocell.contract.wire import Fence

S = TypeVar("S", bound=steering.Steering)


async def _moving(owner: robot.Robot, work: Callable[[], T]) -> T:
    """The work may have been past halting its motion itself when it was cancelled."""
    return await interrupt(work, then=lambda: owner.halt(wait=False))


class Move(Twin[move.Move]):
    def __init__(self, blocking: move.Move, owner: robot.Robot) -> None:
        super().__init__(blocking)
        self.duration = blocking.duration
        self._owner = owner

    async def done(self) -> bool:
        return await abandon(lambda: self.blocking.done)

    async def progress(self) -> float:
        return await abandon(lambda: self.blocking.progress)

    async def wait(self, timeout: float | None = None) -> None:
        """Running out of `timeout` lets the move go on. Being cancelled halts it."""
        await _moving(self._owner, lambda: self.blocking.wait(timeout))


class _Steering(Twin[S], AsyncClosing):
    """Use it from one task."""

    def __init__(self, blocking: S, owner: robot.Robot) -> None:
        super().__init__(blocking)
        self._owner = owner

    async def confirm(self) -> bool:
        return await _moving(self._owner, self.blocking.confirm)

    async def close(self) -> None:
        await finish(self.blocking.close)


class Jog(_Steering[jog.Jog]):
    @property
    def scale(self) -> float:
        return self.blocking.scale

    def set(
        self, velocity: PerAxis, lifetime: float | None = None, *, captured: float | None = None
    ) -> Coroutine[Any, Any, bool]:
        """The lifetime counts from this call, however late the loop gets round to it."""
        moment = time.perf_counter() if captured is None else captured
        return _moving(self._owner, lambda: self.blocking.set(velocity, lifetime, captured=moment))

    def set_twist(
        self,
        linear: ArrayLike = ZERO,
        angular: ArrayLike = ZERO,
        frame: Frame = "base",
        lifetime: float | None = None,
        *,
        captured: float | None = None,
    ) -> Coroutine[Any, Any, bool]:
        moment = time.perf_counter() if captured is None else captured
        send = self.blocking.set_twist
        return _moving(self._owner, lambda: send(linear, angular, frame, lifetime, captured=moment))


class Stream(_Steering[stream.Stream]):
    def set(
        self,
        position: PerAxis,
        velocity: PerAxis | None = None,
        *,
        lifetime: float | None = None,
        captured: float | None = None,
    ) -> Coroutine[Any, Any, bool]:
        """The target is timed from this call, however late the loop gets round to it."""
        moment = time.perf_counter() if captured is None else captured
        return _moving(
            self._owner,
            lambda: self.blocking.set(position, velocity, lifetime=lifetime, captured=moment),
        )


class CommissioningJog(Jog):
    blocking: commissioning.CommissioningJog

    @property
    def max_velocity(self) -> float:
        return self.blocking.max_velocity

    @property
    def distance(self) -> float:
        return self.blocking.distance

    async def moved(self) -> float:
        return await abandon(lambda: self.blocking.moved)


def _launching(
    method: Callable[Concatenate[robot.Robot, P], move.Move],
) -> Callable[Concatenate[Twin[robot.Robot], P], Coroutine[Any, Any, Move]]:
    @functools.wraps(method)
    async def launch(twin: Twin[robot.Robot], /, *args: P.args, **kwargs: P.kwargs) -> Move:
        owner = twin.blocking
        return Move(await _moving(owner, lambda: method(owner, *args, **kwargs)), owner)

    return launch


class Robot(Twin[robot.Robot], AsyncClosing):
    """As `servocell.Robot`. A thread renews the lease, so a busy loop does not lose it."""

    power_on = interruptible(robot.Robot.power_on)
    power_off = commanding(robot.Robot.power_off)
    halt = commanding(robot.Robot.halt)
    stop = commanding(robot.Robot.stop)
    move_to = _launching(robot.Robot.move_to)
    move_through = _launching(robot.Robot.move_through)
    move_linear = _launching(robot.Robot.move_linear)
    set_tool = commanding(robot.Robot.set_tool)
    follow = _launching(robot.Robot.follow)
    run = _launching(robot.Robot.run)
    set_speed = commanding(robot.Robot.set_speed)
    pause = commanding(robot.Robot.pause)
    resume = commanding(robot.Robot.resume)
    recovery_status = reading(robot.Robot.recovery_status)
    reset_fault = commanding(robot.Robot.reset_fault)
    io_arm = commanding(robot.Robot.io_arm)
    io_disarm = commanding(robot.Robot.io_disarm)
    set_output = commanding(robot.Robot.set_output)
    mark = commanding(robot.Robot.mark)

    @property
    def axes(self) -> Axes:
        return self.blocking.axes

    @property
    def fence(self) -> Fence:
        return self.blocking.fence

    async def close(self) -> None:
        """Halt, wait for standstill and release. No cancellation cuts that short."""
        await finish(self.blocking.close)

    async def position(self) -> Vector:
        return await abandon(lambda: self.blocking.position)

    async def target(self) -> Vector:
        return await abandon(lambda: self.blocking.target)

    async def kinematics(self) -> Kinematics:
        return await abandon(lambda: self.blocking.kinematics)

    async def pose(self) -> Pose:
        return await abandon(lambda: self.blocking.pose)

    async def speed(self) -> float:
        return await abandon(lambda: self.blocking.speed)

    async def paused(self) -> bool:
        return await abandon(lambda: self.blocking.paused)

    async def home(self, axes: Selection = None, rezero: bool = False) -> dict[str, HomeOutcome]:
        return await _moving(self.blocking, lambda: self.blocking.home(axes, rezero))

    async def native_home(self, axes: Selection) -> None:
        await _moving(self.blocking, lambda: self.blocking.native_home(axes))

    def jog(self, axes: Selection = None, lifetime: float | None = None) -> Opening[Jog]:
        owner = self.blocking
        return Opening(lambda: interrupt(lambda: Jog(owner.jog(axes, lifetime), owner)))

    def stream(self, axes: Selection = None, lifetime: float | None = None) -> Opening[Stream]:
        owner = self.blocking
        return Opening(lambda: interrupt(lambda: Stream(owner.stream(axes, lifetime), owner)))

    def commissioning_jog(
        self, axis: Axis, lifetime: float | None = None
    ) -> Opening[CommissioningJog]:
        owner = self.blocking
        make = functools.partial(owner.commissioning_jog, axis, lifetime)
        return Opening(lambda: interrupt(lambda: CommissioningJog(make(), owner)))
