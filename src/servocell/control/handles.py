"""What became of each uploaded plan. The core's notices drive it, so it cannot drift from them."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import msgspec

from servocell.contract.codes import NO_POINT, MotionPhase, Op, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    NO_IDENTITY,
    EventType,
    Execution,
    ExecutionEvent,
    ExecutionState,
    HandleRecord,
    HandleState,
    HandleTransitionEvent,
    Identity,
    Program,
)
from servocell.control.core import Core
from servocell.control.events import EventLog
from servocell.control.evidence import persisting
from servocell.ipc.messages import News, Notice
from servocell.ipc.state import Motion

KEPT_TERMINAL_HANDLES = 1024

_LIVE = HandleState.PREPARED, HandleState.STARTED
_PROGRAM_STATES = {
    HandleState.PREPARED: ExecutionState.PREPARED,
    HandleState.STARTED: ExecutionState.EXECUTING,
    HandleState.CONSUMED: ExecutionState.COMPLETED,
    HandleState.DISCARDED: ExecutionState.DISCARDED,
}
_ENDINGS: dict[int, EventType] = {
    MotionPhase.COMPLETED: EventType.EXECUTION_COMPLETED,
    MotionPhase.FAULTED: EventType.EXECUTION_FAULTED,
}


@dataclass
class Plan:
    record: HandleRecord
    program: Program | None
    segment_starts: Sequence[int]
    segment: int = 0
    starting: bool = False  # its Start is on the way to the core
    ending: ExecutionState | None = None  # set once someone has asked for its end

    @property
    def live(self) -> bool:
        return self.record.state in _LIVE

    @property
    def state(self) -> ExecutionState:
        ran = self.record.native_sequence
        unasked = ExecutionState.FAULTED if ran else ExecutionState.CANCELLED
        return _PROGRAM_STATES.get(self.record.state) or self.ending or unasked


class Handles:
    def __init__(self, core: Core, events: EventLog) -> None:
        self.starts = 0
        self.program: Plan | None = None  # the newest, in whatever state
        self.running: Plan | None = None  # also during the ramp of a Halt
        self.staged: dict[int, Plan] = {}
        self._core = core
        self._events = events
        self._issued = 0
        self._plans: dict[int, Plan] = {}
        self._terminal: deque[int] = deque()
        self._listing: msgspec.Raw | None = None
        core.listeners.append(self._hear)

    def __getitem__(self, handle: int) -> Plan:
        if handle not in self._plans:
            raise Refusal(Reason.UNKNOWN_HANDLE)
        return self._plans[handle]

    @property
    def program_executing(self) -> bool:
        return self.program is not None and self.program.record.state == HandleState.STARTED

    @contextmanager
    def staging(
        self,
        generation: int,
        identity: Identity,
        program: Program | None = None,
        segment_starts: Sequence[int] = (),
    ) -> Iterator[Plan]:
        """A new handle, which becomes known if the core commits it within the block."""
        self._issued = handle = self._issued + 1
        record = HandleRecord(handle, HandleState.PREPARED, generation, 0, 0, identity.for_reply())
        self.staged[handle] = Plan(record, program, segment_starts)
        try:
            yield self.staged[handle]
        finally:
            del self.staged[handle]

    def retire(self, plan: Plan, time_ns: int = 0) -> None:
        if plan.live:
            self._move(plan, HandleState.RETIRED, time_ns)

    def expect_end(self, ending: ExecutionState) -> None:
        """The plans that the core drops next were cancelled on purpose, and have not failed."""
        if self.program and self.program.live:
            self.program.ending = ending

    def retire_all(self) -> None:
        if self.running:
            self._finish(self.running, MotionPhase.ABORTED, 0, 0)
        for plan in [plan for plan in self._plans.values() if plan.live]:
            self.retire(plan)

    def execution(self, motion: Motion) -> Execution:
        if self._listing is None:  # A thousand records are too many to encode for every Status.
            records = [plan.record for _, plan in sorted(self._plans.items())]
            self._listing = msgspec.Raw(msgspec.json.encode(records))
        handles = cast(list[HandleRecord], self._listing)
        if not (plan := self.program):
            return Execution(handles, self.starts, ExecutionState.NONE, NO_IDENTITY, 0, 0)
        if motion.handle == plan.record.handle and motion.point != NO_POINT:
            plan.segment = max(0, bisect_right(plan.segment_starts, motion.point) - 1)
        failed = plan.record.native_sequence and plan.record.state == HandleState.RETIRED
        return Execution(
            handles=handles,
            generation=self.starts,
            state=plan.state,
            identity=plan.record.identity,
            segment=plan.segment,
            native_sequence=plan.record.native_sequence,
            error=Reason.NATIVE_EXECUTION_FAILED.value if failed else "",
        )

    def _hear(self, notice: Notice) -> None:
        plan = self._plans.get(notice.handle)
        if notice.kind == News.RESULT and notice.result != Result.REJECTED:
            self._accepted(notice, plan)
        elif plan and notice.kind == News.PLAN_RETIRED:
            self.retire(plan, notice.time_ns)
        elif plan and plan is self.running and notice.kind == News.PLAN_ENDED:
            self._finish(plan, notice.reason, notice.value, notice.time_ns)

    def _accepted(self, result: Notice, plan: Plan | None) -> None:
        if result.operation == Op.TRAJECTORY_COMMIT and result.handle in self.staged:
            self._admit(self.staged[result.handle], result.time_ns)
        elif result.operation == Op.TRAJECTORY_START and plan:
            self.starts += 1
            self.running = plan
            plan.record.execution_generation = self.starts
            plan.record.native_sequence = result.sequence
            self._move(plan, HandleState.STARTED, result.time_ns)
            self._report(plan, EventType.EXECUTION_STARTED, 0, result.time_ns)
        elif result.operation == Op.TRAJECTORY_DISCARD and plan and plan.live:
            self._move(plan, HandleState.DISCARDED, result.time_ns)
        elif result.operation == Op.HALT and self.running:
            self.running.ending = ExecutionState.CANCELLED
            self.retire(self.running, result.time_ns)

    def _admit(self, plan: Plan, time_ns: int) -> None:
        self._plans[plan.record.handle] = plan
        self._announce(plan.record, "", time_ns)
        if plan.program:
            if self.program and self.program.record.state == HandleState.PREPARED:
                self._move(self.program, HandleState.SUPERSEDED, time_ns)
            if self.program:
                # Only the newest program needs its markers and segments.
                self.program.program, self.program.segment_starts = None, ()
            self.program = plan

    def _finish(self, plan: Plan, phase: int, fault_bits: int, time_ns: int) -> None:
        self.running = None
        if plan.live and phase == MotionPhase.COMPLETED:
            plan.segment = max(0, len(plan.segment_starts) - 1)
            self._move(plan, HandleState.CONSUMED, time_ns)
        self.retire(plan, time_ns)
        self._report(plan, _ENDINGS.get(phase, EventType.EXECUTION_ABORTED), fault_bits, time_ns)

    def _move(self, plan: Plan, state: HandleState, time_ns: int) -> None:
        record = plan.record
        before, record.state = record.state, state
        self._announce(record, before, time_ns)
        if not plan.live:
            self._terminal.append(record.handle)
            if len(self._terminal) > KEPT_TERMINAL_HANDLES:
                del self._plans[self._terminal.popleft()]

    def _announce(self, record: HandleRecord, before: str, time_ns: int) -> None:
        self._listing = None
        transition = HandleTransitionEvent(
            handle=record.handle,
            from_=before,
            to=record.state,
            execution_generation=record.execution_generation,
            native_sequence=record.native_sequence,
            identity=record.identity,
            generation=record.generation,
        )
        self._events.add(EventType.HANDLE_TRANSITION, time_ns, handle=transition)

    def _report(self, plan: Plan, kind: EventType, fault_bits: int, time_ns: int) -> None:
        execution = ExecutionEvent(
            handle=plan.record.handle,
            generation=plan.record.execution_generation,
            native_sequence=plan.record.native_sequence,
            fault_bits=fault_bits,
            recovery=persisting(self._core.link.state(), fault_bits),
            identity=plan.record.identity,
        )
        self._events.add(kind, time_ns, execution=execution)
