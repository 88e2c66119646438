"""Status and diagnostics, each from a single cycle's state."""

import asyncio
import mmap
import os
from functools import cache

from servocell.config.compiled import IoTerminal
from servocell.contract import wire
from servocell.contract.codes import (
    NO_POINT,
    RESIDENT_PLANS,
    DriveState,
    Gate,
    HaltKind,
    MasterState,
    MotionMode,
)
from servocell.control import evidence
from servocell.control.adapter import Adapter
from servocell.control.description import bus_report
from servocell.control.jog import jog_observation
from servocell.ipc.state import Cell


async def status(adapter: Adapter) -> wire.ProcessStatus:
    core, cell = adapter.core, await adapter.core.state()
    machine, host, now_ns = core.machine, core.link.hello.host, cell.now_ns
    grant, motion, bus = cell.grant, cell.motion, cell.bus
    for index, view in enumerate(adapter.axes):
        view.show(cell, adapter.homing.refusals.get(index, ("", "")))
    jog, cursor, buffers = jog_observation(cell), _cursor(cell), _buffers(adapter, cell)
    native = wire.NativeStatus(
        daemon_incarnation=core.incarnation,
        rt_cpu=host.rt_cpu,
        housekeeping_cpus=host.housekeeping_cpus,
        affinity_applied=host.affinity_applied or None,
        recovery=evidence.recovery_status(cell),
        time_ns=now_ns,
        backend=core.backend,
        configuration_sha256=machine.configuration_sha256,
        control_generation=cell.generation,
        lease_valid=int(grant.active),
        config_verified_mask=cell.verified_mask,
        home_valid_mask=cell.home_mask,
        home_epoch=cell.home_epoch,
        commissioning_phase=cell.home.phase,
        safety_fault_mask=cell.fault_mask,
        execution_fault_reasons=cell.fault_bits,
        last_bus_failure_operation=bus.failed_operation,
        last_bus_failure_code=bus.failure_code,
        armed=int(cell.armed),
        axis_enable_mask=cell.enable_mask,
        native_home_active_axis_mask=cell.home.mask,
        axes=[view.native for view in adapter.axes],
        configuration_epoch=cell.configuration_epoch,
        buffer_health=buffers,
        plan_cursor=cursor,
        bus=bus_report(core),
        io=_io(machine.io, cell),
    )
    return wire.ProcessStatus(
        daemon_incarnation=core.incarnation,
        adapter_incarnation=adapter.incarnation,
        grant=_grant(cell, jog.capability_id),
        jog=jog,
        jog_ingress=await adapter.jog.ingress(cell),
        core=native,
        motion=wire.MotionState(
            mode=motion.mode,
            state=motion.phase,
            trajectory_id=motion.handle,
            point_index=motion.point,
            queue_depth=motion.points_left,
            last_event=motion.last_event,
            done=motion.done,
            command_sequence=motion.sequence,
            time_ns=now_ns,
        ),
        execution=adapter.handles.execution(motion),
        time_ns=now_ns,
        axes=[view.logical for view in adapter.axes],
        generations=wire.StatusGenerations(
            time_ns=now_ns,
            native=cell.generation,
            configuration_epoch=cell.configuration_epoch,
            home_epoch=cell.home_epoch,
            execution=adapter.handles.starts,
            jog=jog.jog_generation,
            grant=grant.generation,
            grant_time_ns=now_ns,
            jog_time_ns=now_ns,
        ),
        plan_cursor=cursor,
        buffer_health=buffers,
        adapter=_process(adapter),
    )


async def diagnostics(adapter: Adapter) -> wire.Diagnostics:
    machine, cell = adapter.core.machine, await adapter.core.state()
    authority, owner, trouble = adapter.authority, None, adapter.core.bus_trouble()
    if session := authority.current():
        owner = wire.Owner(
            session.controller, authority.generation, session.lease_ms, session.deadline_ns
        )
    return wire.Diagnostics(
        time_ns=cell.now_ns,
        owner=owner,
        power_removal=evidence.power_removal(machine, cell),
        faults=evidence.latched_faults(machine, cell, trouble),
        last_halt=HaltKind(cell.motion.halt).name.lower(),
        playback=wire.Playback(
            speed=cell.motion.speed if owner else 1.0,
            paused=cell.motion.paused,
            rate=cell.motion.rate if cell.motion.mode == MotionMode.TRAJECTORY else 0.0,
        ),
        lost_frames=cell.bus.lost_frames,
        bus=_bus(cell, trouble),
        recorder_problem=adapter.recorder.problem,
        axes=[
            wire.AxisDiagnostics(
                id=machine.axes[axis.index].name,
                commanded_position=axis.position,
                commanded_velocity=axis.velocity,
                drive_state=DriveState(axis.feedback.state).name.lower(),
                readiness=Gate(axis.readiness).name.lower(),
                explanation=evidence.explain_gate(
                    machine, cell, Gate(axis.readiness), axis.index, trouble
                ),
            )
            for axis in cell.axes[: cell.axis_count]
        ],
    )


async def incidents(adapter: Adapter) -> wire.IncidentLog:
    return wire.IncidentLog(adapter.incidents.read())


def _bus(cell: Cell, trouble: str) -> wire.BusDiagnostics:
    bus, clock = cell.bus, cell.clock
    return wire.BusDiagnostics(
        state=MasterState(bus.master_state).name.lower(),
        working_counter=bus.wkc_actual,
        expected_working_counter=bus.wkc_expected,
        problem=trouble,
        clock_locked=clock.locked,
        clock_error_ns=clock.error_ns,
        clock_drift_ppm=clock.drift * 1e6,
        sync_slips=clock.slips,
    )


def _grant(cell: Cell, capability_id: list[int]) -> wire.GrantObservation:
    grant = cell.grant
    return wire.GrantObservation(
        ticket=grant.ticket,
        connection_id=grant.connection_id,
        native_generation=cell.generation,
        app_grant_generation=grant.generation,
        capability_id=capability_id,
        deadline_host_ns=grant.deadline_ns,
        now_host_ns=cell.now_ns,
        configuration_epoch=cell.configuration_epoch,
        home_epoch=cell.home_epoch,
        stop_ack_id=grant.stop_id,
        grant_reason=grant.reason,
        grant_active=int(grant.active),
        axis_mask=grant.mask,
        reserved=0,
        reserved1=0,
        reserved2=0,
        reserved3=0,
    )


def _cursor(cell: Cell) -> wire.PlanCursor:
    motion = cell.motion
    if motion.mode != MotionMode.TRAJECTORY:
        return wire.PlanCursor(cell.now_ns, 0, 0, 0)
    point = 0 if motion.point == NO_POINT else motion.point
    return wire.PlanCursor(cell.now_ns, motion.handle, point, max(0, int(motion.plan_ns)))


def _buffers(adapter: Adapter, cell: Cell) -> wire.BufferHealth:
    taken = sum(1 for plan in cell.plans if plan.handle)
    active = int(cell.motion.mode == MotionMode.TRAJECTORY)
    return wire.BufferHealth(
        time_ns=cell.now_ns,
        slots_free=RESIDENT_PLANS - taken,
        staging_in_progress=adapter.uploads.staging,
        ring_drops=adapter.lost_notices,
        native_slot_occupancy={"prepared": taken - active, "active": active},
    )


def _io(terminal: IoTerminal | None, cell: Cell) -> wire.IoState:
    io = cell.io
    active = io.input_word ^ io.active_low_mask if io.valid else 0
    inputs = [
        wire.IoInput(i.name, bool(active >> i.bit & 1), io.valid, io.observed_ns, i.bit, i.fast)
        for i in (terminal.inputs if terminal else ())
    ]
    outputs = [
        wire.IoOutput(
            name=wiring.name,
            intent=output.expiry_ns != 0,
            commanded=output.commanded,
            readback=output.readback and io.valid,
            valid=io.valid,
            expiry_ns=output.expiry_ns,
            observed_ns=io.observed_ns,
            changed_ns=output.changed_ns,
            marker_sample_ns=output.marker_sample_ns,
            marker_cycle=output.marker_cycle,
            bit=wiring.bit,
            torch=wiring.torch,
        )
        for wiring, output in zip(terminal.outputs if terminal else (), io.outputs, strict=False)
    ]
    return wire.IoState(cell.now_ns, cell.cycle, io.armed, io.reason, inputs, outputs)


def _process(adapter: Adapter) -> wire.AdapterStatus:
    mapped, resident = os.pread(_memory_figures(), 100, 0).split()[:2]
    return wire.AdapterStatus(
        heap_inuse=int(resident) * mmap.PAGESIZE,
        sys=int(mapped) * mmap.PAGESIZE,
        goroutines=len(asyncio.all_tasks()),
        open_preparation_slots=adapter.uploads.open_slots,
    )


@cache
def _memory_figures() -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)
