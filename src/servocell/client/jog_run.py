"""One jog generation, from its Begin to its end. A thread watches what becomes of its inputs."""

import threading
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from servocell.client.axes import Vector
from servocell.client.errors import Error, Refused
from servocell.client.lane import Lane
from servocell.client.link import now_ns
from servocell.client.session import Session
from servocell.contract import explain
from servocell.contract.codes import UNSCALED_PPM, JogReason
from servocell.contract.jog import JogFrame, StreamFrame
from servocell.contract.reasons import Reason
from servocell.contract.wire import Fence, JogKind

_WATCH_S = 0.02
_REMEMBERED_INPUTS = 1024
# An input that came too late, or after the jog's end, is no fault of the caller's.
_BLAMELESS = {
    *(one.name.lower() for one in (JogReason.EXPIRED, JogReason.CLOSED, JogReason.RAMPING)),
    *(one.name.lower() for one in (JogReason.WRONG_IDENTITY, JogReason.AUTHORITY_LOST)),
    JogReason.INVALID_GENERATION.name.lower(),
    Reason.JOG_CLOCK_MAPPING_GENERATION_MISMATCH.value,
    Reason.JOG_INPUT_TOO_OLD.value,
    Reason.JOG_INPUT_DEADLINE_EXPIRED.value,
    Reason.JOG_SESSION_STALE.value,
    Reason.JOG_SESSION_OR_SEQUENCE_STALE.value,
    Reason.CONTROL_SESSION_STALE.value,
}
# A stream raises these itself, from the call that gave the target.
_BAD_TARGETS = {one.name.lower() for one in (JogReason.OUTSIDE_LIMITS_OUTWARD, JogReason.NOT_READY)}


class Input(NamedTuple):
    velocity: Vector
    position: Vector | None = None  # for a stream


class JogRun:
    def __init__(
        self, session: Session, lane: Lane, fence: Fence, mask: int, kind: JogKind
    ) -> None:
        self.lane = lane
        self.scale = 1.0
        self.taken = 0  # the sequence of the newest input that the cycle is known to have taken
        self.judged = 0  # likewise, taken or not
        self._session = session
        self._ceiling_ns = session.description.max_jog_input_age_ns
        self._streams = kind == JogKind.STREAM
        self._frame = (StreamFrame if self._streams else JogFrame)(
            grant_generation=fence.generation, jog_generation=lane.generation, axis_mask=mask
        )
        self._frame.session_id[:] = bytes.fromhex(fence.session)
        self._frame.clock_incarnation[:] = lane.incarnation
        self._origin_ns = lane.began_ns
        self._deadline_ns = lane.began_ns + self._ceiling_ns
        self._inputs: deque[tuple[int, Vector]] = deque(maxlen=_REMEMBERED_INPUTS)
        self._refusal: tuple[int, Refused] | None = None
        self._braked = 0  # Refusals up to this sequence have had their answer.
        self._lock = threading.Lock()
        self._over = threading.Event()
        threading.Thread(target=self._watch, name="servocell-jog", daemon=True).start()

    def seems_open(self, fence: Fence) -> bool:
        """By what is known without asking."""
        ended = self._over.is_set() or self.lane.ended or now_ns() >= self._deadline_ns
        return not ended and fence.generation == self._frame.grant_generation

    def send(self, wanted: Input, origin_ns: int, deadline_ns: int) -> int:
        """Returns the input's sequence, or 0 if a refusal is waiting to be reported."""
        with self._lock:
            return 0 if self._refusal else self._send(wanted, origin_ns, deadline_ns)

    def raise_refusal(self) -> None:
        """Once for each."""
        if not self._refusal:
            return
        (sequence, refusal), self._refusal = self._refusal, None
        if refusal.reason == Reason.OUTSIDE_LIMITS_OUTWARD:
            names = self._outward_axes(sequence)
            explanation = explain.jog(JogReason.OUTSIDE_LIMITS_OUTWARD, ", ".join(names))
            refusal = Refused(refusal.reason, explanation, names)
        raise refusal

    def look(self) -> bool:
        """Ask the cell, and return whether the jog is still open."""
        seen = self._session.api.jog_status()
        if seen.jog_generation != self.lane.generation:
            return False
        with self._lock:
            if seen.source_sequence and seen.open and seen.source_sequence >= self.taken:
                self.scale = seen.velocity_scale_ppm / UNSCALED_PPM
            self.taken = max(self.taken, seen.source_sequence)
            self.judged = max(self.judged, self.taken)
            if (reason := JogReason(seen.update_reason)) not in (JogReason.NONE, JogReason.LIMITED):
                refusal = Refused(reason.name.lower(), explain.jog(reason))
                self._note(seen.observed_source_sequence, refusal)
            if rejection := self.lane.rejection:
                self._note(*rejection)
        return bool(seen.open)

    def finish(self) -> None:
        self._over.set()
        self.lane.close()

    def _send(self, wanted: Input, origin_ns: int, deadline_ns: int) -> int:
        frame, (vector, position) = self._frame, wanted
        frame.source_sequence += 1
        frame.velocity[: len(vector)] = vector.tolist()
        if position is not None and isinstance(frame, StreamFrame):
            frame.position[: len(position)] = position.tolist()
        # An origin must follow the Begin and the last input. The deadline stays as it was.
        self._origin_ns, self._deadline_ns = max(origin_ns, self._origin_ns + 1), deadline_ns
        self.lane.send(frame, self._origin_ns, deadline_ns)
        self._inputs.append((frame.source_sequence, vector))
        return frame.source_sequence

    def _note(self, sequence: int, refusal: Refused) -> None:
        self.judged = max(self.judged, sequence)
        if refusal.reason in _BLAMELESS or sequence <= self._braked:
            return
        if self._streams:  # The last good target stands until it expires.
            if refusal.reason not in _BAD_TARGETS:
                self._refusal, self._braked = (sequence, refusal), self._frame.source_sequence
            return
        self._refusal, self._braked = (sequence, refusal), self._frame.source_sequence + 1
        # The input before must not go on in the place of the refused one.
        origin_ns, still = now_ns(), Input(np.zeros(len(self._session.axes)))
        self._send(still, origin_ns, origin_ns + self._ceiling_ns)

    def _watch(self) -> None:
        while not self._over.wait(_WATCH_S):
            with suppress(Error):  # The lane may still work, and the caller's next call will tell.
                if not self._session.lease.held or not self.look():
                    self.finish()

    def _outward_axes(self, sequence: int) -> list[str]:
        axes, target = self._session.axes, self._session.glance().target
        with self._lock:
            vector = dict(self._inputs).get(sequence, np.zeros(len(axes)))
        low = (target <= axes.min_position + axes.resolution) & (vector < 0)
        high = (target >= axes.max_position - axes.resolution) & (vector > 0)
        return [name for name, culprit in zip(axes.names, low | high, strict=True) if culprit]
