"""Home, by the drives' own procedure or from saved anchors."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from servocell.contract import explain
from servocell.contract.codes import MAX_HOME_MS, CommandReason, Commissioning, Gate, Op, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import Request
from servocell.control.authority import Authority
from servocell.control.core import Core
from servocell.control.evidence import axis_name, recovery_status
from servocell.control.replies import Outcome
from servocell.ipc import anchors
from servocell.ipc.messages import News, Notice

HOME_TIMEOUT_S = 60  # beside the time in which axes seek their switches

_log = logging.getLogger(__name__)


class Homing:
    def __init__(self, core: Core, authority: Authority) -> None:
        self.folder = anchors.anchor_folder(core.link.hello.backend)
        # By axis: why its anchor was last refused, and the field that differed.
        self.refusals: dict[int, tuple[str, str]] = {}
        self._core = core
        self._authority = authority
        self._pair = authority.binding.pair_id, authority.binding.revision
        self._working = False

    def require_idle(self, refusal: Reason) -> None:
        if self._working:
            raise Refusal(refusal, "Home is under way; wait for its end, or stop")

    async def home(self, request: Request) -> Outcome:
        self._authority.check(request)
        self._core.require_axes(request.axis_mask)
        machine = self._core.machine
        anchored = [i for i in self._selected(request) if self.folder and machine.axes[i].encoder]
        recipes = (machine.axes[i].profile.native_home for i in self._selected(request))
        seeking_ms = sum(recipe.seeking_ms for recipe in recipes if recipe)
        timeout_s = min(HOME_TIMEOUT_S + seeking_ms / 1e3, MAX_HOME_MS / 1e3)
        with self._alone(request), self._hearing_of_end() as ended:
            result = await self._begin(request, anchored)
            ends: list[asyncio.Future[Any]] = [ended, self._core.link.closed]
            await asyncio.wait(ends, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            if not ended.done() or ended.result().reason:
                self._authority.check(request)  # The loss of control is then the real cause.
                await self._authority.inhibit()
                result.result, result.reason = Result.REJECTED, CommandReason.NOT_READY
                raise self._core.refusal(result, explanation=self._failure(ended, timeout_s))
            await self._capture(anchored)
        return Outcome(sequence=result.sequence)

    async def restore(self, request: Request) -> Outcome:
        self._authority.check(request)
        self._core.require_axes(request.axis_mask, Reason.INVALID_AXIS_MASK)
        cell = await self._core.state()
        if cell.armed or cell.enable_mask:
            raise Refusal(Reason.MODE_CONFLICT, explain.gate(Gate.STILL_POWERED))
        if cell.home.phase != Commissioning.IDLE:
            raise Refusal(Reason.MODE_CONFLICT, explain.gate(Gate.BUSY))
        with self._alone(request), self._anchor_refusals():
            for index in self._selected(request):
                await self._load(index)
            restore = self._authority.command(request, Op.NATIVE_HOME, mask=request.axis_mask)
            with self._core.asking() as link:
                reply, result = await link.restore(restore, *self._pair)
        if not result:
            self.refusals[reply.axis] = reply.refusal, reply.changed_field
            raise Refusal(reply.refusal, reply.explanation)
        if result.result == Result.REJECTED:
            raise self._core.refusal(result, [CommandReason.MODE_CONFLICT])
        return Outcome(recovery_status(await self._core.state()), result.sequence)

    async def _begin(self, request: Request, anchored: list[int]) -> Notice:
        """Old anchors must not outlive the zero that they describe, nor be lost to a refusal."""
        withdrawn: dict[int, anchors.Anchor] = {}
        try:
            with self._anchor_refusals():
                for index in anchored:
                    with suppress(anchors.AnchorRefused):
                        withdrawn[index] = await self._load(index)
                    assert self.folder
                    await asyncio.to_thread(anchors.remove, self.folder, index)
            home = self._authority.command(request, Op.NATIVE_HOME, mask=request.axis_mask)
            return await self._core.command(home)
        except Refusal as refusal:
            if refusal.reason != Reason.DAEMON_RESTARTED:  # Then Home may have begun.
                await self._save(withdrawn)
            raise

    async def _capture(self, anchored: list[int]) -> None:
        core, cell = self._core, await self._core.state()
        for index in anchored:
            with self._anchor_refusals():
                anchor = anchors.capture(core.machine, cell, index, *self._pair, core.incarnation)
            await self._save({index: anchor})

    async def _load(self, index: int) -> anchors.Anchor:
        machine, cell = self._core.machine, await self._core.state()
        return await asyncio.to_thread(anchors.load, self.folder, machine, cell, index, *self._pair)

    async def _save(self, by_axis: dict[int, anchors.Anchor]) -> None:
        with self._anchor_refusals():
            for index, anchor in by_axis.items():
                assert self.folder
                await asyncio.to_thread(anchors.save, self.folder, index, anchor)

    def _selected(self, request: Request) -> list[int]:
        return [i for i in range(len(self._core.machine.axes)) if request.axis_mask >> i & 1]

    def _failure(self, ended: asyncio.Future[Notice], timeout_s: float) -> str:
        if not ended.done():
            return f"Home did not end within {timeout_s:g} s, so the cell was stopped"
        notice = ended.result()
        return explain.home_abort(notice.reason, axis_name(self._core.machine, notice.axis))

    @contextmanager
    def _alone(self, request: Request) -> Iterator[None]:
        self.require_idle(Reason.MODE_CONFLICT)
        self._working = True
        for index in self._selected(request):
            self.refusals.pop(index, None)
        try:
            yield
        finally:
            self._working = False

    @contextmanager
    def _hearing_of_end(self) -> Iterator[asyncio.Future[Notice]]:
        ended: asyncio.Future[Notice] = asyncio.get_running_loop().create_future()
        begun = False

        def hear(notice: Notice) -> None:
            nonlocal begun
            if notice.kind == News.RESULT and notice.operation == Op.NATIVE_HOME:
                begun = True
            elif notice.kind == News.HOME_ENDED and begun and not ended.done():
                ended.set_result(notice)

        self._core.listeners.append(hear)
        try:
            yield ended
        finally:
            self._core.listeners.remove(hear)

    @contextmanager
    def _anchor_refusals(self) -> Iterator[None]:
        try:
            yield
        except anchors.AnchorRefused as refused:
            self.refusals[refused.axis] = refused.reason, refused.changed_field
            raise Refusal(refused.reason, refused.explanation) from None
        except OSError as error:
            _log.error("%s: %s", Reason.ANCHOR_STORE_IO, error)
            raise Refusal(Reason.ANCHOR_STORE_IO) from None
