"""Renew, Halt, Stop and Release, as they come sealed. Each is carried out once."""

from collections.abc import Callable
from contextlib import suppress

from servocell.contract.codes import Op
from servocell.contract.reasons import Refusal
from servocell.contract.wire import Fence
from servocell.control.authority import Authority, Session
from servocell.control.core import Core, is_moving
from servocell.control.teleop.drive import Spawn
from servocell.teleop.samples import Kind


class Orders:
    """Each kind has its own frontier and task, so no Renew can overtake or hold up a Stop."""

    def __init__(
        self,
        core: Core,
        authority: Authority,
        session: Session,
        spawn: Spawn,
        on_done: Callable[[], None],
    ) -> None:
        self.done = dict.fromkeys((Kind.RENEW, Kind.HALT, Kind.STOP, Kind.RELEASE), 0)
        self._asked = self.done.copy()
        self._core = core
        self._authority = authority
        self._session = session
        self._spawn = spawn
        self._on_done = on_done

    def take(self, kind: Kind, number: int) -> bool:
        """False for one that has been taken before, or that a later one of its kind covers."""
        if number <= self._asked[kind]:
            return False
        if self._asked[kind] == self.done[kind]:
            self._spawn(self._catch_up(kind))
        self._asked[kind] = number
        return True

    async def _catch_up(self, kind: Kind) -> None:
        while (number := self._asked[kind]) > self.done[kind]:
            with suppress(Refusal):  # Control is lost, and the next observation says why.
                await self._carry_out(kind)
            self.done[kind] = number
        if kind != Kind.RENEW:
            self._on_done()

    async def _carry_out(self, kind: Kind) -> None:
        authority = self._authority
        fence = Fence(self._session.token, authority.generation)
        if kind == Kind.RENEW:
            await authority.renew(fence)
        elif kind == Kind.RELEASE:
            await authority.release(fence)
        elif kind == Kind.STOP or not await self._halt(fence):
            await authority.stop(fence)

    async def _halt(self, fence: Fence) -> bool:
        """False if something moves that cannot be halted, such as a drive in its Home."""
        try:
            await self._core.command(self._authority.command(fence, Op.HALT))
        except Refusal:
            return not (self._authority.holds(fence) and is_moving(await self._core.state()))
        return True
