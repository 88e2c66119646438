"""Describe: the compiled machine in the contract's terms."""

import hashlib
from typing import Any

import msgspec

from servocell.config import compiled
from servocell.config.commissioning import commissioning_distance, commissioning_velocity
from servocell.contract import wire
from servocell.contract.codes import MAX_TRAJECTORY_POINTS, RESIDENT_PLANS
from servocell.contract.published import CONTRACT_FILE
from servocell.control.adapter import Adapter
from servocell.control.core import Core
from servocell.ipc.state import Cell

IDLE_TIMEOUT_S = 90

_PROTOCOL = 1, 10
_INTERPOLATION = "hermite_position_with_velocity, linear_without"


class _Contract(msgspec.Struct):
    capabilities: list[wire.CapabilityInfo]


_CONTRACT = CONTRACT_FILE.read_bytes()
_CAPABILITIES = msgspec.json.decode(_CONTRACT, type=_Contract).capabilities
_DIGEST = hashlib.sha256(_CONTRACT).hexdigest()


async def describe(adapter: Adapter) -> wire.Description:
    return described(adapter, await adapter.core.state())


def described(adapter: Adapter, cell: Cell) -> wire.Description:
    machine, plan = adapter.core.machine, adapter.handles.program
    robot = machine.robot if adapter.resources is not None else None
    return wire.Description(
        backend=adapter.core.backend,
        schema="servocell.rt-core.description.v1",
        protocol_major=_PROTOCOL[0],
        protocol_minor=_PROTOCOL[1],
        configuration_sha256=machine.configuration_sha256,
        machine_sha256=machine.machine_sha256,
        deployment_sha256=machine.deployment_sha256,
        max_trajectory_points=MAX_TRAJECTORY_POINTS,
        resident_plans=RESIDENT_PLANS,
        cycle_ns=machine.cycle_ns,
        interpolation=_INTERPOLATION,
        stop="immediate_inhibit",
        axes=[_axis(index, axis) for index, axis in enumerate(machine.axes)],
        bus=bus_report(adapter.core),
        max_grant_lease_ns=machine.max_grant_lease_ns,
        max_jog_input_age_ns=machine.max_jog_input_age_ns,
        io=_terminal(machine.io) if machine.io else None,
        contract_version=wire.CONTRACT_VERSION,
        capabilities_digest=_DIGEST,
        capabilities=_CAPABILITIES,
        control_idle_timeout_ns=IDLE_TIMEOUT_S * 1_000_000_000,
        program=plan.program if plan and plan.live else None,
        robot=msgspec.convert(robot, wire.RobotDescription | None, from_attributes=True),
        drives=[_drive(index, axis, cell) for index, axis in enumerate(machine.axes)],
    )


async def describe_ext(adapter: Adapter) -> wire.ExtDescription:
    binding = adapter.authority.binding
    return wire.ExtDescription(
        pair_id=binding.pair_id,
        pair_revision=binding.revision,
        anchors_kept=adapter.homing.folder is not None,
        can_inject=adapter.core.simulated,
        axes=[
            wire.ExtAxisDescription(
                axis.name,
                axis.home_position,
                axis.encoder is not None,
                commissioning_velocity(axis),
                commissioning_distance(axis),
                axis.urdf_joint,
                axis.max_jerk,
                axis.jog_jerk,
                axis.stream_tolerance,
            )
            for axis in adapter.core.machine.axes
        ],
        meshes=robot.meshes if (robot := adapter.core.machine.robot) else {},
    )


def bus_report(core: Core) -> dict[str, Any]:
    bus, found = core.machine.bus, core.link.inventory()
    return {
        "unknown_slaves": bus.unknown_slaves,
        "unused_slaves": bus.unused_slaves,
        "held_slaves": found.held_slaves,
        "reason": found.reason,
        "reason_position": found.reason_position,
    }


def _axis(index: int, axis: compiled.Axis) -> wire.AxisDescription:
    ethercat = axis.profile.ethercat
    return wire.AxisDescription(
        index=index,
        id=axis.name,
        position_unit=axis.unit,
        counts_per_unit=axis.counts_per_unit,
        sign=axis.sign,
        feedback_fields=[entry.semantic for entry in ethercat.tx_layout if entry.semantic],
        feedback_wrap=False,
        command_wrap=False,
        velocity_command_mapped=any(e.semantic == "target_vel" for e in ethercat.rx_layout),
        native_home=axis.profile.native_home is not None,
        require_home=axis.require_home,
        min_position=axis.min_position,
        max_position=axis.max_position,
        max_velocity=axis.max_velocity,
        jog_acceleration=axis.jog_acceleration,
        max_target_lead=axis.max_target_lead,
        following_error=axis.following_error,
        following_error_timeout_ns=axis.following_error_timeout_ms * 1_000_000,
        completion_tolerance=axis.completion_tolerance,
        completion_timeout_ns=axis.completion_timeout_ms * 1_000_000,
        interpolation=_INTERPOLATION,
        feedforward="qd_optional",
        checks={
            "position": "declared",
            "velocity": "declared",
            "acceleration": "declared" if axis.max_acceleration else "not_declared",
            "jerk": "unsupported",
        },
        endpoint="hold_last_sample_then_settle",
        max_acceleration=axis.max_acceleration,
        brake_override_reason=axis.brake_override_reason,
    )


def _drive(index: int, axis: compiled.Axis, cell: Cell) -> wire.DriveDescription:
    profile, facts = axis.profile, cell.facts[index]
    identity = wire.DriveIdentity(
        profile.ethercat.vendor_id, profile.ethercat.product_code, facts.revision
    )
    verified = facts.revision_valid and cell.verified_mask >> index & 1
    return wire.DriveDescription(
        axis.name, profile.name, profile.sha256, axis.slave_position, identity if verified else None
    )


def _terminal(io: compiled.IoTerminal) -> wire.IoDescription:
    return wire.IoDescription(
        profile=io.profile,
        slave_position=io.slave_position,
        vendor_id=io.vendor_id,
        product_code=io.product_code,
        torch_qualified=False,
        inputs=[
            wire.IoInputDescription(i.name, i.bit, i.polarity, "fast" if i.fast else "supervisory")
            for i in io.inputs
        ],
        outputs=[
            wire.IoOutputDescription(
                name=output.name,
                bit=output.bit,
                safe_state=False,
                expiry_ns=output.expiry_ns,
                readback_bit=output.readback_bit,
                readback_polarity=output.readback_polarity,
                class_="torch" if output.torch else "process",
            )
            for output in io.outputs
        ],
    )
