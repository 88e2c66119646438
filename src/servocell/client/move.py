"""A trajectory or program that has been started."""

import math
import time

from servocell.client.cancellation import pause
from servocell.client.errors import Error, TimedOut
from servocell.client.session import POLL_S, Session
from servocell.contract.codes import MotionPhase
from servocell.contract.wire import HandleState

_SLOW_POLL_S = 0.02


class Move:
    """`duration` is the planned one, in seconds; the axes then take a moment to settle."""

    def __init__(self, session: Session, sequence: int, duration: float, since_ns: int) -> None:
        self.duration = duration
        self._session = session
        self._sequence = sequence
        self._since_ns = since_ns
        self._elapsed = 0.0
        self._ended = False
        self._failure: Error | None = None

    def __repr__(self) -> str:
        return f"<Move of {self.duration:.3f} s>"

    @property
    def done(self) -> bool:
        """Whether it has ended, well or badly. `wait` tells which."""
        self._refresh()
        return self._ended

    @property
    def progress(self) -> float:
        """From 0 to 1, by planned time."""
        self._refresh()
        return min(1.0, self._elapsed / self.duration)

    def wait(self, timeout: float | None = None) -> None:
        """Return once the axes have settled at the end. Any other end raises with its cause.

        After `timeout` seconds this raises TimedOut, and the move goes on. Ctrl-C halts it.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self._session.halting_on_interrupt():
            while not self.done:
                if (patience := deadline - time.monotonic()) <= 0:
                    raise TimedOut("still_moving", f"The move has not ended in {timeout:g} s.")
                gap = max(POLL_S, min(self.duration - self._elapsed, _SLOW_POLL_S))
                pause(min(gap, patience))
        if self._failure:
            raise self._failure

    def _refresh(self) -> None:
        if self._ended:
            return
        status = self._session.glance()
        phase = status.motion.state if status.motion.command_sequence == self._sequence else None
        if phase == MotionPhase.EXECUTING:
            self._elapsed = status.plan_cursor.native_clock_ns / 1e9
            return
        if phase == MotionPhase.COMPLETED or self._was_consumed():
            self._elapsed = self.duration
        else:
            self._failure = self._session.interruption(self._since_ns)
        self._ended = True

    def _was_consumed(self) -> bool:
        """The handle remembers a good end after a later motion or fault has replaced its state."""
        return any(
            record.native_sequence == self._sequence and record.state == HandleState.CONSUMED
            for record in self._session.api.status().execution.handles
        )
