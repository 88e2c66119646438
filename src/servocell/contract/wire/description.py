"""What a cell is: its axes, limits, identities and capabilities."""

from enum import StrEnum, auto
from typing import Any

import msgspec

from servocell.contract.wire.base import Uint16, Uint32, Uint64, Wire
from servocell.contract.wire.motion import Program

CONTRACT_VERSION = 2


class CapabilityState(StrEnum):
    IMPLEMENTED = auto()
    INTERIM = auto()
    TEST_ONLY = auto()
    UNIMPLEMENTED = auto()


class CapabilityInfo(Wire):
    """One operation, and how to reach it."""

    name: str
    state: CapabilityState
    transport: str


class AxisDescription(Wire):
    """One axis. Its `index` is its bit in every mask; limits are in `position_unit`."""

    index: Uint32
    id: str
    position_unit: str
    counts_per_unit: float
    sign: int
    feedback_fields: list[str]
    feedback_wrap: bool
    command_wrap: bool
    velocity_command_mapped: bool
    native_home: bool
    require_home: bool
    min_position: float
    max_position: float
    max_velocity: float
    jog_acceleration: float
    max_target_lead: float
    following_error: float
    following_error_timeout_ns: Uint64
    completion_tolerance: float
    completion_timeout_ns: Uint64
    interpolation: str
    feedforward: str
    checks: dict[str, str]
    endpoint: str
    max_acceleration: float | None = None
    brake_override_reason: str | None = None


class IoInputDescription(Wire):
    """A cell input, of class `fast` or `supervisory`."""

    name: str
    bit: Uint32
    polarity: str
    class_: str = msgspec.field(name="class")


class IoOutputDescription(Wire):
    """A cell output, of class `process` or `torch`. An ON lasts for `expiry_ns`."""

    name: str
    bit: Uint32
    safe_state: bool
    expiry_ns: Uint64
    readback_bit: Uint32
    readback_polarity: str
    class_: str = msgspec.field(name="class")


class IoDescription(Wire):
    """The cell's I/O terminal."""

    profile: str
    slave_position: Uint16
    vendor_id: Uint32
    product_code: Uint32
    torch_qualified: bool
    inputs: list[IoInputDescription]
    outputs: list[IoOutputDescription]


class NativeDescription(Wire, kw_only=True):
    """The machine as the core runs it."""

    backend: str
    schema: str
    protocol_major: Uint32
    protocol_minor: Uint32
    configuration_sha256: str
    machine_sha256: str
    deployment_sha256: str
    max_trajectory_points: Uint32
    resident_plans: Uint32
    cycle_ns: Uint64
    interpolation: str
    stop: str
    axes: list[AxisDescription]
    bus: dict[str, Any]
    max_grant_lease_ns: Uint64
    max_jog_input_age_ns: Uint64
    io: IoDescription | None = None


class ResourceInfo(Wire):
    """A file of the robot description, served at `/v1/resources/<sha256>`."""

    path: str
    sha256: str
    bytes: Uint64
    media_type: str


class RobotDescription(Wire):
    """The robot model that the machine was compiled with."""

    model_id: str
    robot_description_sha256: str
    machine_planning_calibration_sha256: str
    resources: list[ResourceInfo]


class DriveIdentity(Wire):
    """The vendor and product that were expected, and the revision that was read."""

    expected_vendor_id: Uint32
    expected_product_code: Uint32
    observed_coe_revision: Uint32


class DriveDescription(Wire):
    """The drive of one axis. `verified_identity` is null until it has been verified."""

    axis: str
    config_name: str
    config_sha256: str
    slave_position: Uint16
    verified_identity: DriveIdentity | None


class Description(NativeDescription, kw_only=True):
    """The reply to `describe`."""

    contract_version: Uint32
    capabilities_digest: str
    capabilities: list[CapabilityInfo]
    control_idle_timeout_ns: Uint64 = 30_000_000_000
    program: Program | None = None
    robot: RobotDescription | None
    drives: list[DriveDescription]
