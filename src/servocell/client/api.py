"""The HTTP API, one call for each operation. Nothing here renews, waits or retries."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from http import HTTPStatus
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from servocell.client import replies
from servocell.client.errors import Refused, TransportError
from servocell.client.transport import Endpoint, Request, Transport
from servocell.contract import wire
from servocell.contract.codes import MAX_HOME_MS
from servocell.contract.injection import Injection
from servocell.contract.wire import Fence, Grant, HandleRecord, Identity, RecoveryStatus, Response
from servocell.contract.wire.ext import Diagnostics, ExtDescription, ExtRequest

if TYPE_CHECKING:  # These load NumPy, which would take longer than the rest of `rtctl status`.
    from servocell.client.glance import Glance
    from servocell.client.lane import FrameSender
    from servocell.client.telemetry import TelemetryBatch
    from servocell.client.trajectory import Trajectory
    from servocell.contract.jog import JogFrame

T = TypeVar("T")

DEFAULT_TIMEOUT_S = 10.0
SIMULATION = "simulation"
_LONG_TIMEOUT_S = 75.0
_LONG_OPERATIONS_S = {
    "home": MAX_HOME_MS / 1e3 + DEFAULT_TIMEOUT_S,
    "restore_anchor": _LONG_TIMEOUT_S,
    "prepare_trajectory": _LONG_TIMEOUT_S,
}
_URGENT = {"stop", "halt", "pause"}
_EXTENSIONS = {
    "set_outputs",
    "begin_commissioning_jog",
    "begin_stream",
    "inject",
    "set_speed",
    "pause",
    "resume",
}
_HARMLESS = {"stop", "halt", "pause", "release", "io_disarm", "recovery_status", "inject"}


class Api:
    """Commands take the `fence` of a grant and return the whole Response. Refusals are raised.

    Each command gets a fresh `request_id` unless one is given. Unless the cell was `named`,
    commands that could move it are sent only to a simulation.
    """

    def __init__(
        self, endpoint: Endpoint, *, named: bool = True, timeout: float = DEFAULT_TIMEOUT_S
    ) -> None:
        if not 0 < timeout <= 1e6:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        self.endpoint = endpoint
        self.named = named
        self.timeout = timeout
        self.transport = Transport(endpoint)
        self._urgent = Transport(endpoint)
        self._frames: FrameSender | None = None
        self._simulated_session = ""

    def apart(self, timeout: float) -> Api:
        """The same cell, on connections of its own."""
        twin = Api(self.endpoint, named=self.named, timeout=timeout)
        twin._simulated_session = self._simulated_session
        return twin

    def close(self) -> None:
        self.transport.close()
        self._urgent.close()
        if self._frames:
            self._frames.close()

    def stand_by(self) -> None:
        """Have a connection ready for Stop and Halt, for the next MAX_IDLE_S."""
        self._urgent.exchange(Request("/v1/jog/clock"), self.timeout)

    # Observation

    def describe(self) -> wire.Description:
        return self._read("/v1/describe", wire.Description)

    def status(self) -> wire.ProcessStatus:
        return self._read("/v1/status", wire.ProcessStatus)

    def glance(self) -> Glance:
        """`status`, decoded only in part."""
        from servocell.client.glance import Glance

        return self._read("/v1/status", Glance)

    def describe_ext(self) -> ExtDescription:
        return self._read("/v1/ext/describe", ExtDescription)

    def diagnostics(self) -> Diagnostics:
        return self._read("/v1/ext/diagnostics", Diagnostics)

    def incidents(self) -> wire.IncidentLog:
        return self._read("/v1/ext/incidents", wire.IncidentLog)

    def recordings(self) -> wire.Recordings:
        return self._read("/v1/ext/recordings", wire.Recordings)

    def recording(self, name: str) -> bytes:
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise Refused("resource_unknown", f"{name!r} is not the name of a recording.")
        return self._download(f"/v1/ext/recordings/{name}")

    def jog_clock(self) -> wire.LocalJogClock:
        return self._read("/v1/jog/clock", wire.LocalJogClock)

    def jog_status(self) -> wire.JogObservation:
        return self._read("/v1/jog" if self.endpoint.local else "/v1/ext/jog", wire.JogObservation)

    def jog_ingress(self) -> wire.JogIngressObservation:
        return self._read("/v1/jog/ingress", wire.JogIngressObservation)

    def events(self, after: int = 0) -> wire.EventBatch:
        return self._read(f"/v1/events?after={after:d}", wire.EventBatch)

    def events_stream(self, after: int = 0) -> Generator[wire.Event, None, None]:
        yield from replies.events_of(self._stream(f"/v1/events/stream?after={after:d}", None))

    def telemetry(self, after: int = 0) -> TelemetryBatch:
        from servocell.client.telemetry import read_batch

        return read_batch(self._download(f"/v1/telemetry?after={after:d}"), after)

    def telemetry_stream(self, after: int = 0) -> Generator[TelemetryBatch, None, None]:
        from servocell.client.telemetry import read_batches

        chunks = self._stream(f"/v1/telemetry/stream?after={after:d}", self.timeout)
        yield from read_batches(chunks, after)

    def resource(self, sha256: str) -> bytes:
        """The bytes with this digest, checked against it."""
        import hashlib

        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise Refused("resource_unknown", f"{sha256!r} is not 64 lower-case hex digits.")
        content = self._download(f"/v1/resources/{sha256}")
        if (found := hashlib.sha256(content).hexdigest()) != sha256:
            raise TransportError(f"The resource {sha256} arrived with the digest {found}.")
        return content

    # Authority

    def acquire(
        self,
        controller: str,
        binding: wire.Binding,
        lease_ms: int = 0,
        *,
        request_id: str | None = None,
    ) -> Response[Grant]:
        response = self._command(
            "acquire",
            None,
            request_id,
            Grant,
            controller=controller,
            binding=binding,
            requested_lease_ms=lease_ms,
        )
        self._simulated_session = replies.data_of(response).session
        return response

    def renew(self, fence: Fence, *, request_id: str | None = None) -> Response[Grant]:
        return self._command("renew", fence, request_id, Grant)

    def release(self, fence: Fence, *, request_id: str | None = None) -> Response[Grant]:
        return self._command("release", fence, request_id, Grant)

    def stop(self, fence: Fence, *, request_id: str | None = None) -> Response[Grant]:
        return self._command("stop", fence, request_id, Grant)

    # The machine

    def enable(
        self, fence: Fence, axis_mask: int, *, request_id: str | None = None
    ) -> Response[None]:
        return self.command("enable", fence, request_id, axis_mask=axis_mask)

    def arm(self, fence: Fence, *, request_id: str | None = None) -> Response[None]:
        return self.command("arm", fence, request_id)

    def home(
        self, fence: Fence, axis_mask: int, *, request_id: str | None = None
    ) -> Response[None]:
        """The drives' native Home, which on many drives calls the present pose zero."""
        return self.command("home", fence, request_id, axis_mask=axis_mask)

    def halt(self, fence: Fence, *, request_id: str | None = None) -> Response[None]:
        return self.command("halt", fence, request_id)

    def restore_anchor(
        self, fence: Fence, axis_mask: int, *, request_id: str | None = None
    ) -> Response[RecoveryStatus]:
        return self._command(
            "restore_anchor", fence, request_id, RecoveryStatus, axis_mask=axis_mask
        )

    def reset_fault(
        self, fence: Fence, axis_mask: int = 0, *, request_id: str | None = None
    ) -> Response[RecoveryStatus]:
        """Ends the session, even when the fault persists."""
        return self._command("reset_fault", fence, request_id, RecoveryStatus, axis_mask=axis_mask)

    def recovery_status(
        self, fence: Fence, *, request_id: str | None = None
    ) -> Response[RecoveryStatus]:
        return self._command("recovery_status", fence, request_id, RecoveryStatus)

    def io_arm(self, fence: Fence, *, request_id: str | None = None) -> Response[None]:
        return self.command("io_arm", fence, request_id)

    def io_disarm(self, fence: Fence, *, request_id: str | None = None) -> Response[None]:
        return self.command("io_disarm", fence, request_id)

    def set_outputs(
        self,
        fence: Fence,
        outputs: Mapping[str, bool],
        keep: Iterable[str] = (),
        *,
        request_id: str | None = None,
    ) -> Response[None]:
        """Switch `outputs`, and restart the expiry of those in `keep` that are still on."""
        fields = {"outputs": dict(outputs), "keep": list(keep)}
        given = {name: value for name, value in fields.items() if value}
        return self.command("set_outputs", fence, request_id, **given)

    def mark_telemetry(
        self, fence: Fence, label: str, *, request_id: str | None = None
    ) -> Response[None]:
        return self.command("mark_telemetry", fence, request_id, label=label)

    def inject(self, injection: Injection, *, request_id: str | None = None) -> Response[None]:
        return self.command("inject", None, request_id, injection=injection)

    # Jog

    def begin_jog(
        self,
        fence: Fence,
        axis_mask: int,
        origin_ns: int,
        deadline_ns: int,
        clock_incarnation: str,
        *,
        kind: wire.JogKind = wire.JogKind.VELOCITY,
        request_id: str | None = None,
    ) -> Response[None]:
        """The response's `handle` is the jog generation."""
        return self.command(
            kind.value,
            fence,
            request_id,
            axis_mask=axis_mask,
            source_origin_host_ns=origin_ns,
            deadline_host_ns=deadline_ns,
            clock_incarnation=clock_incarnation,
        )

    def update_jog(self, frame: JogFrame) -> None:
        """Its times are the cell's. There is no reply: see `jog_status` and `jog_ingress`.

        A remote cell ends the jog when this client is closed.
        """
        from servocell.client.lane import frame_sender

        self._require_named(bytes(frame.session_id).hex())
        self._frames = self._frames or frame_sender(self)
        self._frames.send(frame)

    def end_jog(
        self, fence: Fence, jog_generation: int, *, request_id: str | None = None
    ) -> Response[None]:
        return self.command("end_jog", fence, request_id, jog_generation=jog_generation)

    def jog(
        self,
        fence: Fence,
        axis_mask: int,
        velocity: Iterable[float],
        timeout_ms: int,
        *,
        request_id: str | None = None,
    ) -> Response[None]:
        """The JSON jog, which is meant for test fixtures."""
        fields = {"axis_mask": axis_mask, "velocity": list(map(float, velocity))}
        return self.command("jog", fence, request_id, timeout_ms=timeout_ms, **fields)

    # Trajectories and programs

    def prepare_trajectory(
        self,
        fence: Fence,
        axis_mask: int,
        points: Sequence[wire.Point] | Trajectory,
        identity: Identity | None = None,
        *,
        request_id: str | None = None,
    ) -> Response[HandleRecord]:
        from servocell.client.trajectory import Trajectory

        encoded = points.encode() if isinstance(points, Trajectory) else [_encode(points)]
        return self._command(
            "prepare_trajectory",
            fence,
            request_id,
            HandleRecord,
            list(encoded),
            axis_mask=axis_mask,
            identity=identity,
        )

    def start_trajectory(
        self,
        fence: Fence,
        handle: int,
        identity: Identity | None = None,
        *,
        request_id: str | None = None,
    ) -> Response[HandleRecord]:
        return self._command(
            "start_trajectory", fence, request_id, HandleRecord, handle=handle, identity=identity
        )

    def discard_trajectory(
        self, fence: Fence, handle: int, *, request_id: str | None = None
    ) -> Response[None]:
        return self.command("discard_trajectory", fence, request_id, handle=handle)

    def prepare_program(self, fence: Fence, rdt: bytes) -> Response[wire.Program]:
        self._require_named(fence.session)
        headers = {
            "Content-Type": "application/octet-stream",
            wire.SESSION_HEADER: fence.session,
            wire.GENERATION_HEADER: str(fence.generation),
        }
        request = Request("/v1/program", [rdt], headers)
        return self._call(request, wire.Program, max(self.timeout, _LONG_TIMEOUT_S))

    def start_program(
        self, fence: Fence, identity: Identity, *, request_id: str | None = None
    ) -> Response[None]:
        return self.command("start_program", fence, request_id, identity=identity)

    def set_speed(
        self, fence: Fence, speed: float, *, request_id: str | None = None
    ) -> Response[None]:
        return self.command("set_speed", fence, request_id, speed=speed)

    def pause(self, fence: Fence, *, request_id: str | None = None) -> Response[None]:
        return self.command("pause", fence, request_id)

    def resume(self, fence: Fence, *, request_id: str | None = None) -> Response[None]:
        return self.command("resume", fence, request_id)

    def command(
        self, /, operation: str, fence: Fence | None, request_id: str | None = None, **fields: Any
    ) -> Response[None]:
        """Any command whose reply has no data, including the reserved `abort` and `readiness`."""
        return self._command(operation, fence, request_id, NoneType, **fields)

    def _command(
        self,
        operation: str,
        fence: Fence | None,
        request_id: str | None,
        data: type[T],
        encoded_points: Sequence[bytes] = (),
        **fields: Any,
    ) -> Response[T]:
        fence = fence or Fence("", 0)
        if operation not in _HARMLESS:
            self._require_named(fence.session)
        extension = operation in _EXTENSIONS
        command = (ExtRequest if extension else wire.Request)(
            schema=wire.REQUEST_SCHEMA,
            operation=operation,
            session=fence.session,
            generation=fence.generation,
            request_id=os.urandom(16).hex() if request_id is None else request_id,
            **fields,
        )
        body = [_encode(command)]
        if encoded_points:  # last, so that the cell can admit the upload before it reads them
            body = [body[0][:-1] + b',"points":' + encoded_points[0], *encoded_points[1:], b"}"]
        path = "/v1/ext/control" if extension else "/v1/control"
        timeout = max(self.timeout, _LONG_OPERATIONS_S.get(operation, 0))
        request = Request(path, body, {"Content-Type": "application/json"}, operation == "home")
        transport = self._urgent if operation in _URGENT else self.transport
        return replies.response_of(transport.exchange(request, timeout), data)

    def _require_named(self, session: str) -> None:
        """A session cannot outlive its cell, so one look at the backend serves all its calls."""
        if self.named or (session and session == self._simulated_session):
            return
        if self.describe().backend != SIMULATION:
            raise Refused(
                "cell_not_named",
                f"The cell at {self.endpoint} is not a simulation. To move it, give its address.",
            )
        self._simulated_session = session

    def _call(self, request: Request, data: type[T], timeout: float) -> Response[T]:
        return replies.response_of(self.transport.exchange(request, timeout), data)

    def _read(self, path: str, data: type[T]) -> T:
        return replies.data_of(self._call(Request(path), data, self.timeout))

    def _download(self, path: str) -> bytes:
        return replies.body_of(self.transport.exchange(Request(path), self.timeout))

    def _stream(self, path: str, silence: float | None) -> Generator[bytes, None, None]:
        for reply in self.transport.stream(Request(path), self.timeout, silence):
            if reply.status == HTTPStatus.OK or reply.complete:
                yield replies.body_of(reply)
        raise TransportError(f"The cell at {self.endpoint} ended the stream.")


def _encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def _plain(value: object) -> object:
    import numpy as np

    if not isinstance(value, np.ndarray | np.generic):
        raise ValueError(f"A command cannot hold {value!r}.")
    return value.tolist()
