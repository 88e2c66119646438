"""The live bus: admitted, brought up, watched, and brought back after a loss."""

import asyncio
import ctypes
import logging
import select
from contextlib import ExitStack, closing
from typing import Any

from msgspec.structs import replace

from servocell.bus.ethercat import controller
from servocell.bus.ethercat.interface import cyclic_socket
from servocell.bus.ethercat.mailbox import MailboxThread
from servocell.bus.ethercat.routing import devices
from servocell.bus.ethercat.segment import Segment
from servocell.bus.ethercat.slave import AlStatus, BusError, Slave
from servocell.bus.ethercat.topology import admit
from servocell.bus.ethercat.wire import Wire
from servocell.config.compiled import Machine
from servocell.contract.codes import AlState, Fault, MasterState
from servocell.contract.injection import Injection
from servocell.core.bringup import BringUp, exchange_trouble
from servocell.core.engine import Engine
from servocell.core.fieldbus import listed
from servocell.ipc.inventory import Inventory

log = logging.getLogger(__name__)

_VERIFY_TIMEOUT_S = 20.0
_PARTING_S = 0.25
_POLL_S = 0.02
_SURVEY_INTERVAL_S = 0.5
_SILENCE_S = 2.0  # with every slave in OP, yet no good exchange
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 4.0
_LOST_FRAMES = (
    "more frames were lost or late than bus.lost_frames allows; "
    "check the cables and their shields, and run 'rtctl hostcheck'"
)


class LiveBus(MailboxThread):
    """Making one takes the interface and scans it, so that a wrong bus is refused at once."""

    def __init__(self, machine: Machine, interface: str) -> None:
        self._machine, self._devices = machine, devices(machine)
        self._inventory = Inventory()
        with ExitStack() as undo:
            segment = undo.enter_context(Segment(interface))
            if problem := admit(machine, segment.slaves).problem:
                raise BusError(f"{interface}: {problem}")
            self._admitted = segment.slaves
            fd = undo.enter_context(closing(cyclic_socket(interface))).fileno()
            self._undo = undo.pop_all()
        super().__init__(segment)
        self.bus = Wire(live=True, socket=fd, poll=select.POLLIN << 32 | fd, state=MasterState.INIT)
        record: Any = self.bus
        self.bus.address = ctypes.addressof(record)

    async def start(self, engine: Engine) -> float:
        log.info("bringing up %d slaves on %s", len(self._devices), self.segment.interface)
        await BringUp(engine, self).run()
        self._judge(engine, await self.call(self.segment.survey), active=True)
        return _VERIFY_TIMEOUT_S

    async def maintain(self, engine: Engine) -> None:
        """Nothing is resumed: the cycle has latched its fault, and only a reset clears that."""
        while True:
            problem = await self._watch(engine)
            self.bus.state = MasterState.ERROR
            log.error("the bus is down: %s", problem)
            self._publish(engine, problem=problem)
            await self.park(engine)
            await self._recover(engine)
            self._publish(engine, obstacle="")
            log.warning("the bus is back; reset the fault, then restore the anchors or Home")

    async def park(self, engine: Engine) -> None:
        """Brakes get time to close. Frames go on until the SDO in flight, if any, has returned."""
        if self.bus.state >= MasterState.PREOP:
            brakes_ms = [axis.brake.hold_delay_ms for axis in self._machine.axes if axis.brake]
            await asyncio.sleep(_PARTING_S + max(brakes_ms, default=0) / 1000)
            await self.call(controller.leave_op, self.segment.port, self._devices)
            self.bus.state = MasterState.INIT

    def inject(self, injection: Injection) -> None:
        raise NotImplementedError

    def close(self) -> None:
        super().close()
        self._undo.close()

    async def _watch(self, engine: Engine) -> str:
        """Until something is wrong. The cycle's frames say when to look, and a survey says what."""
        loop, wire, cell = asyncio.get_running_loop(), self.bus, engine.cell
        seen, surveyed, ready = None, 0.0, loop.time()
        while True:
            signs = wire.slaves_seen, wire.summary, cell.bus.ready
            if signs != seen or loop.time() - surveyed > _SURVEY_INTERVAL_S:
                slaves = await self.call(self.segment.survey)
                seen, surveyed = signs, loop.time()
                if problem := self._judge(engine, slaves, active=True):
                    return problem
            if cell.bus.ready:
                ready = loop.time()
                latch = cell.latches[Fault.DRIVE_READINESS]
                if not cell.fault_mask:
                    self._publish(engine, problem="")
                elif latch.mask and latch.axis < 0 and not self._inventory.problem:
                    self._publish(engine, problem=_LOST_FRAMES)
            elif loop.time() - ready > _SILENCE_S:
                return exchange_trouble(engine)
            await asyncio.sleep(_POLL_S)

    async def _recover(self, engine: Engine) -> None:
        """Slaves are reset only once the right ones are all there again."""
        pause_s = _FIRST_RETRY_S
        while True:
            await asyncio.sleep(pause_s)
            try:
                if not (obstacle := self._judge(engine, await self.call(self.segment.survey))):
                    pause_s = min(2 * pause_s, _LAST_RETRY_S)
                    await self._restart(engine)
                    return
            except BusError as error:
                obstacle = str(error)
                await self.park(engine)
            if obstacle not in (self._inventory.obstacle, self._inventory.problem):
                log.error("the bus is still down: %s", obstacle)
            self._publish(engine, obstacle=obstacle)

    async def _restart(self, engine: Engine) -> None:
        for index, axis in enumerate(self._machine.axes):
            if await self.call(self.segment.has_restarted, axis.slave_position):
                engine.cell.facts[index].needs_power_cycle = False
        if problem := self._judge(engine, await self.call(self.segment.scan)):
            raise BusError(problem)
        await BringUp(engine, self).run()

    def _judge(self, engine: Engine, slaves: list[Slave], active: bool = False) -> str:
        """Publish what is on the bus, and say what is wrong with it."""
        admission = admit(self._machine, slaves, self._admitted, active)
        self._publish(
            engine,
            reason=admission.reason,
            reason_position=admission.position,
            held_slaves=[listed(each) for each in admission.findings if each.disposition != "axis"],
        )
        fallen = []
        for index, device in enumerate(self._devices):
            status = slaves[device.position].status if device.position < len(slaves) else AlStatus()
            self.bus.al_states[index] = status.al_state
            if active and (status.state != AlState.OP or status.error):
                fallen.append((device.position, f"{device} {status.fall}"))
        return admission.problem or min(fallen, default=(0, ""))[1]

    def _publish(self, engine: Engine, **changes: object) -> None:
        inventory = replace(self._inventory, **changes)
        if inventory != self._inventory:
            self._inventory = inventory
            engine.publish(inventory)
