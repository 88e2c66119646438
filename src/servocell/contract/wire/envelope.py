"""The request and the response that wrap every JSON operation."""

from typing import Generic, TypeVar

import msgspec

from servocell.contract.wire.authority import Binding
from servocell.contract.wire.base import Int64, Receipt, Strict, Uint32, Uint64, Wire
from servocell.contract.wire.jog import JogObservation
from servocell.contract.wire.motion import Identity, Point

REQUEST_SCHEMA = "rosie.rt-control.request.v1"
RESPONSE_SCHEMA = "rosie.rt-control.response.v1"
MAX_COMMAND_BYTES = 16_384
MAX_TRAJECTORY_BYTES = 222_516_384
MAX_PROGRAM_BYTES = 39_298_580
MAX_LABEL_BYTES = 128

T = TypeVar("T")


class Envelope(Strict):
    """What every command starts with. A sender must set `schema` to REQUEST_SCHEMA."""

    schema: str = ""
    operation: str = ""
    session: str = ""
    generation: Uint64 = 0
    request_id: str | msgspec.UnsetType = msgspec.UNSET


class Request(Envelope):
    """The body of `POST /v1/control`. In a large one, `points` must follow the envelope."""

    label: str = ""
    controller: str = ""
    binding: Binding | None = None
    requested_lease_ms: Int64 = 0
    axis_mask: Uint32 = 0
    velocity: list[float] | None = None
    timeout_ms: Uint32 = 0
    handle: Uint64 = 0
    identity: Identity | None = None
    jog_generation: Uint64 = 0
    source_sequence: Uint64 = 0
    source_origin_host_ns: Uint64 = 0
    deadline_host_ns: Uint64 = 0
    clock_incarnation: str = ""
    points: list[Point] | None = None


class CommandResult(Receipt):
    """The core's answer to a command. Result: 0 accepted, 1 rejected, 2 prepared."""

    sequence: Uint64
    handle: Uint64
    generation: Uint64
    operation: Uint32
    result: Uint32
    reason: Uint32
    axis_mask: Uint32


class _Reply(Wire):
    schema: str
    operation: str
    sequence: Uint64 = 0
    handle: Uint64 = 0
    error: str = ""
    native_result: CommandResult | None = None
    native_jog_result: JogObservation | None = None


class Response(_Reply, Generic[T]):
    """Every JSON reply. `error` is present only in a refusal, and starts with its reason."""

    data: T | None = None


class RawResponse(_Reply):
    """A Response whose `data` is still JSON text."""

    data: msgspec.Raw = msgspec.Raw()
