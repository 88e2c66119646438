"""The jog lane: opening and closing a jog or stream, and checking its frames from any transport."""

import math
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from servocell.contract import explain
from servocell.contract.codes import Gate, JogReason, Op, Result
from servocell.contract.jog import STREAM_FRAME_BYTES, JogFrame, StreamFrame, read_frame
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    JOG_REASON_SLOTS,
    ExtRequest,
    JogIngressObservation,
    JogIngressRefusal,
    JogObservation,
    LocalJogClock,
    Request,
)
from servocell.control.authority import Authority
from servocell.control.core import Core
from servocell.control.evidence import axis_name, explain_refusal
from servocell.control.principal import PRINCIPAL
from servocell.ipc.messages import Command, News, Notice
from servocell.ipc.state import Cell

LOCAL_MAPPING_GENERATION = 1

_MAX_INT64 = 2**63 - 1
_FRAMES_PER_TURN = 32  # so that a flood of frames cannot starve Stop
_ACCEPTED = JogReason.NONE, JogReason.LIMITED
_CLOSING = News.JOG_EXPIRED, News.JOG_RAMPING, News.JOG_ENDED
_NAMED: dict[int, Reason] = {
    JogReason.MODE_CONFLICT: Reason.MODE_CONFLICT,
    JogReason.OUTSIDE_LIMITS_OUTWARD: Reason.OUTSIDE_LIMITS_OUTWARD,
}


@dataclass
class _Jog:
    mask: int
    input: Command  # the last accepted one; before any, the Begin with no sequence


class JogLane:
    def __init__(self, core: Core, authority: Authority, clock_incarnation: str) -> None:
        self._core = core
        self._authority = authority
        self._clock_incarnation = clock_incarnation
        self._clock_id = bytes.fromhex(clock_incarnation)
        self._jog: _Jog | None = None
        self._open_generation = 0
        self._judged_ns = core.link.state().jog.observed_ns
        self._latest = self._latest_refusal = JogIngressRefusal(0, JogReason.NONE, 0)
        self._refused = [0] * JOG_REASON_SLOTS
        self.on_core_refusal: Callable[[int, JogReason], None] | None = None
        core.listeners.append(self._hear)

    async def clock(self) -> LocalJogClock:
        self._require_core()
        return LocalJogClock(
            "CLOCK_MONOTONIC", self._clock_incarnation, LOCAL_MAPPING_GENERATION, self._core.clock()
        )

    async def status(self) -> JogObservation:
        self._require_core()
        return jog_observation(await self._core.state())

    async def ingress(self, cell: Cell) -> JogIngressObservation:
        self._count_core_refusal(cell)
        return JogIngressObservation(
            source_sequence=self._latest.source_sequence,
            reason=self._latest.reason,
            now_host_ns=self._latest.now_host_ns,
            refused=sum(self._refused),
            refused_by_reason=self._refused.copy(),
            latest_refusal=self._latest_refusal,
        )

    async def begin(self, request: Request | ExtRequest, operation: Op = Op.BEGIN_JOG) -> int:
        command = self._authority.command(
            request,
            operation,
            mask=request.axis_mask,
            origin_ns=min(request.source_origin_host_ns, _MAX_INT64),
            deadline_ns=min(request.deadline_host_ns, _MAX_INT64),
        )
        if request.clock_incarnation != self._clock_incarnation:
            raise Refusal(Reason.JOG_CLOCK_INCARNATION_MISMATCH)
        self._count_core_refusal(self._core.link.state())
        command.handle = (await self._control(command)).handle
        self._jog = _Jog(request.axis_mask, command)
        return command.handle

    async def end(self, request: Request) -> int:
        command = self._authority.command(request, Op.END_JOG)
        jog = self._current()
        if not jog or jog.input.handle != request.jog_generation:
            raise Refusal(Reason.JOG_SESSION_STALE)
        self._jog = None
        command.handle = jog.input.handle
        await self._control(command)
        return command.handle

    def receive(self, sock: socket.socket) -> None:
        with suppress(BlockingIOError):
            for _ in range(_FRAMES_PER_TURN):
                self.offer(sock.recv(STREAM_FRAME_BYTES + 1))

    def offer(self, data: bytes) -> JogReason:
        """Pass a frame on to the core if it is good, and count it if it is not."""
        now_ns = self._core.clock()
        if not (frame := read_frame(data)):
            return self._record(0, JogReason.INVALID_VECTOR, now_ns)
        return self._record(frame.source_sequence, self._admit(frame, now_ns), now_ns)

    def offer_mapped(self, frame: JogFrame, origin_ns: int, deadline_ns: int) -> JogReason:
        """Like `offer`, for a frame whose times were on another clock.

        The core takes origins only in rising order, but a cautious estimate can fall before Begin
        or the last one. It is then moved up, which leaves the deadline as it is.
        """
        now_ns = self._core.clock()
        if self._jog:
            origin_ns = min(max(origin_ns, self._jog.input.origin_ns + 1), now_ns)
        frame.clock_incarnation[:] = self._clock_id
        frame.origin_host_ns, frame.deadline_host_ns = origin_ns, deadline_ns
        return self._record(frame.source_sequence, self._admit(frame, now_ns), now_ns)

    def is_open(self, generation: int) -> bool:
        jog = self._current()
        return jog is not None and jog.input.handle == generation == self._open_generation

    def count(self, sequence: int, reason: JogReason) -> None:
        """A refusal by the transport itself."""
        self._record(sequence, reason, self._core.clock())

    def hear_verdict(self) -> None:
        """The core sends no notice of an input that it refuses."""
        if self._core.connected:
            self._count_core_refusal(self._core.link.state())

    def _admit(self, frame: JogFrame, now_ns: int) -> JogReason:
        session, jog = self._authority.owner, self._current()
        if frame.reserved:
            return JogReason.INVALID_VECTOR
        if (
            not session
            or bytes(frame.session_id) != session.id
            or session.principal != PRINCIPAL.get()
        ):
            return JogReason.WRONG_IDENTITY
        if frame.grant_generation != self._authority.generation:
            return JogReason.INVALID_GENERATION
        if not jog:
            return JogReason.CLOSED
        last = jog.input
        if frame.jog_generation != last.handle:
            return JogReason.INVALID_GENERATION
        if now_ns >= session.deadline_ns or not self._core.connected:
            return JogReason.AUTHORITY_LOST
        if bytes(frame.clock_incarnation) != self._clock_id:
            return JogReason.CLOCK_RESET
        if frame.source_sequence <= last.source_sequence:
            return JogReason.STALE_SEQUENCE
        if last.handle != self._open_generation:
            return JogReason.WRONG_IDENTITY
        mask, origin_ns, deadline_ns = frame.axis_mask, frame.origin_host_ns, frame.deadline_host_ns
        if not mask or mask & ~jog.mask or not _fits(frame.velocity[:], mask):
            return JogReason.INVALID_VECTOR
        if isinstance(frame, StreamFrame) != (last.operation == Op.BEGIN_STREAM):
            return JogReason.INVALID_VECTOR
        if deadline_ns <= now_ns:
            return JogReason.EXPIRED
        latest_ns = min(session.deadline_ns, origin_ns + self._core.machine.max_jog_input_age_ns)
        if last.source_sequence and origin_ns == last.origin_ns:
            latest_ns = min(latest_ns, last.deadline_ns)
        if not last.origin_ns <= origin_ns <= now_ns or deadline_ns > latest_ns:
            return JogReason.INVALID_TIMING
        if isinstance(frame, StreamFrame):
            if reason := self._target_refusal(frame, jog.mask):
                return reason
            last.position = frame.position
        last.source_sequence, last.mask, last.velocity = frame.source_sequence, mask, frame.velocity
        last.origin_ns, last.deadline_ns = origin_ns, deadline_ns
        self._core.link.send_jog(last)
        self._count_core_refusal(self._core.link.state())  # of the frame before; this one is away
        return JogReason.NONE

    def _target_refusal(self, frame: StreamFrame, mask: int) -> JogReason:
        """The core checks this too, but of a burst it sees, and so could count, only the last."""
        positions = frame.position[:]
        if frame.axis_mask != mask or not _fits(positions, mask):
            return JogReason.INVALID_VECTOR
        for index, axis in enumerate(self._core.machine.axes):
            if mask >> index & 1 and not axis.min_position <= positions[index] <= axis.max_position:
                return JogReason.OUTSIDE_LIMITS_OUTWARD
        return JogReason.NONE

    def _current(self) -> _Jog | None:
        jog = self._jog
        return jog if jog and jog.input.grant_generation == self._authority.generation else None

    def _count_core_refusal(self, cell: Cell) -> None:
        jog = cell.jog
        if jog.observed_ns > self._judged_ns:
            self._judged_ns = jog.observed_ns
            if jog.update_reason not in _ACCEPTED:
                self._record(jog.observed_sequence, JogReason(jog.update_reason), jog.observed_ns)
                if self.on_core_refusal:
                    self.on_core_refusal(jog.observed_sequence, JogReason(jog.update_reason))

    def _record(self, sequence: int, reason: JogReason, now_ns: int) -> JogReason:
        slot = reason if reason < JOG_REASON_SLOTS else JogReason.NOT_READY
        self._latest = JogIngressRefusal(sequence, slot, now_ns)
        if reason:
            self._refused[slot] += 1
            self._latest_refusal = self._latest
        return reason

    async def _control(self, command: Command) -> Notice:
        result = await self._core.submit(command)
        if result.result != Result.REJECTED:
            return result
        machine, cell = self._core.machine, await self._core.state()
        raise Refusal(
            _NAMED.get(result.reason, f"RTCore rejected jog (reason {result.reason})"),
            explain.jog(JogReason(result.reason), axis_name(machine, result.axis))
            if result.gate == Gate.READY
            else explain_refusal(machine, cell, result),
            native_jog_result=jog_observation(cell),
        )

    def _require_core(self) -> None:
        if not self._core.connected:
            raise Refusal(Reason.INDEPENDENT_JOG_UNAVAILABLE)

    def _hear(self, notice: Notice) -> None:
        if notice.kind == News.JOG_BEGAN:
            self._open_generation = notice.handle
        elif notice.kind in _CLOSING:
            self._open_generation = 0
        elif notice.kind == News.RESULT and notice.operation == Op.HALT and not notice.reason:
            self._jog = None


def jog_observation(cell: Cell) -> JogObservation:
    jog, grant = cell.jog, cell.grant
    return JogObservation(
        ticket=jog.ticket,
        connection_id=grant.connection_id,
        native_generation=cell.generation,
        capability_id=list(struct.pack("2q", *grant.capability)),
        app_grant_generation=grant.generation,
        configuration_epoch=cell.configuration_epoch,
        home_epoch=cell.home_epoch,
        clock_mapping_generation=LOCAL_MAPPING_GENERATION,
        jog_generation=jog.generation,
        source_sequence=jog.source_sequence,
        input_deadline_host_ns=jog.deadline_ns,
        now_host_ns=cell.now_ns,
        observed_source_sequence=jog.observed_sequence,
        observed_origin_host_ns=jog.observed_origin_ns,
        first_observed_host_ns=jog.observed_ns,
        control_reason=jog.control_reason,
        control_accepted=int(jog.control_accepted),
        update_reason=jog.update_reason,
        state_reason=jog.state_reason,
        axis_mask=jog.mask,
        open=int(jog.open),
        has_input=int(jog.has_input),
        velocity_scale_ppm=jog.scale_ppm,
    )


def _fits(values: Sequence[float], mask: int) -> bool:
    return all(mask >> axis & 1 and math.isfinite(v) for axis, v in enumerate(values) if v)
