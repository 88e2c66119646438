"""Every operation, declared once. Dispatch, Describe and the reference all come from here."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from servocell.contract import wire
from servocell.contract.codes import Op
from servocell.contract.wire import CapabilityState
from servocell.contract.wire.teleop import TeleopLink, TeleopStatus
from servocell.control import commands, description, recovery, status, transfers
from servocell.control.adapter import Adapter
from servocell.control.replies import Outcome
from servocell.control.teleop import operations as teleop

CONTROL = "POST /v1/control"
EXT_CONTROL = "POST /v1/ext/control"

Handler = Callable[[Adapter, web.BaseRequest], Awaitable[Outcome | web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    handle: Handler
    media_type: str = "application/json"
    takes: str = ""  # the name of its parameters in the OpenAPI document


@dataclass(frozen=True)
class Operation:
    """Either a `command`, which comes in a JSON envelope, or one with `routes` of its own."""

    name: str
    summary: str
    command: Callable[[Adapter, Any], Awaitable[Outcome]] | None = None
    needs: tuple[str, ...] = ()  # the request fields that it must have, beside the fence
    routes: Mapping[str, Route] = field(default_factory=dict)
    data: type | None = None
    fenced: bool = True
    replayed: bool = True  # A repeated request_id gets the first reply.
    state: CapabilityState = CapabilityState.IMPLEMENTED
    extension: bool = False
    other_transport: str = ""

    @property
    def transport(self) -> str:
        if self.command:
            return EXT_CONTROL if self.extension else CONTROL
        return self.other_transport or "; ".join(self.routes) or "none"

    @property
    def capability(self) -> wire.CapabilityInfo:
        return wire.CapabilityInfo(self.name, self.state, self.transport)


async def _data(result: Awaitable[object]) -> Outcome:
    return Outcome(await result)


async def _handle(result: Awaitable[int]) -> Outcome:
    return Outcome(handle=await result)


def _read(
    name: str, summary: str, path: str, read: Callable[[Adapter], Awaitable[object]], data: type
) -> Operation:
    routes = {f"GET {path}": Route(lambda adapter, _: _data(read(adapter)))}
    extension = path.startswith("/v1/ext/")
    return Operation(name, summary, routes=routes, data=data, fenced=False, extension=extension)


def _reserved(name: str, summary: str) -> Operation:
    return Operation(name, summary, fenced=False, state=CapabilityState.UNIMPLEMENTED)


_BINARY = "application/octet-stream"

OPERATIONS = (
    _read(
        "describe",
        "The machine, its digests and its capabilities.",
        "/v1/describe",
        description.describe,
        wire.Description,
    ),
    _read(
        "status", "One cycle's view of the cell.", "/v1/status", status.status, wire.ProcessStatus
    ),
    _read(
        "jog_clock",
        "The clock that jog inputs are timed in.",
        "/v1/jog/clock",
        lambda adapter: adapter.jog.clock(),
        wire.LocalJogClock,
    ),
    _read(
        "jog_status",
        "The jog as the core sees it.",
        "/v1/jog",
        lambda adapter: adapter.jog.status(),
        wire.JogObservation,
    ),
    _read(
        "jog_ingress",
        "Counts of refused jog frames.",
        "/v1/jog/ingress",
        lambda adapter: adapter.jog.ingress(adapter.core.link.state()),
        wire.JogIngressObservation,
    ),
    Operation(
        "subscribe_events",
        "The events that follow a cursor.",
        routes={
            "GET /v1/events": Route(transfers.poll_events, takes="cursor"),
            "GET /v1/events/stream": Route(transfers.stream_events, "text/event-stream", "cursor"),
        },
        data=wire.EventBatch,
        fenced=False,
    ),
    Operation(
        "telemetry",
        "The binary cycle records that follow a cursor.",
        routes={
            "GET /v1/telemetry": Route(lambda a, r: a.telemetry.batch(r), _BINARY, "cursor"),
            "GET /v1/telemetry/stream": Route(
                lambda a, r: a.telemetry.stream(r), _BINARY, "cursor"
            ),
        },
        fenced=False,
    ),
    Operation(
        "resource",
        "One file of the robot description.",
        routes={"GET /v1/resources/{sha256}": Route(transfers.resource, "*/*", "digest")},
        fenced=False,
    ),
    Operation(
        "acquire",
        "Take control of the cell.",
        lambda adapter, request: _data(adapter.authority.acquire(request)),
        ("controller", "binding"),
        data=wire.Grant,
        fenced=False,
    ),
    Operation(
        "renew",
        "Start the lease afresh.",
        lambda adapter, request: _data(adapter.authority.renew(request)),
        data=wire.Grant,
    ),
    Operation(
        "release",
        "Stop, and give up control.",
        lambda adapter, request: _data(adapter.authority.release(request)),
        data=wire.Grant,
    ),
    Operation(
        "stop",
        "Take power away at once, and fence every earlier command.",
        lambda adapter, request: _data(adapter.authority.stop(request)),
        data=wire.Grant,
    ),
    Operation("enable", "Switch the selected drives on.", commands.enable, ("axis_mask",)),
    Operation("arm", "Allow motion.", commands.arm),
    Operation(
        "home",
        "Run the drives' Home, and wait for its end.",
        lambda adapter, request: adapter.homing.home(request),
        ("axis_mask",),
    ),
    Operation("halt", "Slow to a powered hold.", commands.halt),
    Operation(
        "restore_anchor",
        "Regain Home from saved anchors, without moving.",
        lambda adapter, request: adapter.homing.restore(request),
        ("axis_mask",),
        data=wire.RecoveryStatus,
    ),
    Operation(
        "reset_fault",
        "Clear latched faults. This ends the session.",
        recovery.reset_fault,
        data=wire.RecoveryStatus,
        state=CapabilityState.INTERIM,
    ),
    Operation(
        "recovery_status",
        "The latched faults, and what each needs.",
        recovery.recovery_status,
        data=wire.RecoveryStatus,
    ),
    Operation("io_arm", "Allow cell outputs.", commands.io_arm),
    Operation("io_disarm", "Switch cell outputs off, and forbid them.", commands.io_disarm),
    Operation(
        "mark_telemetry",
        "Log a label, and record the seconds around it.",
        commands.mark_telemetry,
        ("label",),
    ),
    Operation(
        "begin_jog",
        "Open a jog. `handle` is its generation.",
        lambda adapter, request: _handle(adapter.jog.begin(request)),
        ("axis_mask", "source_origin_host_ns", "deadline_host_ns", "clock_incarnation"),
    ),
    Operation(
        "update_jog",
        "Send a jog velocity as a 224-byte frame.",
        other_transport="jog.sock datagram or WSS /v1/jog",
    ),
    Operation(
        "end_jog",
        "Close a jog, which slows to a hold.",
        lambda adapter, request: _handle(adapter.jog.end(request)),
        ("jog_generation",),
    ),
    Operation(
        "jog",
        "Jog for a short time with one request.",
        commands.legacy_jog,
        ("axis_mask", "velocity", "timeout_ms"),
        state=CapabilityState.TEST_ONLY,
    ),
    Operation(
        "prepare_trajectory",
        "Upload and check a list of points. Nothing moves.",
        lambda adapter, upload: adapter.plans.prepare_trajectory(upload),
        ("axis_mask", "points"),
        data=wire.HandleRecord,
    ),
    Operation(
        "start_trajectory",
        "Start a prepared trajectory.",
        lambda adapter, request: adapter.plans.start_trajectory(request),
        ("handle",),
        data=wire.HandleRecord,
    ),
    Operation(
        "discard_trajectory",
        "Free a prepared plan's slot.",
        lambda adapter, request: adapter.plans.discard(request),
        ("handle",),
    ),
    Operation(
        "prepare_program",
        "Upload and check a .rdt program. Nothing moves.",
        routes={"POST /v1/program": Route(transfers.prepare_program, takes="program")},
        data=wire.Program,
    ),
    Operation(
        "start_program",
        "Start the prepared program.",
        lambda adapter, request: adapter.plans.start_program(request),
        ("identity",),
    ),
    _reserved("abort", "Reserved; use `stop` or `halt`."),
    _reserved("readiness", "Reserved; use `status`."),
    _read(
        "ext_describe",
        "The pair, and what Home means on this cell.",
        "/v1/ext/describe",
        description.describe_ext,
        wire.ExtDescription,
    ),
    _read(
        "diagnostics",
        "Who has control, why power went, and each fault's evidence.",
        "/v1/ext/diagnostics",
        status.diagnostics,
        wire.Diagnostics,
    ),
    _read(
        "ext_jog_status",
        "`jog_status`, at a path that is no WebSocket on the remote listener.",
        "/v1/ext/jog",
        lambda adapter: adapter.jog.status(),
        wire.JogObservation,
    ),
    _read(
        "incidents",
        "The newest faults and losses of power, with their evidence.",
        "/v1/ext/incidents",
        status.incidents,
        wire.IncidentLog,
    ),
    _read(
        "recordings",
        "The flight recorder's files.",
        "/v1/ext/recordings",
        lambda adapter: adapter.recorder.recordings(),
        wire.Recordings,
    ),
    Operation(
        "recording",
        "One of those files, as MCAP.",
        routes={
            "GET /v1/ext/recordings/{name}": Route(
                lambda a, r: a.recorder.download(r), _BINARY, "name"
            )
        },
        fenced=False,
        extension=True,
    ),
    Operation(
        "openapi",
        "This API as an OpenAPI 3.1 document.",
        routes={"GET /v1/ext/openapi.json": Route(transfers.openapi)},
        fenced=False,
        extension=True,
    ),
    Operation(
        "set_outputs",
        "Switch cell outputs by name. An ON lasts for the output's `expiry_ns`.",
        commands.set_outputs,
        extension=True,
    ),
    Operation(
        "begin_commissioning_jog",
        "Power one axis, with or without Home, and open a slow, short jog. Power goes at its end.",
        commands.begin_commissioning_jog,
        ("axis_mask", "source_origin_host_ns", "deadline_host_ns", "clock_incarnation"),
        extension=True,
    ),
    Operation(
        "begin_stream",
        "Open a jog whose frames are 352 bytes long and carry target positions.",
        lambda adapter, request: _handle(adapter.jog.begin(request, Op.BEGIN_STREAM)),
        ("axis_mask", "source_origin_host_ns", "deadline_host_ns", "clock_incarnation"),
        extension=True,
    ),
    Operation(
        "set_speed",
        "Play trajectories and programs at a fraction of their pace, for the rest of the session.",
        commands.set_speed,
        ("speed",),
        extension=True,
    ),
    Operation(
        "pause",
        "Bring the running plan to rest on its path, or hold the next one at its start.",
        commands.pause,
        extension=True,
    ),
    Operation("resume", "End a pause.", commands.resume, extension=True),
    Operation(
        "open_teleop",
        "Open a teleoperation link, in the place of any other, and hand over its keys.",
        teleop.open_link,
        ("axis_mask",),
        data=TeleopLink,
        replayed=False,  # Whoever got the same keys twice would count their nonces from 1 twice.
        extension=True,
    ),
    Operation(
        "close_teleop",
        "Close a teleoperation link. Its motion slows to a hold, and control is kept.",
        teleop.close_link,
        ("link",),
        extension=True,
    ),
    _read(
        "teleop_status",
        "Teleoperation's paths, verdicts, latest commands and safety events.",
        "/v1/ext/teleop",
        teleop.status,
        TeleopStatus,
    ),
    Operation(
        "inject",
        "Inject a fault. Only a simulated cell has this.",
        commands.inject,
        ("injection",),
        fenced=False,
        extension=True,
    ),
)
