"""The cell at a glance, from its status and diagnostics."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from servocell.client.cartesian.kinematics import Kinematics
from servocell.console.identity import Identity
from servocell.contract import explain, wire
from servocell.contract.codes import Cause, Commissioning, DriveState, Fault, MotionMode, Recovery

Cure = Literal["", "reset", "restart"]


class AxisView(msgspec.Struct):
    position: float
    trusted: bool
    drive_state: str
    gate: str
    explanation: str


class Trouble(msgspec.Struct):
    title: str
    cause: str
    next_step: str
    needs: Cure = ""


class Signal(msgspec.Struct):
    name: str
    on: bool | None


class Overview(msgspec.Struct):
    owner: str | None
    power: str
    motion: str
    homed: bool
    axes: list[AxisView]
    tool: list[float] | None  # x, y, z, roll, pitch, yaw
    troubles: list[Trouble]
    inputs: list[Signal]
    outputs: list[Signal]
    io_armed: bool
    bus: str
    lost_frames: int
    plan_s: float
    at_start: bool  # of the loaded program


def overview(
    identity: Identity,
    now: wire.ProcessStatus,
    diagnostics: wire.Diagnostics,
    start: dict[str, float],
) -> Overview:
    core, io = now.core, now.core.io
    axes = list(zip(identity.described.axes, now.axes, diagnostics.axes, strict=True))
    return Overview(
        owner=diagnostics.owner.controller if diagnostics.owner else None,
        power="on" if core.armed else "enabled" if core.axis_enable_mask else "off",
        motion=_motion(now, diagnostics),
        homed=all(s.home_valid for axis, s, _ in axes if axis.native_home or axis.require_home),
        axes=[
            AxisView(s.logical_position, s.logical_valid, d.drive_state, s.readiness, d.explanation)
            for _, s, d in axes
        ],
        tool=_tool(identity.kinematics, now),
        troubles=list(_troubles(now, diagnostics)),
        inputs=[Signal(one.name, one.value if one.valid else None) for one in io.inputs],
        outputs=[Signal(one.name, one.commanded if one.valid else None) for one in io.outputs],
        io_armed=io.armed,
        bus=diagnostics.bus.state,
        lost_frames=diagnostics.lost_frames,
        plan_s=now.plan_cursor.native_clock_ns / 1e9,
        at_start=all(
            abs(s.logical_target - start[axis.id])
            <= max(axis.completion_tolerance, 1 / axis.counts_per_unit)
            for axis, s, _ in axes
            if axis.id in start
        ),
    )


def _tool(kinematics: Kinematics | None, now: wire.ProcessStatus) -> list[float] | None:
    if not kinematics:
        return None
    if not all(now.axes[i].logical_valid for i in kinematics.axes.indices(kinematics.mask)):
        return None
    pose = kinematics.pose([axis.logical_position for axis in now.axes])
    return [*pose.position.tolist(), *pose.rpy.tolist()]


def _motion(now: wire.ProcessStatus, diagnostics: wire.Diagnostics) -> str:
    if now.core.commissioning_phase != Commissioning.IDLE:
        return "homing"
    if now.motion.mode == MotionMode.IDLE:
        return "idle"
    if diagnostics.playback.paused:
        return "paused"
    return "moving" if now.motion.mode == MotionMode.TRAJECTORY else "jogging"


def _troubles(now: wire.ProcessStatus, diagnostics: wire.Diagnostics) -> Iterator[Trouble]:
    for fault in sorted(diagnostics.faults, key=lambda fault: fault.time_ns):
        lasting = Recovery[fault.recovery.upper()] == Recovery.RESTART_REQUIRED
        yield _explained(fault.name, fault.explanation, "restart" if lasting else "reset")
    blamed = {fault.axis for fault in diagnostics.faults}
    for state, axis in zip(now.axes, diagnostics.axes, strict=True):
        # A drive that trips without power latches no fault in the core.
        if DriveState[axis.drive_state.upper()] == DriveState.FAULT and axis.id not in blamed:
            alarm = f"{state.drive_alarm} {state.drive_alarm_text}".strip()
            cause = f"{axis.id}: the drive reports {alarm or 'a fault'}"
            yield Trouble("drive_alarm", cause, explain.remedy(Fault.DRIVE_READINESS), "reset")
    if diagnostics.bus.problem and not diagnostics.faults:
        yield Trouble("bus", diagnostics.bus.problem, "check the cables and the drives")
    removal = diagnostics.power_removal
    unpowered = not (now.core.armed or now.core.axis_enable_mask)
    if removal and unpowered and Cause[removal.cause.upper()] not in (Cause.STOP, Cause.FAULT):
        yield _explained(removal.cause, removal.explanation)
    if problem := diagnostics.recorder_problem:
        yield Trouble("recording_lost", problem, "see to the disk; the robot is not affected")


def _explained(title: str, explanation: str, needs: Cure = "") -> Trouble:
    cause, _, next_step = explanation.rpartition("; ")
    return Trouble(title, cause, next_step, needs)
