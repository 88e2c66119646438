"""Who controls the cell: one session, its lease, and the generation that fences its commands."""

import asyncio
import hashlib
import re
import secrets
import struct
from dataclasses import dataclass
from typing import Protocol

from servocell.contract import explain
from servocell.contract.codes import Cause, GrantReason, Op, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    DEFAULT_LEASE_MS,
    MAX_CONTROLLER_BYTES,
    MAX_LEASE_MS,
    Binding,
    EventType,
    ExecutionState,
    Grant,
    GrantEvent,
    Request,
)
from servocell.control.core import Core
from servocell.control.events import EventLog
from servocell.control.handles import Handles
from servocell.control.principal import PRINCIPAL
from servocell.control.replays import Replays
from servocell.ipc.messages import Command, News, Notice

KEPT_SESSIONS = 1024

_MS = 1_000_000


class Fenced(Protocol):
    session: str
    generation: int


@dataclass
class Session:
    token: str
    controller: str
    lease_ms: int
    incarnation: str  # of the core that granted it
    deadline_ns: int = 0
    ended_by: Cause = Cause.NONE

    def __post_init__(self) -> None:
        self.principal = PRINCIPAL.get()
        self.id = bytes.fromhex(self.token)
        self.capability = struct.unpack_from("2q", hashlib.sha256(self.token.encode()).digest())


class Authority:
    def __init__(self, core: Core, events: EventLog, handles: Handles, binding: Binding) -> None:
        self.binding = binding
        self.generation = core.link.state().grant.generation
        self.owner: Session | None = None  # until someone notices that its lease is over
        self.replays = Replays()
        self._core = core
        self._events = events
        self._handles = handles
        self._sessions: dict[str, Session] = {}
        self._stop: asyncio.Task[None] | None = None
        core.listeners.append(self._hear)

    @property
    def stopping(self) -> bool:
        return self._stop is not None

    @property
    def newest(self) -> Session | None:
        """Whether or not it still has control."""
        return next(reversed(self._sessions.values()), None)

    def current(self) -> Session | None:
        if self.owner and self._core.clock() >= self.owner.deadline_ns:
            self.end(Cause.LEASE_EXPIRED)
        return self.owner

    def owns(self, token: str) -> bool:
        return token in self._sessions and self._sessions[token] is self.current()

    def holds(self, fence: Fenced) -> bool:
        return self.owns(fence.session) and fence.generation == self.generation and not self._stop

    def check(self, fence: Fenced) -> Session:
        session = self._issued(fence.session)
        if not self.holds(fence):
            raise self._stale(session, fence)
        return session

    def check_principal(self, *tokens: str) -> None:
        """A session is of use only to whoever acquired it, even after it has ended."""
        for token in tokens:
            if (session := self._sessions.get(token)) and session.principal != PRINCIPAL.get():
                raise Refusal(Reason.SESSION_PRINCIPAL_MISMATCH)

    def command(self, fence: Fenced, operation: Op, **fields: object) -> Command:
        """The only way to a command for the core, so none can skip the fence."""
        return self._command(self.check(fence), operation, **fields)

    def check_halt(self, fence: Fenced) -> None:
        """Halt has labels of its own for a stale fence."""
        try:
            self.check(fence)
        except Refusal as refusal:
            if refusal.reason != Reason.CONTROL_SESSION_STALE:
                raise
            if not self.owns(fence.session):
                raise Refusal(Reason.NO_GRANT, refusal.explanation) from None
            reason = Reason.INHIBITED if self._stop else Reason.WRONG_GENERATION
            raise Refusal(reason, refusal.explanation) from None

    async def acquire(self, request: Request) -> Grant:
        self._check_binding(request)
        if not 0 <= request.requested_lease_ms <= MAX_LEASE_MS:
            raise Refusal(Reason.INVALID_REQUESTED_LEASE)
        if owner := self.current():
            raise Refusal(
                Reason.CONTROL_ALREADY_OWNED,
                f"{owner.controller!r} has control; wait until it releases or its lease ends",
            )
        draining = Refusal(Reason.CONTROL_ALREADY_OWNED, "a Stop is still under way; try again")
        if self._stop:
            raise draining
        ceiling_ms = self._core.machine.max_grant_lease_ns // _MS
        lease_ms = min(request.requested_lease_ms or DEFAULT_LEASE_MS, ceiling_ms)
        session = Session(secrets.token_hex(), request.controller, lease_ms, self._core.incarnation)
        self._extend(session)
        self.generation += 1
        self.owner = session
        try:
            result = await self._mirror(session)
            if result.reason == GrantReason.BUSY:
                raise draining
            if result.result == Result.REJECTED or self.owner is not session:
                why = GrantReason(result.reason).name.lower()
                raise Refusal(Reason.CONTROL_SESSION_STALE, f"the core kept no grant ({why})")
        except Refusal:
            if self.owner is session:
                self.owner = None
            raise
        self._sessions[session.token] = session
        if len(self._sessions) > KEPT_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return self._grant(session)

    async def renew(self, fence: Fenced) -> Grant:
        session = self._issued(fence.session)
        self._check_alive(session, fence)
        self._check_generation(session, fence)
        self._extend(session)
        generation = self.generation
        if not self._stop:  # A Stop ends by handing the core the newest deadline.
            result = await self._core.submit(self._lease(session, Op.RENEW))
            overtaken = generation != self.generation or self.owner is not session
            if result.result == Result.REJECTED and not overtaken:
                await self.revoke()
            self._check_alive(session, fence)
        self._report(EventType.GRANT_RENEWED)
        return self._grant(session)

    async def stop(self, fence: Fenced) -> Grant:
        """Any session that we issued may inhibit, but only the owner gets control back."""
        session = self._issued(fence.session, Reason.CONTROL_SESSION_STALE)
        self._check_generation(session, fence)
        was_owner = session is self.current()
        await self.inhibit()
        if was_owner and session.ended_by == Cause.LEASE_EXPIRED:
            raise Refusal(Reason.EXPIRED)
        return self._grant(session)

    async def release(self, fence: Fenced) -> Grant:
        session = self._issued(fence.session, Reason.CONTROL_SESSION_STALE)
        self._check_generation(session, fence)
        if self.current() not in (None, session):
            raise self._stale(session, fence)  # Its tidying up must not stop its successor.
        self.end(Cause.STOP, EventType.GRANT_RELEASED)
        await self.inhibit(ExecutionState.RELEASED)
        return self._grant(session)

    async def revoke(self) -> None:
        self.end(Cause.STOP)
        await self.inhibit()

    async def inhibit(self, ending: ExecutionState = ExecutionState.CANCELLED) -> None:
        """Take power away now and fence every earlier command. Callers share one Stop."""
        if not self._stop:
            with self._core.asking() as link:
                inhibited = link.stop()
            if self.owner:
                self._report(EventType.GRANT_REVOKED)
            self.generation += 1
            self._handles.expect_end(ending)
            self._stop = asyncio.create_task(self._finish_stop(inhibited))
        await asyncio.shield(self._stop)

    def end(self, cause: Cause, event: EventType = EventType.GRANT_REVOKED) -> None:
        if self.owner:
            self._report(EventType.GRANT_EXPIRED if cause == Cause.LEASE_EXPIRED else event)
            self.owner.ended_by = cause
            self.owner = None
            self.replays = Replays()

    async def _finish_stop(self, inhibited: asyncio.Future[Notice]) -> None:
        try:
            with self._core.asking():
                await inhibited
            self._handles.retire_all()
            if session := self.current():
                await self._regain(session)
        finally:
            self._stop = None

    async def _regain(self, session: Session) -> None:
        """Stop ended the core's grant, so take a new one for the same session."""
        deadline_ns = session.deadline_ns
        result = await self._mirror(session)
        with self._core.asking() as link:
            if result.result == Result.REJECTED:
                self.end(
                    Cause.LEASE_EXPIRED if result.reason == GrantReason.EXPIRED else Cause.STOP
                )
            elif self.owner is not session:
                await link.stop()
            elif session.deadline_ns != deadline_ns:
                link.submit(self._lease(session, Op.RENEW))

    async def _mirror(self, session: Session) -> Notice:
        """Give the core its copy of the grant, again if it moved its own fence meanwhile."""
        generation = self.generation
        while True:
            result = await self._core.submit(self._lease(session, Op.ACQUIRE))
            overtaken = result.reason == GrantReason.NATIVE_GENERATION_MISMATCH
            if not overtaken or generation != self.generation or self.owner is not session:
                return result

    def _hear(self, notice: Notice) -> None:
        if notice.kind == News.GRANT_ENDED and notice.handle == self.generation:
            self.end(Cause(notice.reason))
        elif notice.kind == News.RESULT and notice.operation == Op.ACQUIRE and not notice.reason:
            acquired = GrantEvent(self.generation, stopping=False)
            self._events.add(EventType.GRANT_ACQUIRED, notice.time_ns, grant=acquired)

    def _report(self, event: EventType) -> None:
        self._events.add(event, grant=GrantEvent(self.generation, self.stopping))

    def _extend(self, session: Session) -> None:
        session.deadline_ns = self._core.clock() + session.lease_ms * _MS

    def _command(self, session: Session, operation: Op, **fields: object) -> Command:
        return Command(
            operation=operation,
            grant_generation=self.generation,
            capability=session.capability,
            **fields,
        )

    def _lease(self, session: Session, operation: Op) -> Command:
        mask = self._core.machine.axis_mask
        return self._command(session, operation, mask=mask, deadline_ns=session.deadline_ns)

    def _grant(self, session: Session) -> Grant:
        owned = session is self.owner
        return Grant(
            stopping=owned and self.stopping,
            deadline_host_ns=session.deadline_ns,
            session=session.token if owned else "",
            generation=self.generation,
            controller=session.controller,
            binding=self.binding,
            lease_ms=session.lease_ms,
        )

    def _issued(self, token: str, unknown: Reason = Reason.FENCE) -> Session:
        if not (session := self._sessions.get(token)):
            well_formed = re.fullmatch("[0-9a-f]{64}", token)
            raise Refusal(
                unknown if well_formed else Reason.CONTROL_SESSION_STALE,
                "this rt-control did not issue that session; acquire control",
            )
        self.check_principal(token)
        if session.incarnation != self._core.incarnation or not self._core.connected:
            raise Refusal(Reason.DAEMON_RESTARTED)
        return session

    def _check_alive(self, session: Session, fence: Fenced) -> None:
        if session is not self.current():
            expired = session.ended_by == Cause.LEASE_EXPIRED
            raise Refusal(Reason.EXPIRED) if expired else self._stale(session, fence)

    def _check_generation(self, session: Session, fence: Fenced) -> None:
        if not 0 < fence.generation <= self.generation:
            raise self._stale(session, fence)

    def _stale(self, session: Session, fence: Fenced) -> Refusal:
        if session.ended_by == Cause.STOP:
            why = "the session was released, or ended by a fault reset; acquire control again"
        elif session.ended_by:
            why = explain.cause(session.ended_by)
        elif self._stop:
            why = "a Stop is under way; go on with the generation that it returns"
        else:
            why = f"the generation is {self.generation}, not {fence.generation}; each Stop adds one"
        return Refusal(Reason.CONTROL_SESSION_STALE, why)

    def _check_binding(self, request: Request) -> None:
        if not 0 < len(request.controller.encode()) <= MAX_CONTROLLER_BYTES:
            why = f"controller must be 1 to {MAX_CONTROLLER_BYTES} bytes"
            raise Refusal(Reason.AUTHORITY_BINDING_MISMATCH, why)
        given = request.binding or Binding()
        digest = "machine_sha256" if given.machine_sha256 else "configuration_sha256"
        for field in "pair_id", "revision", digest:
            theirs, ours = getattr(given, field), getattr(self.binding, field)
            if theirs != ours:
                why = f"this cell's {field} is {ours!r}, not {theirs!r}; is it the right cell?"
                raise Refusal(Reason.AUTHORITY_BINDING_MISMATCH, why)
