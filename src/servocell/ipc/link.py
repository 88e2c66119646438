"""rt-control's end of the private channel."""

import asyncio
import mmap
import os
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from servocell.config.compiled import Machine
from servocell.contract.injection import Injection
from servocell.contract.layout import Record, offset_of, size_of
from servocell.ipc.build import BUILD
from servocell.ipc.inventory import InventoryReader
from servocell.ipc.memory import fence, snapshot
from servocell.ipc.messages import (
    COMMAND_SLOTS,
    NOTICE_SLOTS,
    Command,
    CommandRing,
    Inbox,
    News,
    Notice,
    NoticeRing,
)
from servocell.ipc.readable import readable
from servocell.ipc.requests import (
    MAX_MESSAGE_BYTES,
    Hello,
    Inject,
    Prepare,
    Reply,
    Request,
    Restore,
)
from servocell.ipc.ring import RingReader, RingShape
from servocell.ipc.state import Cell

HEARTBEAT_INTERVAL_S = 0.02
_NOTICES = offset_of(Cell, "notices")


class CoreLost(ConnectionError):
    """The core has gone, or will not have us. A request in flight has an unknown outcome."""


class CoreBusy(Exception):
    """The command ring is full, and nothing was sent."""


class CoreLink:
    """One connection to one core. While the event loop runs, it keeps the heartbeat going.

    `on_notice` sees every notice in order, each before the future that waits for it wakes.
    `closed` completes when the link ends, and waiting futures then raise CoreLost.
    """

    def __init__(
        self, sock: socket.socket, hello: Hello, fds: list[int], clock: Callable[[], int]
    ) -> None:
        machine_fd, state_fd, inbox_fd, ring_fd, doorbell_fd = fds
        self.hello = hello
        with mmap.mmap(machine_fd, 0, prot=mmap.PROT_READ) as text:
            self.machine = msgspec.json.decode(text[:], type=Machine)
        self.on_notice: Callable[[Notice], None] = lambda notice: None
        self.lost_notices = 0
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        self._socket = sock
        self._clock = clock
        self._memory = mmap.mmap(state_fd, 0, prot=mmap.PROT_READ)
        self.inventory = InventoryReader(self._memory).read
        self._words = memoryview(self._memory).cast("q")
        self._inbox = Inbox.from_buffer(mmap.mmap(inbox_fd, 0))
        self.telemetry = RingReader(
            RingShape.of(self.machine),
            mmap.mmap(ring_fd, 0, prot=mmap.PROT_READ),
            partial(self._words.__getitem__, offset_of(Cell, "recorded") // 8),  # holds no link
        )
        self._snapshot = Cell.from_buffer_copy(self._memory)
        self._notices_taken = self._word(NoticeRing, "head", _NOTICES)
        self._generation = self.state().generation
        self._sequence = 0
        self._results: dict[int, asyncio.Future[Notice]] = {}
        self._stops: deque[tuple[int, asyncio.Future[Notice]]] = deque()
        self._replies: deque[asyncio.Future[Reply]] = deque()
        self._doorbell = os.dup(doorbell_fd)
        self._loop.add_reader(self._doorbell, self._take_notices)
        self._loop.add_reader(sock, self._take_reply)
        self._beat()

    @classmethod
    async def connect(cls, path: Path, clock: Callable[[], int]) -> "CoreLink":
        """Raises OSError where no core listens or it is taken, ValueError for another build."""
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        fds: list[int] = []
        try:
            sock.connect(str(path))
            await readable(sock)
            text, fds, _, _ = socket.recv_fds(sock, MAX_MESSAGE_BYTES, 5)
            if not text:
                raise CoreLost(f"the core at {path} already has an rt-control")
            hello = msgspec.msgpack.decode(text, type=Hello)
            if hello.build != BUILD:
                raise ValueError(f"the core at {path} is another version; restart both daemons")
            return cls(sock, hello, fds, clock)
        except BaseException:
            sock.close()
            raise
        finally:
            for fd in fds:
                os.close(fd)

    def state(self) -> Cell:
        """A consistent copy of the newest state; the last one if the cycle is stuck mid-step."""
        self._snapshot = snapshot(self._memory) or self._snapshot
        return self._snapshot

    def submit(self, command: Command) -> asyncio.Future[Notice]:
        """Queue a command now, and set its `sequence`. The future gives its RESULT."""
        self._check_open()
        if self._inbox.commands.head - self._word(Cell, "commands_taken") >= COMMAND_SLOTS:
            raise CoreBusy
        result = self._expect(command)
        self._post(self._inbox.commands, command)
        return result

    def send_jog(self, command: Command) -> None:
        """Replace the jog input. `state().jog.update_reason` shows what became of it."""
        self._check_open()
        self._stamp(command)
        self._post(self._inbox.jog, command)

    def stop(self) -> asyncio.Future[Notice]:
        """End the grant and inhibit now. The future completes once that frame has been sent."""
        self._check_open()
        self._inbox.stop_id += 1
        self._stops.append((self._inbox.stop_id, self._loop.create_future()))
        return self._stops[-1][1]

    async def prepare(
        self,
        command: Command,
        plan_fd: int,
        points: int,
        program_velocity: list[float] | None = None,
        check_only: bool = False,
    ) -> tuple[Reply, Notice | None]:
        """See Prepare. The caller still owns the descriptor."""
        return await self._forward(
            command, lambda raw: Prepare(raw, points, program_velocity, check_only), plan_fd
        )

    async def restore(
        self, command: Command, pair_id: str, pair_revision: int
    ) -> tuple[Reply, Notice | None]:
        """See Restore. Home is valid by the time of an accepted RESULT."""
        return await self._forward(command, lambda raw: Restore(raw, pair_id, pair_revision))

    async def inject(self, injection: Injection) -> Reply:
        return await self._ask(Inject(injection))

    def close(self) -> None:
        if self.closed.done():
            return
        self._heartbeat.cancel()
        self._loop.remove_reader(self._doorbell)
        self._loop.remove_reader(self._socket)
        os.close(self._doorbell)
        self._socket.close()
        self.closed.set_result(None)
        waiting: list[asyncio.Future[Any]] = [*self._results.values(), *self._replies]
        for future in waiting + [stop for _, stop in self._stops]:
            if not future.done():
                future.set_exception(CoreLost("the core has gone"))
                future.exception()  # Its caller may have stopped waiting, which is no error.

    def _check_open(self) -> None:
        if self.closed.done():
            raise CoreLost("the core has gone")

    def _word(self, record: type[Record], field: str, base: int = 0) -> int:
        return self._words[(base + offset_of(record, field)) // 8]

    def _beat(self) -> None:
        self._inbox.heartbeat_ns = self._clock()
        self._heartbeat = self._loop.call_later(HEARTBEAT_INTERVAL_S, self._beat)

    def _stamp(self, command: Command) -> None:
        command.issued_ns = self._inbox.heartbeat_ns = self._clock()
        command.connection_id = self.hello.connection_id
        command.generation = self._generation

    def _expect(self, command: Command) -> asyncio.Future[Notice]:
        self._stamp(command)
        command.sequence = self._sequence = self._sequence + 1
        result = self._results[command.sequence] = self._loop.create_future()
        return result

    @staticmethod
    def _post(ring: CommandRing, command: Command) -> None:
        ring.entries[ring.head % COMMAND_SLOTS] = command
        fence()
        ring.head += 1

    async def _forward(
        self, command: Command, request: Callable[[bytes], Request], *fds: int
    ) -> tuple[Reply, Notice | None]:
        result = self._expect(command)
        try:
            reply = await self._ask(request(bytes(command)), *fds)
            return reply, await result if reply.forwarded else None
        finally:
            self._results.pop(command.sequence, None)

    def _ask(self, request: Request, *fds: int) -> asyncio.Future[Reply]:
        self._check_open()
        try:
            socket.send_fds(self._socket, [msgspec.msgpack.encode(request)], fds)
        except BlockingIOError:
            raise CoreBusy from None
        except OSError as error:
            self.close()
            raise CoreLost("the core has gone") from error
        self._replies.append(self._loop.create_future())
        return self._replies[-1]

    def _take_reply(self) -> None:
        text = b""
        with suppress(ConnectionError):
            text = self._socket.recv(MAX_MESSAGE_BYTES)
        if not text:
            self._take_notices()
            self.close()
        elif not (waiting := self._replies.popleft()).done():
            waiting.set_result(msgspec.msgpack.decode(text, type=Reply))

    def _take_notices(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self._doorbell)
        first, head = self._notices_taken, self._word(NoticeRing, "head", _NOTICES)
        fence()
        entries = _NOTICES + offset_of(NoticeRing, "entries")
        notices = [
            Notice.from_buffer_copy(self._memory, entries + n % NOTICE_SLOTS * size_of(Notice))
            for n in range(max(first, head - NOTICE_SLOTS), head)
        ]
        fence()
        self._notices_taken = head
        self.lost_notices = max(
            0, self._word(NoticeRing, "written", _NOTICES) + 1 - NOTICE_SLOTS - first
        )
        if self.lost_notices:
            self.close()  # We no longer know what the core did, so start afresh, inhibited.
            return
        for notice in notices:
            self._deliver(notice)

    def _deliver(self, notice: Notice) -> None:
        self._generation = notice.generation
        self.on_notice(notice)
        waiting = []
        if notice.kind == News.RESULT and notice.sequence in self._results:
            waiting.append(self._results.pop(notice.sequence))
        while notice.kind == News.STOPPED and self._stops and self._stops[0][0] <= notice.value:
            waiting.append(self._stops.popleft()[1])
        for future in waiting:
            if not future.done():
                future.set_result(notice)
