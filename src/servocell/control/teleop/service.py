"""The paths that the cell listens on, and the one link that may use them."""

import asyncio
import logging
import math
import os
import secrets
import socket
from collections import Counter
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from pathlib import Path as FilePath
from typing import Any

from servocell.contract.reasons import Reason, Refusal
from servocell.contract.wire import ExtRequest
from servocell.contract.wire.teleop import (
    UNAUTHORISED,
    UNAVAILABLE,
    AdmittedCommand,
    TeleopLink,
    TeleopStatus,
)
from servocell.control.authority import Authority
from servocell.control.core import Core
from servocell.control.jog import JogLane
from servocell.control.principal import RECHECK, Recheck
from servocell.control.teleop.link import Link, Surroundings
from servocell.control.teleop.settings import TeleopError, TeleopSettings
from servocell.ipc.ownership import owned_socket
from servocell.teleop.admission import ControlSession
from servocell.teleop.endpoints import Factory
from servocell.teleop.paths import MAX_DATAGRAM_BYTES, Path, Slot
from servocell.teleop.paths.memory import MemoryPath
from servocell.teleop.paths.opening import listen
from servocell.teleop.paths.udp import UdpPath
from servocell.teleop.safety import SafetyEvents
from servocell.teleop.samples import Ending, Rejected, Verdict
from servocell.teleop.sealing import prefix_of
from servocell.teleop.worker import Worker

RECHECK_S = 0.25
RECHECK_PATIENCE_S = 5
LINGER_NS = 1_000_000_000  # An ended link keeps saying why, as any one datagram may be lost.

# Healthy paths cause some of these, and strangers the rest. They must push no event out.
_ONLY_COUNTED = {
    Verdict.ADMITTED,
    Verdict.DUPLICATE,
    Verdict.OUT_OF_ORDER,
    Verdict.UNAUTHENTIC,
    Verdict.REPLAYED,
}
_log = logging.getLogger(__name__)


class Teleop:
    """Raises TeleopError for a bad set-up. `door` is where a local sender brings shared memory."""

    def __init__(
        self,
        settings: TeleopSettings,
        door: FilePath,
        core: Core,
        authority: Authority,
        lane: JogLane,
    ) -> None:
        profile = settings.profile(core.machine.max_jog_input_age_ns)
        self._core = core
        self._loop = asyncio.get_running_loop()
        self._control = ControlSession(profile, secrets.randbits(64))
        self._events = SafetyEvents(profile.safety_events)
        self._verdicts: Counter[Verdict] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._link: Link | None = None
        self._memory = MemoryPath(str(door.absolute()))
        self._around = Surroundings(
            core,
            authority,
            lane,
            settings,
            profile,
            Factory(profile),
            self._control,
            self._spawn,
            self._record,
        )
        with ExitStack() as undo:
            self._network = [_listening(address, undo) for address in settings.listen]
            self._door = undo.enter_context(owned_socket(door, socket.SOCK_DGRAM))
            self.worker = Worker(profile, self._network, self._memory, self._take, self._shut_down)
            readers = {path.fileno(): self.worker.turn for path in self._network}
            for descriptor, serve in (readers | {self._door.fileno(): self._answer_door}).items():
                self._loop.add_reader(descriptor, serve)
                undo.callback(self._loop.remove_reader, descriptor)
            self._listening = undo.pop_all()
        self._filter(secrets.randbits(32))
        core.listeners.append(lambda notice: self._link.hear(notice) if self._link else None)

    async def open(self, request: ExtRequest) -> TeleopLink:
        """It replaces any link that there was."""
        around, recheck = self._around, RECHECK.get()
        self._core.require_axes(request.axis_mask, Reason.INVALID_AXIS_MASK)
        if request.timestamps and not around.settings.clock_error_ns:
            why = "this cell trusts no sender's timestamps, as it has no --teleop-clock-error-ms"
            raise Refusal(UNAVAILABLE, why)
        if recheck and (why := await _objection(recheck)):
            raise Refusal(UNAUTHORISED, why)
        if not self.worker.running:
            raise Refusal(UNAVAILABLE, "teleoperation stopped at a fault; see rt-control's log")
        around.authority.check(request)  # The grant may have ended during the recheck.
        self._drop_link()
        paths = self._network if recheck else [*self._network, self._memory]
        self._link = link = Link(around, request, paths)
        self._filter(link.opening.id)
        self._spawn(self._keep_observing(link))
        if recheck:
            self._spawn(self._keep_checking(link, recheck))
        return link.opening

    def close(self, link: int) -> None:
        if self._link and self._link.opening.id == link:
            self._drop_link()

    def status(self) -> TeleopStatus:
        return TeleopStatus(
            running=self.worker.running,
            linked=bool(self._link and not self._link.ending),
            paths=[path.name for path in self._network],
            epoch=self._control.epoch,
            verdicts={verdict.name.lower(): self._verdicts[verdict] for verdict in Verdict},
            history=[
                AdmittedCommand(one.epoch, one.stream, one.sequence, one.kind.name.lower(), *times)
                for one, *times in self._control.history
            ],
            safety_events=list(self._events.kept),
            safety_events_dropped=self._events.dropped,
        )

    def _take(self, path: Path, slot: Slot) -> None:
        link = self._link
        verdict = link.context.run(link.take, path, slot) if link else Verdict.UNAUTHENTIC
        self._verdicts[verdict] += 1
        if verdict not in _ONLY_COUNTED:
            self._record("rejected", verdict.name.lower())

    def _answer_door(self) -> None:
        """Memory is mapped only if it comes with a datagram that the link's own key has sealed."""
        slot, descriptors = Slot(), list[int]()
        try:
            datagram, descriptors, _, _ = socket.recv_fds(self._door, MAX_DATAGRAM_BYTES, 2)
            slot.buffer[: len(datagram)] = datagram
            slot.fill(len(datagram), None)
            if not self._link:
                raise Rejected(Verdict.UNAUTHENTIC)
            self._link.reader.read(self._memory, slot)
            memory, bell = descriptors
            self._detach_memory()
            self._memory.attach(memory, bell)
            self._loop.add_reader(self._memory.fileno(), self._hear_bell)
        except Rejected as rejected:
            self._verdicts[rejected.verdict] += 1
        except (OSError, ValueError):
            self._verdicts[Verdict.MALFORMED] += 1
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _hear_bell(self) -> None:
        self.worker.turn()
        if self._memory.hung_up:
            self._detach_memory()

    async def _keep_observing(self, link: Link) -> None:
        clock, permits = self._core.clock, self._control.permits
        refresh_ns = self._around.profile.timing.refresh_ns
        while link is self._link:
            if link.ending and clock() > link.ended_ns + LINGER_NS:
                self._drop_link()
                return
            link.observe()
            due_ns = permits.due_ns if permits.due_ns > clock() else clock() + refresh_ns
            while (left_ns := due_ns - clock()) > 0:  # uvloop's timers count whole milliseconds.
                await asyncio.sleep(math.ceil(left_ns / 1e6) / 1e3)

    async def _keep_checking(self, link: Link, recheck: Recheck) -> None:
        while not link.ending:
            if why := await _objection(recheck):
                link.retire(Ending.UNAUTHORISED, why)
            await asyncio.sleep(RECHECK_S)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and isinstance(fault := task.exception(), Exception):
            self.worker.stop(fault)

    def _shut_down(self, fault: Exception | None) -> None:
        """The worker's one way out, whether rt-control is leaving or something has failed."""
        with self._listening, suppress(Exception):  # The fault may be in the link's last words.
            if fault:
                _log.error("teleoperation has stopped at a fault", exc_info=fault)
                if self._link:
                    self._link.retire(Ending.PROCESSING_FAULT, repr(fault))
            self._drop_link()

    def _drop_link(self) -> None:
        link, self._link = self._link, None
        try:
            if link:
                link.context.copy().run(link.close)
        finally:
            self._detach_memory()
            for path in self._network:
                path.peer = None

    def _detach_memory(self) -> None:
        if self._memory.peer:
            self._loop.remove_reader(self._memory.fileno())
        self._memory.close()

    def _filter(self, link: int) -> None:
        for path in self._network:
            if isinstance(path, UdpPath):
                path.accept_only(prefix_of(link))

    def _record(self, kind: str, detail: str) -> None:
        self._events.add(kind, self._core.clock(), self._control.epoch, detail)


def _listening(address: str, undo: ExitStack) -> Path:
    try:
        path = listen(address)
    except (ValueError, OSError) as error:
        raise TeleopError(f"--teleop-listen {address}: {error}") from None
    undo.callback(path.close)
    return path


async def _objection(recheck: Recheck) -> str:
    try:
        async with asyncio.timeout(RECHECK_PATIENCE_S):
            return await recheck()
    except TimeoutError:
        return f"the certificate could not be checked within {RECHECK_PATIENCE_S} s"
