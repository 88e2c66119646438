"""Jogging over a WebSocket: who may connect, the calibration, and each frame's way to the jog."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

import msgspec
from aiohttp import WSCloseCode, web

from servocell.contract.codes import JogReason, Op
from servocell.contract.jog import JogFrame, read_frame
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import (
    EXPLANATION_HEADER,
    SESSION_HEADER,
    Fence,
    Request,
    encode_explanation,
)
from servocell.contract.wire.base import MAX_UINT64
from servocell.contract.wire.remote import (
    COMMISSIONING_JOG_PATH,
    JOG_PATH,
    NATIVE_REJECTED_PREFIX,
    STREAM_PATH,
    Begin,
    Begun,
    Calibrate,
    Calibrated,
    ClientMessage,
    Rejected,
    ServerMessage,
)
from servocell.control import streams
from servocell.control.adapter import Adapter
from servocell.control.authority import Session
from servocell.control.remote.clock import Budget, SourceClock
from servocell.control.remote.websocket import CLOSE_CODES, Opcode, WebSocket, acceptance

SETUP_IDLE_S = 5
BEGINS = {
    JOG_PATH: Op.BEGIN_JOG,
    COMMISSIONING_JOG_PATH: Op.BEGIN_COMMISSIONING_JOG,
    STREAM_PATH: Op.BEGIN_STREAM,
}

_MALFORMED = Reason.JOG_CLOCK_INVALID_BUDGET_OR_EXCHANGE
_INCARNATION = re.compile("(?!0{32})[0-9a-fA-F]{32}")
_MESSAGES: msgspec.json.Decoder[ClientMessage] = msgspec.json.Decoder(ClientMessage)
_UPGRADE_STATUS: dict[Reason | None, HTTPStatus] = {
    Reason.INVALID_WEBSOCKET_UPGRADE: HTTPStatus.BAD_REQUEST,
    Reason.HIJACKING_UNAVAILABLE: HTTPStatus.BAD_REQUEST,
    Reason.SESSION_PRINCIPAL_MISMATCH: HTTPStatus.FORBIDDEN,
    Reason.INDEPENDENT_JOG_UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
}
# Where the ingress counters put each label. Any other counts as NOT_READY.
_SLOTS: dict[Reason | None, JogReason] = {
    Reason.JOG_SESSION_STALE: JogReason.WRONG_IDENTITY,
    Reason.DAEMON_RESTARTED: JogReason.WRONG_IDENTITY,
    Reason.SESSION_PRINCIPAL_MISMATCH: JogReason.WRONG_IDENTITY,
    Reason.FENCE: JogReason.WRONG_IDENTITY,
    Reason.JOG_CLOCK_MAPPING_GENERATION_MISMATCH: JogReason.INVALID_GENERATION,
    Reason.JOG_SESSION_OR_SEQUENCE_STALE: JogReason.STALE_SEQUENCE,
    Reason.JOG_INVALID_FRAME: JogReason.INVALID_VECTOR,
    Reason.INVALID_WEBSOCKET_UPGRADE: JogReason.INVALID_VECTOR,
    Reason.HIJACKING_UNAVAILABLE: JogReason.INVALID_VECTOR,
    **dict.fromkeys(CLOSE_CODES, JogReason.INVALID_VECTOR),
    Reason.JOG_CLOCK_INVALID_BUDGET_OR_EXCHANGE: JogReason.INVALID_TIMING,
    Reason.JOG_CLOCK_ARITHMETIC_RANGE: JogReason.INVALID_TIMING,
    Reason.JOG_INPUT_ENTIRELY_FUTURE: JogReason.INVALID_TIMING,
    Reason.JOG_INPUT_DEADLINE_EXPIRED: JogReason.EXPIRED,
    Reason.JOG_INPUT_TOO_OLD: JogReason.EXPIRED,
    Reason.JOG_STREAM_IDLE: JogReason.EXPIRED,
    Reason.CONTROL_SESSION_STALE: JogReason.AUTHORITY_LOST,
    Reason.JOG_CLOCK_INCARNATION_MISMATCH: JogReason.CLOCK_RESET,
    Reason.JOG_CLOCK_MOVED_BACKWARDS: JogReason.CLOCK_RESET,
}


class RemoteLane:
    """One connection at a time. Two senders cannot be told apart, so neither is believed."""

    def __init__(self, adapter: Adapter, budget: Budget) -> None:
        self._adapter = adapter
        self._budget = budget
        self._shut = False
        self._socket: WebSocket | None = None

    def shut(self) -> None:
        self._shut = True

    async def upgrade(
        self, request: web.BaseRequest, on_open: Callable[[], None]
    ) -> web.StreamResponse:
        adapter = self._adapter
        try:
            response = acceptance(request)
            session, fence, jog_generation = self._admit(request)
        except Refusal as refusal:
            _count(adapter, 0, refusal.reason)
            return web.Response(
                status=_UPGRADE_STATUS.get(refusal.reason, HTTPStatus.CONFLICT),
                headers={EXPLANATION_HEADER: encode_explanation(refusal.explanation)},
                text=f"{refusal.error}\n",
            )
        socket = WebSocket(request)
        await response.prepare(request)
        if self._socket:
            adapter.jog.count(0, JogReason.WRONG_IDENTITY)
            self._socket.close(WSCloseCode.POLICY_VIOLATION)
            socket.close(WSCloseCode.POLICY_VIOLATION)
            return response
        on_open()
        kind = BEGINS[request.path]
        sender = _Sender(adapter, socket, session, fence, kind, jog_generation, self._budget)
        self._socket = socket
        try:
            await sender.listen()
        finally:
            self._socket = None
            socket.drop()
            await sender.end_jog()
        return response

    def _admit(self, request: web.BaseRequest) -> tuple[Session, Fence, int]:
        invalid, authority = Reason.INVALID_WEBSOCKET_UPGRADE, self._adapter.authority
        sessions = request.query.getall("session", [])
        generation = streams.decimal(request.query.getall("generation", []), invalid)
        jog_generation = streams.decimal(request.query.getall("jog_generation", []), invalid)
        if len(sessions) != 1:
            raise Refusal(invalid)
        if self._shut:
            raise Refusal(Reason.INDEPENDENT_JOG_UNAVAILABLE, "rt-control is shutting down")
        authority.check_principal(*request.headers.getall(SESSION_HEADER, []))
        fence = Fence(sessions[0], generation)
        session = authority.check(fence)
        if jog_generation and not self._adapter.jog.is_open(jog_generation):
            raise Refusal(Reason.JOG_SESSION_STALE)
        return session, fence, jog_generation


class _Sender:
    """One connection, which has at most one jog."""

    def __init__(
        self,
        adapter: Adapter,
        socket: WebSocket,
        session: Session,
        fence: Fence,
        kind: Op,
        jog_generation: int,
        budget: Budget,
    ) -> None:
        self._adapter = adapter
        self._socket = socket
        self._fence = fence
        self._kind = kind
        self._jog_generation = jog_generation
        self._session = session
        self._ceiling_ns = adapter.core.machine.max_jog_input_age_ns
        self._clock = SourceClock(budget, self._ceiling_ns)
        self._incarnation = b""
        self._message_sequence = self._frame_sequence = 0
        self._replied_ns = 0
        self._streaming = False

    async def listen(self) -> None:
        """Until the connection ends."""
        watching = asyncio.create_task(self._watch_grant())
        self._adapter.jog.on_core_refusal = self._reject_natively
        try:
            while True:
                idle_s = self._ceiling_ns / 1e9 if self._streaming else SETUP_IDLE_S
                async with asyncio.timeout(idle_s):
                    opcode, payload = await self._socket.receive()
                await self._take(opcode, payload)
                await self._socket.flush()
        except TimeoutError:
            self._dismiss(0, Reason.JOG_STREAM_IDLE)
        except Refusal as violation:
            _count(self._adapter, 0, violation.reason)
            self._socket.close(CLOSE_CODES[violation.reason])
        except (EOFError, OSError):
            pass
        finally:
            self._adapter.jog.on_core_refusal = None
            watching.cancel()

    async def end_jog(self) -> None:
        if self._adapter.jog.is_open(self._jog_generation):
            with suppress(Refusal):  # Then it is over already.
                await self._adapter.jog.end(self._request(jog_generation=self._jog_generation))

    async def _watch_grant(self) -> None:
        while self._adapter.authority.holds(self._fence):
            await self._adapter.events.changed.wait()
        self._dismiss(0, Reason.CONTROL_SESSION_STALE)

    async def _take(self, opcode: Opcode, payload: bytes) -> None:
        if not self._adapter.authority.holds(self._fence):
            self._dismiss(0, Reason.CONTROL_SESSION_STALE)
        elif opcode == Opcode.BINARY:
            self._take_frame(payload)
        elif opcode == Opcode.TEXT:
            await self._take_message(payload)
        elif opcode == Opcode.PING:
            self._socket.send(Opcode.PONG, payload)
        elif opcode == Opcode.CLOSE:
            self._socket.send(Opcode.CLOSE, payload)
            self._socket.drop()

    async def _take_message(self, text: bytes) -> None:
        received_ns = self._adapter.core.clock()
        try:
            message = _MESSAGES.decode(text)
        except (msgspec.DecodeError, RecursionError):
            sequence, begins = _salvage(text)
            (self._dismiss if begins else self._reject)(sequence, _MALFORMED)
            return
        try:
            if message.seq <= self._message_sequence:
                raise Refusal(_MALFORMED)
            if isinstance(message, Begin):
                self._send(await self._begin(message, received_ns))
            else:
                self._send(self._calibrate(message, received_ns))
            self._message_sequence = message.seq
        except Refusal as refusal:
            label = refusal.error
            if (native := refusal.native_jog_result) and not refusal.reason:
                label = f"{NATIVE_REJECTED_PREFIX}{native.control_reason}"
            (self._dismiss if isinstance(message, Begin) else self._reject)(message.seq, label)

    def _calibrate(self, message: Calibrate, received_ns: int) -> Calibrated:
        if not _INCARNATION.fullmatch(message.source_incarnation):
            raise Refusal(_MALFORMED)
        incarnation = bytes.fromhex(message.source_incarnation)
        if self._incarnation not in (b"", incarnation):
            raise Refusal(Reason.JOG_CLOCK_INCARNATION_MISMATCH)
        if message.host_tx_ns:
            self._clock.calibrate(self._echoed(message), message.source_ns, received_ns)
        else:
            self._clock.probe(message.source_ns)
        self._incarnation, self._replied_ns = incarnation, self._adapter.core.clock()
        return Calibrated(message.seq, message.source_ns, received_ns, self._replied_ns)

    async def _begin(self, message: Begin, received_ns: int) -> Begun:
        if self._jog_generation:
            raise Refusal(_MALFORMED)
        if not self._replied_ns:
            raise Refusal(Reason.JOG_CLOCK_UNQUALIFIED)
        self._clock.begin(self._echoed(message), message.source_ns, received_ns)
        # Begin moves nothing, so the wait for the first input can start from its arrival.
        request = self._request(
            axis_mask=message.axis_mask,
            source_origin_host_ns=received_ns,
            deadline_host_ns=min(received_ns + self._ceiling_ns, self._session.deadline_ns),
            clock_incarnation=self._adapter.incarnation,
        )
        self._jog_generation = await self._adapter.jog.begin(request, self._kind)
        self._streaming = True
        return Begun(message.seq, self._jog_generation)

    def _echoed(self, message: ClientMessage) -> int:
        """The echo is what shows that the sample was taken after our reply."""
        if message.host_tx_ns != self._replied_ns:
            raise Refusal(Reason.JOG_CLOCK_EXCHANGE_INCONSISTENT)
        return self._replied_ns

    def _take_frame(self, data: bytes) -> None:
        jog, core = self._adapter.jog, self._adapter.core
        frame = read_frame(data)
        sequence = frame.source_sequence if frame else 0
        if not jog.is_open(self._jog_generation):
            self._dismiss(sequence, Reason.JOG_SESSION_STALE)
            return
        self._streaming = True
        try:
            if not frame or frame.reserved:
                raise Refusal(Reason.JOG_INVALID_FRAME)
            self._check_identity(frame)
            timing = self._clock.map(
                frame.origin_host_ns,
                frame.deadline_host_ns,
                core.clock(),
                self._session.deadline_ns,
            )
        except Refusal as refusal:
            self._reject(sequence, refusal.error)
            return
        if reason := jog.offer_mapped(frame, *timing):
            self._reject_natively(sequence, reason)
        else:
            self._frame_sequence = sequence
            asyncio.get_running_loop().call_later(2 * core.machine.cycle_ns / 1e9, jog.hear_verdict)

    def _check_identity(self, frame: JogFrame) -> None:
        theirs = bytes(frame.session_id), frame.grant_generation, frame.jog_generation
        if theirs != (self._session.id, self._fence.generation, self._jog_generation):
            raise Refusal(Reason.JOG_SESSION_STALE)
        # The contract lets a sender leave this field as on the local lane, or empty.
        known = self._incarnation, bytes.fromhex(self._adapter.incarnation), bytes(16)
        if self._incarnation and bytes(frame.clock_incarnation) not in known:
            raise Refusal(Reason.JOG_CLOCK_INCARNATION_MISMATCH)
        if frame.source_sequence <= self._frame_sequence:
            raise Refusal(Reason.JOG_SESSION_OR_SEQUENCE_STALE)

    def _request(self, **fields: object) -> Request:
        return msgspec.convert(msgspec.structs.asdict(self._fence) | fields, Request)

    def _send(self, message: ServerMessage) -> None:
        self._socket.send(Opcode.TEXT, msgspec.json.encode(message))

    def _reject(self, sequence: int, label: str) -> None:
        _count(self._adapter, sequence, Reason.of(label))
        self._send(Rejected(sequence, label))

    def _reject_natively(self, sequence: int, reason: JogReason) -> None:
        """The jog has counted this one itself."""
        self._send(Rejected(sequence, f"{NATIVE_REJECTED_PREFIX}{reason:d}"))

    def _dismiss(self, sequence: int, label: str) -> None:
        if self._socket.open:
            self._reject(sequence, label)
            self._socket.drop()


def _count(adapter: Adapter, sequence: int, reason: Reason | None) -> None:
    adapter.jog.count(sequence, _SLOTS.get(reason, JogReason.NOT_READY))


def _salvage(text: bytes) -> tuple[int, bool]:
    """A malformed message's `seq`, and whether it was meant as a Begin."""
    try:
        fields = msgspec.json.decode(text, type=dict)
    except (msgspec.DecodeError, RecursionError):
        return 0, False
    sequence = fields.get("seq")
    usable = type(sequence) is int and 0 <= sequence <= MAX_UINT64
    return fields["seq"] if usable else 0, fields.get("type") == "begin"
