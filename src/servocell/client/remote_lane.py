"""The remote jog lane: a WebSocket, on which the cell maps our clock onto its own."""

import itertools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import unquote, urlencode

import msgspec
from websockets.frames import CloseCode

from servocell.client import websocket
from servocell.client.api import Api
from servocell.client.errors import Error, Refused, TransportError
from servocell.client.link import now_ns
from servocell.client.transport import Reply
from servocell.contract import explain
from servocell.contract.codes import JogReason
from servocell.contract.jog import JogFrame
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import EXPLANATION_HEADER, Fence, RawResponse
from servocell.contract.wire.remote import (
    JOG_PATH,
    NATIVE_REJECTED_PREFIX,
    Begin,
    Begun,
    Calibrate,
    Calibrated,
    ClientMessage,
    Rejected,
    ServerMessage,
)

A = TypeVar("A", Calibrated, Begun)

_REFRESH_S = 0.25
_GOODBYE_S = 1.0
_ATTEMPTS = 3
# A rejection has only a number to say what it answers, so refreshes keep clear of the frames'.
_FIRST_REFRESH = 2**48
_LANE_TAKEN = "jog_lane_taken"
# One delay on the way causes these, or an earlier connection whose end the cell has not seen.
_PASSING = {
    Reason.JOG_CLOCK_UNCERTAINTY_EXCEEDED.value,
    Reason.JOG_INPUT_TOO_OLD.value,
    _LANE_TAKEN,
}
_DISMISSALS = Reason.JOG_SESSION_STALE, Reason.CONTROL_SESSION_STALE
_MESSAGES: msgspec.json.Decoder[ServerMessage] = msgspec.json.Decoder(ServerMessage)


def begin(api: Api, fence: Fence, mask: int, path: str) -> "RemoteLane":
    for _ in range(_ATTEMPTS - 1):
        try:
            return RemoteLane(api, fence, path, mask=mask)
        except Refused as refusal:
            if refusal.reason not in _PASSING:
                raise
    return RemoteLane(api, fence, path, mask=mask)


class RemoteLane:
    """It begins a jog of the axes in `mask`, or joins the one of `generation`.

    A thread then hears the cell's refusals and keeps the calibration fresh.
    """

    def __init__(
        self, api: Api, fence: Fence, path: str = JOG_PATH, *, mask: int = 0, generation: int = 0
    ) -> None:
        self.generation = generation
        self.incarnation = os.urandom(16)
        self.ended = False
        self.lost = False
        self.rejection: tuple[int, Refused] | None = None
        self._api = api
        self._sequences = itertools.count(1)
        query = {"session": fence.session, "generation": fence.generation}
        path += f"?{urlencode(query | {'jog_generation': generation})}"
        opened = websocket.connect(api.transport, path, api.timeout)
        if isinstance(opened, Reply):
            explanation = opened.headers.get(EXPLANATION_HEADER.lower().encode(), b"")
            raise _refusal(
                opened.take_body().decode(errors="replace").strip(), unquote(explanation)
            )
        self._socket = opened
        with self._setting_up():
            first = self._ask(self._calibration(0), Calibrated)
            second = self._ask(self._calibration(first.host_tx_ns), Calibrated)
            self.most_offset_ns = second.host_rx_ns - second.source_ns
            self.began_ns = now_ns()
            if not generation:
                request = Begin(next(self._sequences), mask, self.began_ns, second.host_tx_ns)
                self.generation = self._ask(request, Begun).jog_generation
            self._sequences = itertools.count(_FIRST_REFRESH)
            self._listener = threading.Thread(
                target=self._listen, name="servocell-lane", daemon=True
            )
            self._listener.start()

    def send(self, frame: JogFrame, origin_ns: int, deadline_ns: int) -> None:
        frame.origin_host_ns, frame.deadline_host_ns = origin_ns, deadline_ns
        self._socket.send(bytes(frame))

    def close(self) -> None:
        """The cell takes one connection at a time, so give it a moment to see this one end."""
        self._socket.say_goodbye()
        self._listener.join(_GOODBYE_S)
        self._socket.cut()
        self._listener.join()

    @contextmanager
    def _setting_up(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._socket.close()
            if not isinstance(error, websocket.Ended):
                raise
            if error.code == CloseCode.POLICY_VIOLATION:
                raise Refused(_LANE_TAKEN, "Another connection is jogging this cell.") from None
            raise TransportError(f"Lost the jog lane at {self._api.endpoint}.") from None

    def _calibration(self, host_tx_ns: int) -> Calibrate:
        return Calibrate(self.incarnation.hex(), now_ns(), next(self._sequences), host_tx_ns)

    def _ask(self, message: ClientMessage, expected: type[A]) -> A:
        self._say(message)
        answer = self._hear(self._api.timeout)
        if isinstance(answer, Rejected):
            raise _refusal(answer.reason)
        if not isinstance(answer, expected):
            endpoint, timeout = self._api.endpoint, self._api.timeout
            raise TransportError(f"The jog lane at {endpoint} gave no answer in {timeout:g} s.")
        return answer

    def _say(self, message: ClientMessage) -> None:
        self._socket.send(msgspec.json.encode(message), text=True)

    def _hear(self, timeout: float) -> ServerMessage | None:
        text = self._socket.receive(timeout)
        try:
            return None if text is None else _MESSAGES.decode(text)
        except msgspec.DecodeError as error:
            raise TransportError(f"The jog lane's answer is not rt-control's: {error}.") from None

    def _listen(self) -> None:
        dismissed = False
        try:
            while not dismissed:
                dismissed = self._listen_until(time.monotonic() + _REFRESH_S) or self._refresh()
        except websocket.Ended as end:
            dismissed = end.code == CloseCode.NORMAL_CLOSURE
        except Error:
            pass
        finally:
            self.lost, self.ended = not dismissed, True
            self._socket.close()

    def _listen_until(self, end_s: float) -> bool:
        while message := self._hear(end_s - time.monotonic()):
            if self._is_dismissal(message):
                return True
        return False

    def _refresh(self) -> bool:
        """A refusal is left at that: the old calibration serves until the next try."""
        host_tx_ns = 0
        for _ in range(2):
            self._say(question := self._calibration(host_tx_ns))
            while not (answer := self._hear(_REFRESH_S)) or answer.seq != question.seq:
                if answer and self._is_dismissal(answer):
                    return True
            if not isinstance(answer, Calibrated):
                break
            host_tx_ns, self.most_offset_ns = (
                answer.host_tx_ns,
                answer.host_rx_ns - answer.source_ns,
            )
        return False

    def _is_dismissal(self, message: ServerMessage) -> bool:
        if not isinstance(message, Rejected):
            return False
        if message.seq:
            self.rejection = message.seq, _refusal(message.reason)
        return message.reason in _DISMISSALS


class Attachment:
    """Sends a caller's own frames to a jog that was begun over HTTP."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._lane: RemoteLane | None = None
        self._origin_ns = 0

    def send(self, frame: JogFrame) -> None:
        lane = self._lane
        if not lane or lane.ended or lane.generation != frame.jog_generation:
            self.close()
            if not frame.jog_generation:
                raise _refusal(Reason.JOG_SESSION_STALE)
            fence = Fence(bytes(frame.session_id).hex(), frame.grant_generation)
            lane = self._lane = RemoteLane(self._api, fence, generation=frame.jog_generation)
        # Taking off the most that the offset can be never makes a time later than it was.
        offset_ns, ours = lane.most_offset_ns, type(frame).from_buffer_copy(frame)
        ours.clock_incarnation[:] = lane.incarnation
        self._origin_ns = max(self._origin_ns + 1, frame.origin_host_ns - offset_ns)
        lane.send(ours, self._origin_ns, max(0, frame.deadline_host_ns - offset_ns))

    def close(self) -> None:
        lane, self._lane, self._origin_ns = self._lane, None, 0
        if lane:
            lane.close()


def _refusal(label: str, explanation: str = "") -> Refused:
    response = RawResponse("", "update_jog", error=label)
    with suppress(ValueError):
        native = JogReason(int(label.removeprefix(NATIVE_REJECTED_PREFIX)))
        return Refused(native.name.lower(), explain.jog(native), response=response)
    known = Refusal(label)
    return Refused(str(known.reason or label), explanation or known.explanation, response=response)
