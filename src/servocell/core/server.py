"""The core's socket: one rt-control at a time, and its requests one after another."""

import asyncio
import logging
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from servocell.core import plans
from servocell.core.engine import Engine
from servocell.core.fieldbus import Fieldbus
from servocell.core.restore import restore
from servocell.cycle.workspace import Report, Topic
from servocell.ipc.anchors import AnchorRefused
from servocell.ipc.build import BUILD
from servocell.ipc.messages import Command
from servocell.ipc.readable import readable
from servocell.ipc.requests import (
    MAX_MESSAGE_BYTES,
    Backend,
    Hello,
    Host,
    Inject,
    Prepare,
    Reply,
    Request,
    Restore,
)

log = logging.getLogger(__name__)

_INLINE_POINTS = 2000  # Handing these to a thread would take longer than checking them.


class Server:
    def __init__(
        self,
        engine: Engine,
        fieldbus: Fieldbus,
        backend: Backend,
        host: Host,
        anchor_folder: Path | None,
    ) -> None:
        self._engine = engine
        self._fieldbus = fieldbus
        self._anchor_folder = anchor_folder
        self._hello = Hello(BUILD, backend, secrets.token_hex(16), 0, host)

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as tasks:
            current: asyncio.Task[None] | None = None
            while True:
                peer, _ = await loop.sock_accept(listener)
                if current:  # The last one may have gone a moment ago.
                    await asyncio.wait([current], timeout=0.1)
                if current and not current.done():
                    peer.close()
                else:
                    current = tasks.create_task(self._converse(peer))

    async def _converse(self, peer: socket.socket) -> None:
        hello, engine = self._hello, self._engine
        hello.connection_id += 1
        with peer:
            await engine.deliver(Report(topic=Topic.CONNECTION, value=hello.connection_id))
            try:
                with suppress(ConnectionError):
                    socket.send_fds(peer, [msgspec.msgpack.encode(hello)], engine.descriptors)
                    while await self._answer_one(peer):
                        pass
            except (ValueError, OSError) as error:
                log.error("dropped rt-control, which broke the protocol: %s", error)
            await engine.deliver(Report(topic=Topic.CONNECTION, value=0))

    async def _answer_one(self, peer: socket.socket) -> bool:
        await readable(peer)
        text, fds, _, _ = socket.recv_fds(peer, MAX_MESSAGE_BYTES, 1)
        try:
            if text:
                reply = await self._answer(msgspec.msgpack.decode(text, type=Request), fds)
                peer.send(msgspec.msgpack.encode(reply))
        finally:
            for fd in fds:
                os.close(fd)
        return bool(text)

    async def _answer(self, request: Request, fds: list[int]) -> Reply:
        match request:
            case Prepare():
                [fd] = fds
                return await self._prepare(request, fd)
            case Restore():
                try:
                    await restore(self._engine, self._fieldbus, self._anchor_folder, request)
                except AnchorRefused as refused:
                    return Reply(
                        refusal=refused.reason,
                        explanation=refused.explanation,
                        axis=refused.axis,
                        changed_field=refused.changed_field,
                    )
                return Reply(forwarded=True)
            case Inject():
                return await self._inject(request)

    async def _prepare(self, request: Prepare, fd: int) -> Reply:
        engine = self._engine
        command = Command.from_buffer_copy(request.command)
        await engine.drained()  # Only a report of ours fills a slot, so a free one now stays so.
        index = [plan.handle for plan in engine.cell.plans].index(0)
        job = (engine.cell, engine.work.slots[index], fd, command.mask, request.points)
        if request.points <= _INLINE_POINTS:
            verdict = plans.stage(*job, request.program_velocity)
        else:
            verdict = await asyncio.to_thread(plans.stage, *job, request.program_velocity)
        violation = plans.violation(verdict)
        if request.check_only or (violation and request.program_velocity is not None):
            return Reply(violation=violation)
        await engine.post(
            Report(
                topic=Topic.PLAN,
                command=command,
                slot=index,
                points=request.points,
                verdict=verdict,
            )
        )
        return Reply(forwarded=True, violation=violation)

    async def _inject(self, request: Inject) -> Reply:
        try:
            self._fieldbus.inject(request.injection)
        except NotImplementedError:
            return Reply(refusal="unknown_operation", explanation="this cell is not a simulation")
        except ValueError as error:
            return Reply(refusal="invalid_injection", explanation=str(error))
        cell = self._engine.cell
        seen = cell.cycle + 4  # by then the drive has acted, and the cycle has heard of it
        await self._engine.until(lambda: cell.recorded >= seen)
        return Reply()
