"""The core as the operations see it: one link at a time, with its failures turned into refusals."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from servocell.contract.codes import CommandReason, Commissioning, MotionMode, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import CommandResult
from servocell.control.evidence import explain_refusal
from servocell.ipc.link import CoreBusy, CoreLink, CoreLost
from servocell.ipc.messages import Command, Notice
from servocell.ipc.state import Cell

BACKEND_NAMES = {"live": "ethercat", "simulation": "simulation", "ipc-only": "ipc-only"}
# The reasons that some operations report by their own name, in place of `native_rejected`.
OUTWARD = (CommandReason.OUTSIDE_LIMITS_OUTWARD,)
PERMISSION = (CommandReason.NO_GRANT, CommandReason.WRONG_GENERATION, CommandReason.INHIBITED)
CELL_IO = tuple(reason for reason in CommandReason if reason >= CommandReason.NO_GRANT)

_PATIENCE_S = 5.0
_SNAPSHOT_TRIES = 1000


class Core:
    def __init__(self, link: CoreLink, clock: Callable[[], int]) -> None:
        self.machine = link.machine
        self.clock = clock
        self.listeners: list[Callable[[Notice], None]] = []
        self.attach(link)

    def attach(self, link: CoreLink) -> None:
        self.link = link
        self.backend = BACKEND_NAMES[link.hello.backend]
        self.simulated = link.hello.backend == "simulation"
        self.incarnation = link.hello.incarnation
        self._heard_ns = 0
        link.on_notice = self._hear

    @property
    def connected(self) -> bool:
        return not self.link.closed.done()

    @contextmanager
    def asking(self) -> Iterator[CoreLink]:
        """A core that does not answer is dropped, which inhibits it and retires everything."""
        impatience = asyncio.get_running_loop().call_later(_PATIENCE_S, self.link.close)
        try:
            yield self.link
        except CoreLost:
            raise Refusal(Reason.DAEMON_RESTARTED) from None
        except CoreBusy:
            raise Refusal(Reason.BUSY, "too many commands are waiting for the core") from None
        finally:
            impatience.cancel()

    async def submit(self, command: Command) -> Notice:
        with self.asking() as link:
            return await link.submit(command)

    async def command(self, command: Command, named: Collection[int] = ()) -> Notice:
        """The RESULT of an accepted command."""
        result = await self.submit(command)
        if result.result == Result.REJECTED:
            raise self.refusal(result, named)
        return result

    async def state(self) -> Cell:
        """A state that shows everything that has been acknowledged so far."""
        for _ in range(_SNAPSHOT_TRIES):
            if not self.connected:
                raise Refusal(Reason.DAEMON_RESTARTED)
            cell = self.link.state()
            if cell.now_ns >= self._heard_ns:
                return cell
            await asyncio.sleep(0.001)  # The cycle's thread was preempted in mid-step.
        raise Refusal(Reason.RECOVERY_OBSERVATION_UNAVAILABLE)

    def refusal(
        self, result: Notice, named: Collection[int] = (), error: str = "", explanation: str = ""
    ) -> Refusal:
        label = CommandReason(result.reason).name.lower()
        return Refusal(
            error or (label if result.reason in named else Reason.NATIVE_REJECTED),
            explanation
            or explain_refusal(self.machine, self.link.state(), result, self.bus_trouble()),
            native_result=receipt(result),
        )

    def bus_trouble(self) -> str:
        """Why the bus went down, and why it is not back if that is something else."""
        found = self.link.inventory()
        if found.obstacle in ("", found.problem):
            return found.problem
        return f"{found.problem}. Now {found.obstacle}"

    def require_axes(self, mask: int, error: str = "invalid RTCore axis mask") -> None:
        if not mask or mask & ~self.machine.axis_mask:
            raise Refusal(
                error,
                f"axis_mask {mask} must name some of this cell's {len(self.machine.axes)} axes, "
                f"and no others; {self.machine.axis_mask} names them all",
            )

    def _hear(self, notice: Notice) -> None:
        self._heard_ns = notice.time_ns
        for listener in tuple(self.listeners):
            listener(notice)


def receipt(result: Notice) -> CommandResult:
    return CommandResult(
        sequence=result.sequence,
        handle=result.handle,
        generation=result.generation,
        operation=result.operation,
        result=result.result,
        reason=result.reason,
        axis_mask=result.mask,
    )


def is_moving(cell: Cell) -> bool:
    return cell.motion.mode != MotionMode.IDLE or cell.home.phase != Commissioning.IDLE
