"""Permits: deadlines that the robot sets, keeps and checks by its own clock."""

import secrets
from typing import NamedTuple

from servocell.teleop.profile import MAX_TIME_NS, Timing
from servocell.teleop.samples import PERMIT


class Issued(NamedTuple):
    permit: bytes
    deadline_ns: int


class Permits:
    def __init__(self, timing: Timing) -> None:
        self.due_ns = 0  # when the next may be issued
        self._timing = timing
        self._serial = 0
        self._slots: list[Issued | None] = [None] * timing.permit_slots

    def issue(
        self, holder: tuple[int, int, int], observation: int, observed_ns: int, now_ns: int
    ) -> Issued | None:
        """None if one is not due, or the observation is too old or in the future.

        `holder` is the robot, session and epoch. Issues are a refresh apart, so the profile's
        slots outlast a lifetime, and the one that is reused is never live.
        """
        timing = self._timing
        deadlines = now_ns + timing.lifetime_ns, observed_ns + timing.observation_age_ns
        if max(*deadlines, now_ns + timing.refresh_ns) > MAX_TIME_NS:
            raise OverflowError("a permit's deadline would not fit 63 bits")
        if now_ns < self.due_ns or not observed_ns <= now_ns < min(deadlines):
            return None
        self._serial += 1
        self.due_ns = now_ns + timing.refresh_ns
        permit = PERMIT.pack(*holder, observation, self._serial, secrets.token_bytes(16))
        issued = self._slots[self._serial % len(self._slots)] = Issued(permit, min(deadlines))
        return issued

    def deadline_ns(self, permit: bytes) -> int | None:
        """None unless all of it is as we issued it."""
        serial: int = PERMIT.unpack(permit)[-2]
        issued = self._slots[serial % len(self._slots)]
        if issued and secrets.compare_digest(issued.permit, permit):
            return issued.deadline_ns
        return None

    def discard(self) -> None:
        self._slots[:] = [None] * len(self._slots)
