"""One page's control of the cell, from taking it to giving it back."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from servocell import aio
from servocell.client.errors import Error, Interrupted
from servocell.console import messages as said
from servocell.console.hold import Hold
from servocell.console.identity import Identity
from servocell.console.program import Program
from servocell.console.settings import Settings
from servocell.console.work import Worker

CONTROLLER = "console"
_CHECK_S = 0.1
_ASKED_FOR = "halt", "stop"


class PendantView(msgspec.Struct):
    activity: str  # the tag of the message whose work is under way, or empty
    holding: bool
    remark: str
    speed: float
    rezero: list[str]
    idle_left_s: int


class Pendant:
    """Halt, Stop and Pause wait for no work, and work never queues up."""

    def __init__(
        self, cell: aio.Cell, identity: Identity, settings: Settings, tell: Callable[[str], None]
    ) -> None:
        self._identity = identity
        self._settings = settings
        self._tell = tell
        self._worker: Worker | None = None
        self._work: asyncio.Task[None] | None = None
        self._activity = ""
        self._hold: Hold | None = None
        self._errands: set[asyncio.Task[None]] = set()
        self._stopping = 0
        self._used_s = time.monotonic()
        self._leaving = asyncio.Event()
        self.tenure = asyncio.create_task(self._keep_control(cell))

    def view(self) -> PendantView | None:
        if not (worker := self._worker):
            return None
        return PendantView(
            "release" if self._leaving.is_set() else self._activity,
            bool(self._hold and self._hold.active),
            worker.remark,
            worker.speed,
            worker.rezero,
            max(0, round(self._idle_left_s)),
        )

    def pulse(self, pulse: said.Pulse) -> None:
        if self._hold and pulse.held:
            self._hold.renew(pulse.stamp)
        elif self._hold:
            self._hold.release()

    def leave(self) -> None:
        """Halt, and give control back at standstill."""
        self._leaving.set()
        self._cancel_work()

    def obey(self, command: said.Command, program: Program | None) -> None:
        self._used_s = time.monotonic()
        worker = self._worker
        match command:
            case said.Release():
                self.leave()
            case _ if not worker:
                self._tell("Control is still being taken.")
            case said.Stop():
                self._interrupt(worker.robot.stop)
            case said.Halt():
                self._interrupt(lambda: worker.robot.halt(wait=False))
            case said.Pause():
                self._send(worker.pause())
            case said.Dismiss():
                worker.rezero = []
            case said.Take():  # It says that somebody is still there.
                pass
            case _ if time.perf_counter() - command.stamp > self._settings.command_age_s:
                self._tell("That command was held up on its way, so it was dropped.")
            case _ if self._leaving.is_set() or self._stopping:
                self._tell("The robot is still stopping. Try again.")
            case said.Resume():
                self._send(worker.resume())
            case said.Speed():
                self._send(worker.set_speed(command.fraction))
            case _:
                self._begin(worker, command, program)

    @property
    def _idle_left_s(self) -> float:
        return self._used_s + self._settings.idle_s - time.monotonic()

    async def _keep_control(self, cell: aio.Cell) -> None:
        described = self._identity.described
        # The digest holds us to the cell on the screen, should another have taken its place.
        taking = cell.control(
            CONTROLLER,
            lease_ms=self._settings.lease_ms,
            configuration_sha256=described.configuration_sha256,
        )
        with self._reporting():
            async with taking as robot:
                self._worker = Worker(cell, robot, self._identity)
                try:
                    await self._stay(self._worker)
                finally:
                    self.leave()
                    await _finished(self._work, *self._errands)
        self._worker = None

    async def _stay(self, worker: Worker) -> None:
        while not self._leaving.is_set():
            if not self._activity:  # A reset is between two leases for a moment.
                _ = worker.robot.fence  # raises if control was lost
            elif not worker.paused:
                self._used_s = time.monotonic()
            if self._idle_left_s <= 0:
                idle_s = self._settings.idle_s
                self._tell(f"Control was given back, as nobody had used it for {idle_s:g} s.")
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._leaving.wait(), _CHECK_S)

    def _begin(self, worker: Worker, command: said.Work, program: Program | None) -> None:
        holding = isinstance(command, said.Jog | said.Twist)
        # A press may follow the last one at once, while the robot is still slowing down.
        if self._activity and not (holding and self._hold):
            self._tell("The robot is busy. Wait, or press Halt.")
            return
        if self._hold:
            self._hold.release()
        ceiling_s = self._identity.described.max_jog_input_age_ns / 1e9
        hold = Hold(command.stamp, min(self._settings.jog_lifetime_s, ceiling_s))
        earlier = self._work

        async def carry_out() -> None:
            await _finished(earlier)
            with self._reporting():
                await worker.do(command, hold, program)
                if holding and hold.lapsed:
                    self._tell("The jog stopped because its input came late. Press again.")

        def conclude(work: asyncio.Task[None]) -> None:
            self._errands.discard(work)
            if work is self._work:
                self._work, self._hold, self._activity = None, None, ""

        self._hold, self._activity = hold if holding else None, type(command).__name__.lower()
        self._work = asyncio.create_task(carry_out())
        self._errands.add(self._work)
        self._work.add_done_callback(conclude)

    def _cancel_work(self) -> None:
        if self._hold:
            self._hold.release()
        if self._work:
            self._work.cancel()

    def _interrupt(self, brake: Callable[[], Coroutine[Any, Any, None]]) -> None:
        under_way = [*self._errands]

        async def interrupt() -> None:
            try:
                await brake()
                if under_way:  # One of them may have had a command on its way.
                    await _finished(*under_way)
                    await brake()
            finally:
                self._stopping -= 1

        self._stopping += 1
        self._send(interrupt())
        self._cancel_work()

    def _send(self, errand: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            with self._reporting():
                await errand

        self._errands.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._errands.discard)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Interrupted as interruption:
            if interruption.reason not in _ASKED_FOR and not interruption.faults:
                self._tell(interruption.explanation)
        except Error as error:
            self._tell(error.explanation)
        except ValueError as error:
            self._tell(str(error))


async def _finished(*tasks: asyncio.Task[None] | None) -> None:
    if running := [task for task in tasks if task]:
        await asyncio.wait(running)
