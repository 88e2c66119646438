"""Velocity jog. Each input is sent once, and lives only as long as it says."""

import time
from contextlib import suppress

from servocell.client.axes import PerAxis, Selection, Vector
from servocell.client.closing import Closing
from servocell.client.errors import Refused, TimedOut
from servocell.client.lane import HostClock
from servocell.client.session import POLL_S, Session
from servocell.contract import explain
from servocell.contract.codes import UNSCALED_PPM, JogReason
from servocell.contract.jog import JogFrame
from servocell.contract.wire import Fence, JogObservation

DEFAULT_LIFETIME_S = 0.1
_CONFIRM_POLL_S = 0.0002
_LAPSES = JogReason.EXPIRED, JogReason.RAMPING


class Jog(Closing):
    """Use it in a `with` block, from one thread. Nothing is reserved until the first `set`."""

    _commissioning = False

    def __init__(self, session: Session, axes: Selection, lifetime: float | None) -> None:
        self._session = session
        self._api = session.api
        self._ceiling_ns = session.description.max_jog_input_age_ns
        self._lifetime_ns = min(round(DEFAULT_LIFETIME_S * 1e9), self._ceiling_ns)
        self._lifetime_ns = self._checked(lifetime)
        status = session.glance()
        powered = status.core.axis_enable_mask if axes is None else 0
        self._mask = powered or session.axes.mask(axes)
        self._clock = HostClock(self._api.jog_clock)
        self._halts = session.halts
        self._frame: JogFrame | None = None  # the last one sent, while its jog may be running
        self._began_ns = 0
        self._closed = False
        self.scale = 1.0
        """The share of the last velocity that the limits allowed."""

    def set(self, velocity: PerAxis, lifetime: float | None = None) -> bool:
        """Move at `velocity` (rad/s or m/s; zero for axes left out) for `lifetime` seconds.

        Returns when the cycle has taken the input. False means that its lifetime ran out first,
        as it can while the robot is still stopping because the previous input expired. A refused
        input raises, and the robot slows to a stop.
        """
        origin_ns = self._clock.now_ns()
        deadline_ns = origin_ns + self._checked(lifetime)
        vector, _ = self._session.axes.spread(velocity, "velocity")
        for index in self._session.axes.indices(~self._mask):
            if vector[index]:
                name = self._session.axes.names[index]
                raise ValueError(f"{name} is not one of this jog's axes, or has no power.")
        if self._closed:
            raise ValueError("This jog has ended. Start another with robot.jog().")
        with self._session.lease.fenced() as fence, self._session.halting_on_interrupt():
            while True:
                self._session.check_not_halted(self._halts)
                deadline_ns = min(deadline_ns, self._session.lease.grant.deadline_host_ns)
                if self._clock.now_ns() >= deadline_ns:
                    return False
                if self._frame is None:
                    self._frame = self._begin(fence)
                origin_ns = max(origin_ns, self._began_ns)  # the deadline stays as it was
                if self._deliver(self._frame, vector, origin_ns, deadline_ns):
                    return True
                if self._has_lapsed(deadline_ns):
                    self._frame = None

    def close(self) -> None:
        """End the jog and wait for standstill. Raises if power went away meanwhile."""
        frame, self._frame, self._closed = self._frame, None, True
        if frame is None:
            return
        with self._session.lease.fenced() as fence, suppress(Refused):  # refused if it has ended
            self._api.end_jog(fence, frame.jog_generation)
        self._wait_for_end()

    def _wait_for_end(self) -> None:
        if not self._session.wait_for_standstill().core.armed:
            raise self._session.interruption(self._began_ns)

    def _checked(self, lifetime: float | None) -> int:
        if lifetime is None:
            return self._lifetime_ns
        if not 0.001 <= lifetime <= self._ceiling_ns / 1e9:
            raise ValueError(
                f"lifetime must be 0.001 to {self._ceiling_ns / 1e9:g} s here, not {lifetime!r}."
            )
        return min(round(lifetime * 1e9), self._ceiling_ns)

    def _begin(self, fence: Fence) -> JogFrame:
        origin_ns = self._clock.now_ns()
        deadline_ns = self._latest_deadline(origin_ns)
        incarnation = self._clock.incarnation
        begun = self._api.begin_jog(
            fence,
            self._mask,
            origin_ns,
            deadline_ns,
            incarnation,
            commissioning=self._commissioning,
        )
        self._began_ns = origin_ns
        frame = JogFrame(
            grant_generation=fence.generation, jog_generation=begun.handle, axis_mask=self._mask
        )
        frame.session_id[:] = bytes.fromhex(fence.session)
        frame.clock_incarnation[:] = bytes.fromhex(incarnation)
        if self._session.halts != self._halts:  # the Halt may have come before the Begin
            self._session.halt()
            self._session.check_not_halted(self._halts)
        return frame

    def _latest_deadline(self, origin_ns: int) -> int:
        return min(origin_ns + self._ceiling_ns, self._session.lease.grant.deadline_host_ns)

    def _deliver(self, frame: JogFrame, vector: Vector, origin_ns: int, deadline_ns: int) -> bool:
        """Whether the cycle took the input in time."""
        seen = self._send(frame, vector, origin_ns, deadline_ns)
        if seen.source_sequence == frame.source_sequence:
            self.scale = seen.velocity_scale_ppm / UNSCALED_PPM
            return True
        if not seen.open:
            return False
        reason = JogReason(seen.update_reason) if _is_judged(frame, seen) else self._dropped(frame)
        # The last input must not go on in its place.
        now_ns = self._clock.now_ns()
        self._send(frame, 0 * vector, now_ns, self._latest_deadline(now_ns))
        if reason == JogReason.EXPIRED:
            return False
        raise self._refusal(reason, vector)

    def _send(
        self, frame: JogFrame, vector: Vector, origin_ns: int, deadline_ns: int
    ) -> JogObservation:
        """A datagram gets no reply, so look until the core has judged it or no longer can."""
        frame.source_sequence += 1
        frame.origin_host_ns, frame.deadline_host_ns = origin_ns, deadline_ns
        frame.velocity[: len(vector)] = vector.tolist()
        self._api.update_jog(frame)
        give_up = time.monotonic() + self._api.timeout
        while time.monotonic() < give_up:
            time.sleep(_CONFIRM_POLL_S)
            seen = self._api.jog_status()
            if _is_judged(frame, seen) or not seen.open or seen.now_host_ns >= deadline_ns:
                return seen
        raise TimedOut("core_stalled", "The core has stopped taking jog input.")

    def _dropped(self, frame: JogFrame) -> JogReason:
        """Why rt-control did not pass the frame on."""
        refusal = self._api.jog_ingress().latest_refusal
        recent = refusal.now_host_ns >= frame.origin_host_ns
        ours = recent and refusal.source_sequence == frame.source_sequence
        return JogReason(refusal.reason) if ours else JogReason.EXPIRED

    def _has_lapsed(self, deadline_ns: int) -> bool:
        """Wait out the stop ramp. Only a jog that ended for want of input may begin again."""
        while True:
            status = self._session.glance()
            if status.jog.open:
                return False
            if not status.core.armed or status.jog.state_reason not in _LAPSES:
                self._session.check_not_halted(self._halts)
                raise self._session.interruption(self._began_ns)
            if status.jog.state_reason == JogReason.EXPIRED:
                return True
            if self._clock.now_ns() >= deadline_ns:
                return False
            time.sleep(POLL_S)

    def _refusal(self, reason: JogReason, vector: Vector) -> Refused:
        axes, target = self._session.axes, self._session.glance().target
        low = (target <= axes.min_position + axes.resolution) & (vector < 0)
        high = (target >= axes.max_position - axes.resolution) & (vector > 0)
        outward = (low | high) & (reason == JogReason.OUTSIDE_LIMITS_OUTWARD)
        names = [name for name, culprit in zip(axes.names, outward, strict=True) if culprit]
        return Refused(reason.name.lower(), explain.jog(reason, ", ".join(names)), names)


def _is_judged(frame: JogFrame, seen: JogObservation) -> bool:
    """The sequence alone could be that of an earlier jog's last input."""
    observed = seen.observed_source_sequence, seen.observed_origin_host_ns
    return observed == (frame.source_sequence, frame.origin_host_ns)
