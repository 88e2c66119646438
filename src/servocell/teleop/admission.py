"""The one command state behind every path: authority, lease, permits, order and duplicates.

It reads no clock and does no I/O.
"""

from collections import deque
from typing import NamedTuple

from servocell.teleop.permits import Issued, Permits
from servocell.teleop.profile import Profile
from servocell.teleop.samples import Command, Verdict


class Admitted(NamedTuple):
    command: Command
    time_ns: int
    deadline_ns: int


class WallClock(NamedTuple):
    """Our time of day, and how far the sender's may be from it."""

    now_ns: int
    max_error_ns: int


class DuplicateRing:
    """The latest identities that were admitted. Being full is its normal state."""

    def __init__(self, capacity: int) -> None:
        self._ring: list[object] = [None] * capacity
        self._members: set[object] = set()
        self._next = 0

    def __contains__(self, identity: object) -> bool:
        return identity in self._members

    def add(self, identity: object) -> None:
        self._members.discard(self._ring[self._next])
        self._members.add(identity)
        self._ring[self._next] = identity
        self._next = (self._next + 1) % len(self._ring)


class ControlSession:
    """A stream is one run of commands. Whatever interrupts the robot starts the next."""

    def __init__(self, profile: Profile, robot: int) -> None:
        self.robot = robot
        self.session = self.epoch = self.stream = 0
        self.active = False
        self.lease_deadline_ns = 0
        self.permits = Permits(profile.timing)
        self.history: deque[Admitted] = deque(maxlen=profile.history)
        self._lifetime_ns = profile.timing.lifetime_ns
        self._duplicates = DuplicateRing(profile.duplicates)
        self._frontier = 0

    def grant(self, session: int, epoch: int, lease_deadline_ns: int) -> bool:
        """False, and nothing changes, unless the epoch is newer than any before."""
        if epoch <= self.epoch:
            return False
        self.session, self.epoch, self.active = session, epoch, True
        self.lease_deadline_ns = lease_deadline_ns
        self.permits.discard()
        self.next_stream()
        return True

    def revoke(self) -> None:
        """The session and epoch stay, or a grant that came again would pass for a new one."""
        self.active = False
        self.permits.discard()

    def holds(self, now_ns: int) -> bool:
        if self.active and now_ns >= self.lease_deadline_ns:
            self.revoke()
        return self.active

    def renew(self, lease_deadline_ns: int) -> None:
        """No permit lasts any longer for it."""
        self.lease_deadline_ns = lease_deadline_ns

    def next_stream(self) -> None:
        self.stream += 1
        self._frontier = 0

    def issue(self, observation: int, observed_ns: int, now_ns: int) -> Issued | None:
        if not self.holds(now_ns):
            return None
        holder = self.robot, self.session, self.epoch
        return self.permits.issue(holder, observation, observed_ns, now_ns)

    def vouch(self, renewal: Command, now_ns: int) -> Verdict:
        """A renewal needs authority and a live permit."""
        return self._authority(renewal, now_ns) or self._by_permit(renewal, now_ns)[0]

    def admit(self, command: Command, now_ns: int, wall: WallClock | None = None) -> Verdict:
        """With `wall` it is judged by its timestamp, else by its permit. See `history`."""
        identity = command[1:6]
        if verdict := self._authority(command, now_ns):
            return verdict
        if command.stream != self.stream:
            return Verdict.WRONG_STREAM
        if identity in self._duplicates:
            return Verdict.DUPLICATE
        if command.sequence <= self._frontier:
            return Verdict.OUT_OF_ORDER
        verdict, deadline_ns = (
            self._by_timestamp(command, now_ns, wall) if wall else self._by_permit(command, now_ns)
        )
        if not verdict:
            self._duplicates.add(identity)
            self._frontier = command.sequence
            self.history.append(Admitted(command, now_ns, deadline_ns))
        return verdict

    def _authority(self, command: Command, now_ns: int) -> Verdict:
        if not self.holds(now_ns):
            return Verdict.NO_AUTHORITY
        if command.robot != self.robot:
            return Verdict.WRONG_ROBOT
        if command.session != self.session:
            return Verdict.WRONG_SESSION
        return Verdict.ADMITTED if command.epoch == self.epoch else Verdict.WRONG_EPOCH

    def _by_permit(self, command: Command, now_ns: int) -> tuple[Verdict, int]:
        if (deadline_ns := self.permits.deadline_ns(command.permit)) is None:
            return Verdict.UNKNOWN_PERMIT, 0
        return Verdict.ADMITTED if now_ns < deadline_ns else Verdict.EXPIRED, deadline_ns

    def _by_timestamp(self, command: Command, now_ns: int, wall: WallClock) -> tuple[Verdict, int]:
        """It is taken to be as old as the clocks' error allows."""
        oldest_ns = wall.now_ns - command.timestamp_ns + wall.max_error_ns
        if oldest_ns < 0:
            return Verdict.TOO_EARLY, 0
        left_ns = self._lifetime_ns - oldest_ns
        return Verdict.ADMITTED if left_ns > 0 else Verdict.EXPIRED, now_ns + left_ns
