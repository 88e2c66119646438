"""Preparing, starting and discarding trajectories and programs."""

from collections.abc import Collection

import msgspec

from servocell.contract import explain
from servocell.contract.codes import CommandReason, Gate, Op, Result
from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import NO_IDENTITY, HandleState, Identity, Request
from servocell.control.authority import Authority, Fenced
from servocell.control.core import CELL_IO, OUTWARD, Core
from servocell.control.evidence import axis_name
from servocell.control.handles import Handles, Plan
from servocell.control.homing import Homing
from servocell.control.replies import Outcome
from servocell.control.uploads import ProgramUpload, TrajectoryUpload
from servocell.ipc.messages import Command, Notice
from servocell.ipc.requests import Reply

_KEEPS_THE_PLAN = CommandReason.NOT_READY, CommandReason.MODE_CONFLICT


class Plans:
    def __init__(self, core: Core, authority: Authority, handles: Handles, homing: Homing) -> None:
        self._core = core
        self._authority = authority
        self._handles = handles
        self._homing = homing

    async def prepare_trajectory(self, upload: TrajectoryUpload) -> Outcome:
        request = upload.request
        commit = self._authority.command(request, Op.TRAJECTORY_COMMIT, mask=request.axis_mask)
        if upload.refusal:
            raise upload.refusal
        self._homing.require_idle(Reason.BUSY)
        with self._handles.staging(request.generation, request.identity or Identity()) as plan:
            commit.handle = plan.record.handle
            with self._core.asking() as link:
                reply, result = await link.prepare(commit, upload.fd, upload.points)
        self._check_commit(request, reply, result)
        return Outcome(plan.record, handle=plan.record.handle)

    def admit_program(self, fence: Fenced) -> None:
        self._authority.check(fence)
        if self._handles.program_executing:
            raise Refusal(Reason.PROGRAM_ALREADY_EXECUTING)

    async def prepare_program(self, fence: Fenced, upload: ProgramUpload) -> Outcome:
        self.admit_program(fence)
        program, replaced = upload.program, self._handles.program
        commit = self._authority.command(fence, Op.TRAJECTORY_COMMIT, mask=program.axis_mask)
        if upload.late_refusal:
            await self._submit_program(commit, upload, check_only=True)
            raise upload.late_refusal
        self._homing.require_idle(Reason.BUSY)
        if replaced and replaced.starting:
            raise Refusal(Reason.BUSY, "the prepared program is being started")
        with self._handles.staging(
            fence.generation, program.identity, program, upload.segment_starts
        ) as plan:
            commit.handle = plan.record.handle
            reply, result = await self._submit_program(commit, upload)
        if result and result.reason == CommandReason.CAPACITY:
            raise self._core.refusal(result, error=f"{Reason.BUSY}: {_rejection(result)}")
        self._check_commit(fence, reply, result)
        if replaced and replaced.record.state == HandleState.SUPERSEDED:
            await self._free_slot(fence, replaced)
        return Outcome(program)

    async def start_trajectory(self, request: Request) -> Outcome:
        self._authority.check(request)
        plan = self._handles[request.handle]
        if (request.identity or NO_IDENTITY).for_reply() != plan.record.identity:
            raise Refusal(Reason.TRAJECTORY_IDENTITY_MISMATCH)
        sequence = await self._start(request, plan, ())
        # A short plan may be over already, but the reply acknowledges its Start.
        return Outcome(msgspec.structs.replace(plan.record, state=HandleState.STARTED), sequence)

    async def start_program(self, request: Request) -> Outcome:
        self._authority.check(request)
        plan = self._handles.program
        if not plan or request.identity != plan.record.identity:
            raise Refusal(Reason.PROGRAM_IDENTITY_MISMATCH)
        self.admit_program(request)
        return Outcome(sequence=await self._start(request, plan, CELL_IO))

    async def discard(self, request: Request) -> Outcome:
        discard = self._authority.command(request, Op.TRAJECTORY_DISCARD)
        plan = self._handles[request.handle]
        if not plan.live:
            return Outcome()
        if plan.record.state == HandleState.STARTED:
            raise Refusal(Reason.HANDLE_ACTIVE)
        discard.handle = request.handle
        result = await self._core.submit(discard)
        if result.result != Result.REJECTED:
            return Outcome(sequence=result.sequence)
        if not plan.live:
            return Outcome()
        active = plan.record.state != HandleState.PREPARED
        raise self._core.refusal(result, error=Reason.HANDLE_ACTIVE if active else "")

    async def _start(self, fence: Fenced, plan: Plan, named: Collection[int]) -> int:
        if plan.record.state != HandleState.PREPARED:
            raise Refusal(f"handle_{plan.record.state}")
        if self._handles.program_executing:
            raise Refusal(Reason.MODE_CONFLICT, explain.gate(Gate.BUSY))
        if plan.starting or (
            plan.program and any(p.program for p in self._handles.staged.values())
        ):
            raise Refusal(Reason.MODE_CONFLICT, "the plan is being started or replaced already")
        start = self._authority.command(fence, Op.TRAJECTORY_START, handle=plan.record.handle)
        plan.starting = True
        try:
            result = await self._core.submit(start)
        finally:
            plan.starting = False
        if not self._authority.holds(fence):
            raise Refusal(Reason.FENCE, "a Stop or the end of the lease overtook the Start")
        if result.result != Result.REJECTED:
            return result.sequence
        if result.reason not in _KEEPS_THE_PLAN and plan.live:
            self._handles.retire(plan)
            await self._free_slot(fence, plan)
        raise self._core.refusal(result, (*named, *OUTWARD, *_KEEPS_THE_PLAN))

    async def _free_slot(self, fence: Fenced, plan: Plan) -> None:
        if self._authority.holds(fence):  # If not, the core has dropped every plan.
            handle = plan.record.handle
            await self._core.submit(
                self._authority.command(fence, Op.TRAJECTORY_DISCARD, handle=handle)
            )

    async def _submit_program(
        self, commit: Command, upload: ProgramUpload, check_only: bool = False
    ) -> tuple[Reply, Notice | None]:
        with self._core.asking() as link:
            reply, result = await link.prepare(
                commit, upload.fd, upload.points, upload.velocity_limits, check_only
            )
        if reply.violation and not result:
            raise upload.limit_refusal(reply.violation)
        return reply, result

    def _check_commit(self, fence: Fenced, reply: Reply, result: Notice | None) -> None:
        if not result:
            raise Refusal(reply.refusal or Reason.NATIVE_REJECTED, reply.explanation)
        if result.result != Result.REJECTED or result.operation == Op.TRAJECTORY_BEGIN:
            self._authority.check(fence)  # A Stop may have overtaken the upload.
        if result.result != Result.REJECTED:
            return
        error = explanation = ""
        if (violation := reply.violation) and result.operation != Op.TRAJECTORY_BEGIN:
            machine = self._core.machine
            explanation = explain.limit(
                violation.limit,
                axis_name(machine, violation.axis),
                machine.axes[violation.axis].unit,
                violation.point,
                violation.value,
                violation.bound,
            )
            if result.operation == Op.TRAJECTORY_POINT and result.reason not in CELL_IO:
                error = f"RTCore trajectory point {violation.point}: {_rejection(result)}"
        raise self._core.refusal(result, (*OUTWARD, *CELL_IO), error, explanation)


def _rejection(result: Notice) -> str:
    return f"RTCore rejected operation {result.operation:#x}: reason {result.reason}"
