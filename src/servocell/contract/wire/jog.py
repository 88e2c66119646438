"""The jog lane's clock, state and refusal counters."""

from enum import StrEnum
from typing import Annotated

import msgspec

from servocell.contract.wire.authority import CapabilityId
from servocell.contract.wire.base import Receipt, Uint32, Uint64, Wire

JOG_REASON_SLOTS = 15


class JogKind(StrEnum):
    """What the lane carries, by the operation that opens it."""

    VELOCITY = "begin_jog"
    COMMISSIONING = "begin_commissioning_jog"
    STREAM = "begin_stream"


class LocalJogClock(Wire):
    """The clock in which jog inputs are timed."""

    domain: str
    incarnation: str
    mapping_generation: Uint64
    now_host_ns: Uint64


class JogObservation(Receipt):
    """The jog as the core sees it. The three reasons are native jog reasons."""

    ticket: Uint64
    connection_id: Uint64
    native_generation: Uint64
    capability_id: CapabilityId
    app_grant_generation: Uint64
    configuration_epoch: Uint64
    home_epoch: Uint64
    clock_mapping_generation: Uint64
    jog_generation: Uint64
    source_sequence: Uint64
    input_deadline_host_ns: Uint64
    now_host_ns: Uint64
    observed_source_sequence: Uint64
    observed_origin_host_ns: Uint64
    first_observed_host_ns: Uint64
    control_reason: Uint32
    control_accepted: Uint32
    update_reason: Uint32
    state_reason: Uint32
    axis_mask: Uint32
    open: Uint32
    has_input: Uint32
    velocity_scale_ppm: Uint32


class JogIngressRefusal(Wire):
    """One refused jog frame."""

    source_sequence: Uint64
    reason: Uint32
    now_host_ns: Uint64


class JogIngressObservation(Wire):
    """The last frame's outcome, and all refusals since rt-control started."""

    source_sequence: Uint64
    reason: Uint32
    now_host_ns: Uint64
    refused: Uint64
    refused_by_reason: Annotated[
        list[Uint64], msgspec.Meta(min_length=JOG_REASON_SLOTS, max_length=JOG_REASON_SLOTS)
    ]
    latest_refusal: JogIngressRefusal
