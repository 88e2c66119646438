"""Admitted commands into the jog lane. It begins a jog or stream whenever one is needed."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from servocell.contract.codes import JogReason, Op
from servocell.contract.jog import JogFrame, StreamFrame
from servocell.contract.reasons import Refusal
from servocell.contract.wire import Request
from servocell.control.authority import Session
from servocell.control.core import Core
from servocell.control.jog import JogLane
from servocell.ipc.state import Cell
from servocell.teleop.admission import Admitted
from servocell.teleop.samples import Kind
from servocell.teleop.window import Window

Spawn = Callable[[Coroutine[Any, Any, None]], object]


class Drive:
    def __init__(
        self, core: Core, lane: JogLane, session: Session, mask: int, spawn: Spawn
    ) -> None:
        self.applied = Window()
        self.refused, self.refusal = 0, JogReason.NONE
        self._core = core
        self._lane = lane
        self._session = session
        self._mask = mask
        self._spawn = spawn
        self._wanted: Admitted | None = None
        self._changing = False
        self._epoch = self._generation = 0  # of our jog
        self._begun_by = Op.BEGIN_JOG

    def follow(self, admitted: Admitted | None) -> None:
        """Only the newest counts. None ends the jog, as does a change to or from positions."""
        self._wanted = admitted
        if self._changing:
            return
        if admitted and self._suits(admitted) and self._lane.is_open(self._generation):
            self._offer(admitted)
        else:
            self._changing = True
            self._spawn(self._change())

    def look(self, cell: Cell) -> None:
        """Note what the core has made of the latest input."""
        jog = cell.jog
        if self._generation and jog.generation == self._generation:
            if jog.source_sequence:
                self.applied.add(jog.source_sequence)
            if jog.update_reason not in (JogReason.NONE, JogReason.LIMITED):
                self._refuse(jog.observed_sequence, JogReason(jog.update_reason))

    async def _change(self) -> None:
        try:
            if self._wanted and not self._lane.is_open(self._generation):
                await self._begin(self._wanted)
            if not self._lane.is_open(self._generation):
                return
            if self._wanted and self._suits(self._wanted):
                self._offer(self._wanted)
                return
            with suppress(Refusal):  # Then it is over already.
                await self._lane.end(self._request(jog_generation=self._generation))
            if self._wanted:
                self._refuse(self._wanted.command.sequence, JogReason.RAMPING)
        finally:
            self._changing = False

    async def _begin(self, admitted: Admitted) -> None:
        command, cell = admitted.command, self._core.link.state()
        self.look(cell)
        if cell.jog.ramping:
            self._refuse(command.sequence, JogReason.RAMPING)
            return
        self._epoch, self._begun_by = command.epoch, _beginning(admitted)
        request = self._request(
            axis_mask=self._mask,
            source_origin_host_ns=self._core.clock(),
            deadline_host_ns=self._deadline_ns(admitted),
            clock_incarnation=self._lane.clock_incarnation,
        )
        try:
            self._generation = await self._lane.begin(request, self._begun_by)
        except Refusal as refusal:
            native = refusal.native_jog_result
            reason = JogReason(native.control_reason) if native else JogReason.AUTHORITY_LOST
            self._refuse(command.sequence, reason)

    def _offer(self, admitted: Admitted) -> None:
        command = admitted.command
        frame = (JogFrame if command.kind == Kind.VELOCITY else StreamFrame)(
            grant_generation=command.epoch,
            jog_generation=self._generation,
            source_sequence=command.sequence,
            axis_mask=self._mask,
        )
        frame.session_id[:] = self._session.id
        values = command.values
        if isinstance(frame, StreamFrame):
            axes = len(self._core.machine.axes)
            frame.position[:axes] = [values[i] if self._mask >> i & 1 else 0.0 for i in range(axes)]
            values = values[axes:]
        frame.velocity[: len(values)] = values
        if reason := self._lane.offer_mapped(frame, admitted.time_ns, self._deadline_ns(admitted)):
            self._refuse(command.sequence, reason)
        self.look(self._core.link.state())

    def _suits(self, admitted: Admitted) -> bool:
        return _beginning(admitted) == self._begun_by

    def _deadline_ns(self, admitted: Admitted) -> int:
        return min(admitted.deadline_ns, self._session.deadline_ns)

    def _refuse(self, sequence: int, reason: JogReason) -> None:
        if sequence >= self.refused:
            self.refused, self.refusal = sequence, reason

    def _request(self, **fields: Any) -> Request:
        return Request(session=self._session.token, generation=self._epoch, **fields)


def _beginning(admitted: Admitted) -> Op:
    return Op.BEGIN_JOG if admitted.command.kind == Kind.VELOCITY else Op.BEGIN_STREAM
