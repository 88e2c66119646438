"""One sender's link, from its keys to its end: what it may do, and what it is told."""

import contextvars
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from servocell.contract.codes import Cause, Op
from servocell.contract.reasons import Refusal
from servocell.contract.wire import ExtRequest
from servocell.contract.wire.teleop import TeleopLink, TeleopPath
from servocell.control.authority import Authority
from servocell.control.core import Core, is_moving
from servocell.control.jog import JogLane
from servocell.control.teleop.drive import Drive, Spawn
from servocell.control.teleop.orders import Orders
from servocell.control.teleop.settings import TeleopSettings
from servocell.ipc.messages import News, Notice
from servocell.ipc.state import Cell
from servocell.teleop.admission import ControlSession, WallClock
from servocell.teleop.clock import ClockWatch
from servocell.teleop.endpoints import Factory
from servocell.teleop.paths import Path, Slot
from servocell.teleop.profile import Profile
from servocell.teleop.samples import (
    NO_PERMIT,
    VALUES_PER_AXIS,
    Command,
    Echo,
    Ending,
    Kind,
    Observation,
    Rejected,
    State,
    Verdict,
)
from servocell.teleop.sealing import KEY_BYTES
from servocell.teleop.window import Window

_ENDINGS = {
    Cause.STOP: Ending.RELEASED,
    Cause.LEASE_EXPIRED: Ending.LEASE_EXPIRED,
    Cause.CLOCK_REGRESSION: Ending.CLOCK_UNTRUSTED,
}


@dataclass(frozen=True)
class Surroundings:
    """What outlives a link. `record` takes a safety event's kind and detail."""

    core: Core
    authority: Authority
    lane: JogLane
    settings: TeleopSettings
    profile: Profile
    factory: Factory
    control: ControlSession
    spawn: Spawn
    record: Callable[[str, str], None]


class Link:
    def __init__(self, around: Surroundings, request: ExtRequest, paths: Sequence[Path]) -> None:
        self.ending = Ending.NONE
        self.ended_ns = 0
        self.context = contextvars.copy_context()  # Its datagrams act as whoever opened it.
        self._around = around
        self._core, self._control = core, control = around.core, around.control
        self._session = session = around.authority.check(request)
        self._session_id = session.capability[0] % 2**64
        self._timestamps = request.timestamps
        settings, timing = around.settings, around.profile.timing
        self._watch = ClockWatch(
            settings.clocks, settings.clock_error_ns if self._timestamps else None
        )
        self._drive = Drive(core, around.lane, session, request.axis_mask, around.spawn)
        self._orders = Orders(core, around.authority, session, around.spawn, self.observe)
        self._received, self._admitted = Window(), Window()
        self._rejected, self._rejection = 0, Verdict.ADMITTED
        self._interruption = Cause.NONE
        self._permit = NO_PERMIT
        self._observations = 0
        self._closed = False
        self._heard_ns = dict.fromkeys(paths, 0)

        link = secrets.randbits(32)
        up, down = ({path: secrets.token_bytes(KEY_BYTES) for path in paths} for _ in range(2))
        self.reader = around.factory.reader(Command, link, up)
        self._writer = around.factory.writer(Observation, link, down)
        control.next_stream()
        self.follow_grant()
        self.opening = TeleopLink(
            id=link,
            robot=control.robot,
            session=control.session,
            epoch=control.epoch,
            stream=control.stream,
            timestamps=self._timestamps,
            lifetime_ns=timing.lifetime_ns,
            observation_age_ns=timing.observation_age_ns,
            refresh_ns=timing.refresh_ns,
            max_clock_error_ns=settings.clock_error_ns,
            time_of_day_ns=settings.clocks.wall(),
            paths=[TeleopPath(path.name, up[path].hex(), down[path].hex()) for path in paths],
        )

    def take(self, path: Path, slot: Slot) -> Verdict:
        try:
            command, newest = self.reader.read(path, slot)
        except Rejected as rejected:
            return rejected.verdict
        if newest:  # so that a late copy from an old address does not draw the path back there
            path.peer, self._heard_ns[path] = slot.source, self._core.clock()
        if not self.follow_grant():
            return Verdict.NO_AUTHORITY
        axes = len(self._core.machine.axes)
        if len(command.values) != VALUES_PER_AXIS.get(command.kind, 0) * axes:
            return Verdict.MALFORMED
        if command.kind == Kind.PROBE:
            return Verdict.ADMITTED
        return self._move(command) if command.values else self._order(command)

    def follow_grant(self) -> bool:
        """Bring the authority up to date with the cell's own. False once the link has ended."""
        authority, session, control = self._around.authority, self._session, self._control
        if self.ending:
            return False
        if authority.current() is not session:
            self._end(_ENDINGS.get(session.ended_by, Ending.CORE_LOST))
        elif doubt := self._watch.doubt():
            self.retire(Ending.CLOCK_UNTRUSTED, doubt)
        elif control.grant(self._session_id, authority.generation, session.deadline_ns):
            self._permit, self._interruption = NO_PERMIT, Cause.STOP
            self._drive.follow(None)
            self._around.record("granted", session.controller)
        else:
            control.renew(session.deadline_ns)
        return not self.ending

    def hear(self, notice: Notice) -> None:
        if notice.kind == News.FENCED:
            self._interrupt(Cause(notice.reason))
        elif notice.kind == News.RESULT and notice.operation == Op.HALT:
            self._interrupt(Cause.NONE)

    def observe(self) -> None:
        """Send the robot's state on every path, with a new permit if one is due."""
        if self._closed:
            return
        cell, control, done = self._core.link.state(), self._control, self._orders.done
        live, now_ns = self.follow_grant(), self._core.clock()
        if live and (issued := control.issue(cell.cycle, cell.now_ns, now_ns)):
            self._permit = issued.permit
        self._drive.look(cell)
        self._observations += 1
        position, target = self._pose(cell) if live else ((), ())
        echoes = [
            Echo(opener.seen.newest, now_ns - self._heard_ns[path], opener.opened)
            for path, opener in self.reader.openers.items()
        ]
        state = State.ARMED * cell.armed | State.MOVING * is_moving(cell)
        self._writer.write(
            Observation(
                ending=self.ending,
                state=State(state | State.STOPPING * self._around.authority.stopping),
                interruption=self._interruption,
                rejection=self._rejection,
                refusal=self._drive.refusal,
                number=self._observations,
                time_ns=cell.now_ns,
                epoch=control.epoch,
                stream=control.stream,
                lease_deadline_ns=self._session.deadline_ns,
                renewed=done[Kind.RENEW],
                halted=done[Kind.HALT],
                stopped=done[Kind.STOP],
                rejected=self._rejected,
                refused=self._drive.refused,
                received=self._received,
                admitted=self._admitted,
                applied=self._drive.applied,
                permit=self._permit,
                position=position,
                target=target,
                echoes=echoes,
            )
        )

    def retire(self, ending: Ending, why: str) -> None:
        """The owner loses the cell, which loses power."""
        if not self.ending:
            self._end(ending, why)
            self._around.spawn(self._revoke())

    def close(self) -> None:
        """The owner keeps the cell."""
        try:
            if not self.ending:
                self._end(Ending.CLOSED)
            self.observe()
        finally:
            self._closed = True
            self._writer.close()

    def _move(self, command: Command) -> Verdict:
        settings, control = self._around.settings, self._control
        wall = None
        if self._timestamps:
            wall = WallClock(settings.clocks.wall(), settings.clock_error_ns)
        self._received.add(command.sequence)
        verdict = control.admit(command, self._core.clock(), wall)
        if not verdict:
            self._drive.follow(control.history[-1])
            self._admitted.add(command.sequence)
        elif verdict != Verdict.DUPLICATE:
            self._rejected, self._rejection = command.sequence, verdict
        return verdict

    def _order(self, command: Command) -> Verdict:
        """Whatever only stops the robot needs neither a permit nor the newest epoch."""
        renewal = command.kind == Kind.RENEW
        if renewal and (verdict := self._control.vouch(command, self._core.clock())):
            return verdict
        if not self._orders.take(command.kind, command.sequence):
            return Verdict.DUPLICATE
        if not renewal:
            self._interrupt(Cause.NONE if command.kind == Kind.HALT else Cause.STOP)
            self._around.record(command.kind.name.lower(), "")
        return Verdict.ADMITTED

    def _interrupt(self, cause: Cause) -> None:
        """No command that is still on its way may start the robot again."""
        if not self.ending:
            self._control.next_stream()
            self._interruption = cause
            self._drive.follow(None)

    def _end(self, ending: Ending, why: str = "") -> None:
        self.ending, self.ended_ns, self._permit = ending, self._core.clock(), NO_PERMIT
        if ending == Ending.CLOSED:
            self._control.permits.discard()
        else:
            self._control.revoke()
        self._drive.follow(None)
        self._around.record(ending.name.lower(), why)

    async def _revoke(self) -> None:
        if self._around.authority.current() is self._session:
            with suppress(Refusal):  # A core that is gone has no power either.
                await self._around.authority.revoke()

    def _pose(self, cell: Cell) -> tuple[list[float], list[float]]:
        axes = cell.axes[: cell.axis_count]
        measured = [(one.feedback.position + one.home_offset) / one.limits.scale for one in axes]
        return measured, [one.position for one in axes]
