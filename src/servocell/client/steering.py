"""What a jog and a stream share. Each input is sent once, and lives only as long as it says."""

import time
from collections.abc import Callable
from contextlib import suppress

from servocell.client.axes import Selection
from servocell.client.cancellation import pause
from servocell.client.closing import Closing
from servocell.client.errors import Error, Interrupted, Refused, TimedOut
from servocell.client.jog_run import Input, JogRun
from servocell.client.lane import lane_opener
from servocell.client.link import TOO_SLOW, now_ns
from servocell.client.session import POLL_S, Session
from servocell.contract import explain
from servocell.contract.codes import Gate, JogReason
from servocell.contract.reasons import Reason
from servocell.contract.wire import Fence, JogKind

_CONFIRM_POLL_S = 0.0005
_LAPSES = JogReason.EXPIRED, JogReason.RAMPING


class Steering(Closing):
    """Use it in a `with` block, from one thread. Nothing is reserved until the first `set`."""

    _kind: JogKind
    _noun: str
    _default_lifetime_s: float
    _first_input_needs = 0.5  # this share of its lifetime left, once the jog has begun

    def __init__(self, session: Session, axes: Selection, lifetime: float | None) -> None:
        self._session = session
        self._ceiling_ns = session.description.max_jog_input_age_ns
        default_s = min(self._default_lifetime_s, self._ceiling_ns / 1e9)
        self._lifetime_ns = self._checked(default_s if lifetime is None else lifetime)
        self._halts = session.halts
        status = session.glance()
        powered = status.core.axis_enable_mask if axes is None else 0
        self._mask = powered or session.axes.mask(axes)
        self._others = session.axes.indices(~self._mask)
        self._held = status.target
        self._since_ns = status.time_ns
        self._open_lane = lane_opener(session, self._kind)
        self._run: JogRun | None = None
        self._sequence = 0  # of the caller's last input, if that was sent
        self._closed = False

    def confirm(self) -> bool:
        """Wait until the cycle has judged the last input. False if it came too late for that.

        A refusal is raised.
        """
        session, run, sequence = self._session, self._run, self._sequence
        if not (run and sequence):
            return False
        give_up = time.monotonic() + session.api.timeout
        with session.halting_on_interrupt():
            while run.look() and run.judged < sequence:
                if time.monotonic() > give_up:
                    raise TimedOut("core_stalled", "The core has stopped taking jog input.")
                pause(_CONFIRM_POLL_S)
            run.raise_refusal()
        return run.taken >= sequence

    def close(self) -> None:
        """End it and wait for standstill. Raises what no call has reported yet."""
        session, run, was_closed = self._session, self._run, self._closed
        self._closed, self._sequence = True, 0
        if was_closed or not run:
            return
        try:
            with session.lease.fenced() as fence, suppress(Refused):  # refused if it has ended
                session.api.end_jog(fence, run.lane.generation)
        finally:
            run.finish()
        self._wait_for_end()
        run.raise_refusal()

    def _send(
        self, make: Callable[[JogRun], Input], lifetime: float | None, captured: float | None
    ) -> bool:
        """Begin if need be, and send the input unless it has grown stale meanwhile."""
        origin_ns = now_ns()
        if captured is not None:
            if not captured <= (origin_ns + 1000) / 1e9:  # a margin for rounding
                raise ValueError("captured must be an earlier reading of time.perf_counter().")
            origin_ns = min(origin_ns, round(max(captured, 0) * 1e9))
        lifetime_ns = self._lifetime_ns if lifetime is None else self._checked(lifetime)
        deadline_ns, session = origin_ns + lifetime_ns, self._session
        if self._closed:
            raise ValueError(
                f"This {self._noun} has ended. Start another with robot.{self._noun}()."
            )
        self._sequence = 0
        with session.lease.fenced() as fence, session.halting_on_interrupt():
            session.check_not_halted(self._halts)
            run, fresh_until_ns = self._run, deadline_ns
            if run:
                run.raise_refusal()
            if not (run and run.seems_open(fence)):
                # One that is nearly spent would let the jog lapse again before the next comes.
                fresh_until_ns -= round(lifetime_ns * self._first_input_needs)
                run = self._reopened(fence, deadline_ns)
            if run and now_ns() < fresh_until_ns:
                self._sequence = run.send(make(run), origin_ns, deadline_ns)
                run.raise_refusal()
        return bool(self._sequence)

    def _wait_for_end(self) -> None:
        if not self._session.wait_for_standstill().core.armed:
            raise self._session.interruption(self._since_ns)

    def _checked(self, lifetime: float) -> int:
        if not 0.001 <= lifetime <= self._ceiling_ns / 1e9:
            raise ValueError(
                f"lifetime must be 0.001 to {self._ceiling_ns / 1e9:g} s here, not {lifetime!r}."
            )
        if lifetime <= (round_trip_s := self._session.lease.round_trip_s):
            raise Refused(
                TOO_SLOW,
                f"A round trip to the cell takes {round_trip_s * 1e3:.1f} ms, so an input with a "
                f"lifetime of {lifetime:g} s would never count. 'rtctl linkcheck' proposes one.",
            )
        return min(round(lifetime * 1e9), self._ceiling_ns)

    def _reopened(self, fence: Fence, deadline_ns: int) -> JogRun | None:
        """Wait out the stop ramp. Only a jog that ended for want of input may begin again."""
        session = self._session
        while run := self._run:
            status = session.glance()
            ours = status.jog.jog_generation == run.lane.generation
            if ours and status.jog.open:
                if not run.lane.ended:
                    return run
            elif not (ours and status.core.armed and status.jog.state_reason in _LAPSES):
                raise self._interruption(run)
            elif status.jog.state_reason == JogReason.EXPIRED:
                run.finish()
                break
            if now_ns() >= deadline_ns:
                return None
            pause(POLL_S)
        session.check_not_halted(self._halts)
        if now_ns() >= deadline_ns:
            return None
        try:
            lane = self._open_lane(fence, self._mask)
        except Refused as refusal:
            if refusal.reason == Reason.MODE_CONFLICT and session.api.diagnostics().playback.paused:
                raise Refused("paused", explain.gate(Gate.PAUSED)) from None
            raise
        self._run = JogRun(session, lane, fence, self._mask, self._kind)
        if session.halts != self._halts:  # the Halt may have come before the Begin
            session.halt()
        session.check_not_halted(self._halts)
        return self._run

    def _interruption(self, run: JogRun) -> Error:
        run.finish()
        self._session.check_not_halted(self._halts)
        why = self._session.interruption(self._since_ns)
        if why.reason == "halt" and run.lane.lost:
            return Interrupted("link_lost", f"the connection broke, which ended the {self._noun}")
        return why
