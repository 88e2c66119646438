"""Who controls the cell, and until when."""

from typing import Annotated

import msgspec

from servocell.contract.wire.base import Receipt, Strict, Uint32, Uint64, Wire

DEFAULT_LEASE_MS = 500
MAX_LEASE_MS = 10_000
MAX_CONTROLLER_BYTES = 63
SESSION_HEADER = "X-Control-Session"
GENERATION_HEADER = "X-Control-Generation"

CapabilityId = Annotated[list[int], msgspec.Meta(min_length=16, max_length=16)]


class Fence(Wire):
    """The proof of control that every command after `acquire` carries."""

    session: str
    generation: Uint64


class Binding(Strict):
    """The cell that a client means to control. `machine_sha256` decides where it is given."""

    pair_id: str = ""
    revision: Uint64 = 0
    configuration_sha256: str = ""
    machine_sha256: str = ""


class Grant(Wire):
    """Control of the cell. `session` is empty once it has ended."""

    stopping: bool
    deadline_host_ns: Uint64
    session: str
    generation: Uint64
    controller: str
    binding: Binding
    lease_ms: int


class GrantObservation(Receipt):
    """The core's own copy of the lease."""

    ticket: Uint64
    connection_id: Uint64
    native_generation: Uint64
    app_grant_generation: Uint64
    capability_id: CapabilityId
    deadline_host_ns: Uint64
    now_host_ns: Uint64
    configuration_epoch: Uint64
    home_epoch: Uint64
    stop_ack_id: Uint64
    grant_reason: Uint32
    grant_active: Uint32
    axis_mask: Uint32
    reserved: Uint32
    reserved1: Uint64
    reserved2: Uint64
    reserved3: Uint64
