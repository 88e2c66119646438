"""Taking admitted slaves from PREOP to OP, while the cycle runs."""

import asyncio
import logging
from collections.abc import Callable

from msgspec.structs import replace

from servocell.bus.ethercat import controller
from servocell.bus.ethercat.datagram import AL_ERROR
from servocell.bus.ethercat.mailbox import MailboxThread
from servocell.bus.ethercat.parameters import MappingMismatch, NotAccepted, Parameters
from servocell.bus.ethercat.routing import Device, devices, route
from servocell.bus.ethercat.sii import Eeprom
from servocell.bus.ethercat.slave import AlStatus, BusError
from servocell.bus.ethercat.topology import MAX_SLAVES
from servocell.bus.mailbox import SdoAbort
from servocell.config.compiled import Machine
from servocell.contract.codes import AlState, MasterState
from servocell.core.engine import Engine
from servocell.ipc.memory import fence

log = logging.getLogger(__name__)

_MIN_WATCHDOG_NS = 100_000_000
_CYCLE_TIMEOUT_S = 5.0
_NEUTRAL_FRAMES = 10
_POLL_S = 0.02
_POLLS_PER_RETRY, _POLLS_PER_REMINDER = 5, 50
_HELD_STATES = AlState.INIT | AlState.PREOP | AL_ERROR
# Refusals that more well-timed frames may cure.
_PASSING_CODES = {0x18, 0x19, 0x1A, 0x1B, 0x2B, 0x2C, 0x2D, 0x32, 0x33, 0x34}
_SIZE_CODES = {0x17, 0x1D, 0x1E, 0x24, 0x25}
_OUTPUT_CODES = {0x17, 0x1D, 0x1F}


def watchdog_ns(machine: Machine) -> int:
    """Longer than any silence that the cycle itself would ride through."""
    bus = machine.bus
    if bus.bringup.disable_output_watchdog:
        return 0
    lost_ns = min(bus.lost_frames_in_a_row * machine.cycle_ns, bus.lost_frames_span_ns)
    return max(_MIN_WATCHDOG_NS, machine.max_cycle_lateness_ns + lost_ns + 2 * machine.cycle_ns)


class BringUp:
    """One attempt, on a segment that has just been scanned. It raises BusError."""

    def __init__(self, engine: Engine, mailbox: MailboxThread) -> None:
        self._engine, self._machine, self._wire = engine, engine.machine, engine.wire
        self._mailbox, self._call = mailbox, mailbox.call
        self._segment, self._port = mailbox.segment, mailbox.segment.port
        self._settings = engine.machine.bus.bringup
        self._devices = devices(engine.machine)
        self._synced = [
            device
            for device in self._devices
            if device.ethercat.dc_assign_activate and not self._settings.no_dc
        ]

    async def run(self) -> None:
        wire, settings = self._wire, self._settings
        self._check_slaves()
        await asyncio.sleep(settings.startup_passive_ms / 1000)
        for index, device in enumerate(self._devices):
            try:
                await self._set_parameters(index, device)
            except (SdoAbort, NotAccepted) as failure:
                raise BusError(f"{device}: {failure}") from None
            except MappingMismatch as mismatch:
                raise BusError(f"{device}: {mismatch}; compare with 'rtctl inventory'") from None
        await self._start_frames()
        await self._start_sync()
        await self._reach(AlState.SAFEOP, settings.preop_safeop_timeout_ms)

        # The cycle now reads each position, and sends it back as the target.
        wire.state = MasterState.SAFEOP
        if not await self._soon(lambda: self._engine.work.image.outputs_valid):
            raise BusError(f"the slaves are in SAFEOP, but {exchange_trouble(self._engine)}")
        await self._replies(_NEUTRAL_FRAMES)
        await self._reach(AlState.OP, settings.safeop_op_timeout_ms)
        wire.state = MasterState.OP
        if not await self._soon(lambda: self._engine.cell.bus.ready):
            raise BusError(f"the slaves reached OP, but {exchange_trouble(self._engine)}")

    def _check_slaves(self) -> None:
        for device in self._devices:
            slave = self._segment.slaves[device.position]
            if slave.status.state != AlState.PREOP:
                raise BusError(self._stuck(device, AlState.PREOP, slave.status))
            if device in self._synced and not slave.has_dc:
                raise BusError(
                    f"{device} has no distributed clock; set dc_assign_activate = 0 in its profile"
                )

    async def _set_parameters(self, index: int, device: Device) -> None:
        bus = device.ethercat
        whole = self._mailbox.download_whole if bus.complete_access else None
        parameters = Parameters(self._mailbox, device.position, whole)
        if index == len(self._machine.axes):
            await self._check_terminal(device, parameters)
            return
        await parameters.write_mapping(bus, self._settings.explicit_pdo_config)
        for write in await parameters.write_startup(self._machine.axes[index]):
            if write.needs_power_cycle:
                self._engine.cell.facts[index].needs_power_cycle = True
                log.warning(
                    "%s: %s has changed; switch it off and on, then Home", device, write.key
                )
        await parameters.write_period(self._machine.cycle_ns)

    async def _check_terminal(self, device: Device, parameters: Parameters) -> None:
        """Terminals name their bits in many ways, and most have no mailbox. The sizes must fit."""
        bus, position = device.ethercat, device.position
        for what, sync, size in (
            ("outputs", bus.rx_sync, bus.output_bytes),
            ("inputs", bus.tx_sync, bus.input_bytes),
        ):
            has_coe = self._segment.slaves[position].has_coe
            bits = await parameters.assigned_bits(sync) if has_coe else 0
            bits = bits or await self._call(Eeprom(self._port, position).pdo_bits, sync)
            if (live := (bits + 7) // 8) not in (0, size):
                raise MappingMismatch(f"it has {live} bytes of {what}, but its profile has {size}")

    async def _start_frames(self) -> None:
        slaves, sii = self._segment.slaves, self._segment.sii
        clocks = [slave.position for slave in slaves if slave.has_dc] if self._synced else []
        hold = self._machine.bus.unknown_slaves == "hold"
        with_others = hold or len(slaves) > len(self._devices)
        members = [
            device._replace(ethercat=replace(device.ethercat, separate_read_write=True))
            if sii[device.position].refuses_lrw
            else device
            for device in self._devices
        ]
        plan, routes = route(members, clocks[0] if clocks else None, with_others)
        plan.held_states = _HELD_STATES if with_others else 0
        plan.min_slaves = len(self._devices) if hold else len(slaves)
        plan.max_slaves = MAX_SLAVES if hold else len(slaves)
        watchdog = watchdog_ns(self._machine)
        for device, way in zip(members, routes, strict=True):
            own = sii[device.position]
            await self._call(controller.map_process_data, self._port, device, own, way, watchdog)
        if clocks:
            await self._call(self._segment.measure_delays)
            await self._call(controller.compensate_drift, self._port, clocks)
        self._wire.plan = plan
        fence()
        self._wire.state = MasterState.PREOP
        await self._replies(1)

    async def _start_sync(self) -> None:
        clock, cycle_ns = self._engine.cell.clock, self._machine.cycle_ns
        wait_s = self._settings.wait_before_safeop_ms / 1000
        if self._synced and not await self._soon(lambda: clock.locked):
            if not clock.host_ns:
                raise BusError("the reference clock does not answer; check the first slave")
            log.warning("the cycle is not steady against the bus's clock; run 'rtctl hostcheck'")
        for device in self._synced:
            await self._call(controller.start_sync, self._port, device, cycle_ns, clock.time_ns)
            wait_s = max(wait_s, (controller.SYNC_LEAD_NS + 2 * cycle_ns) / 1e9)
        await asyncio.sleep(wait_s)

    async def _reach(self, state: AlState, timeout_ms: int) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout_ms / 1000
        before = AlState.PREOP if state == AlState.SAFEOP else AlState.SAFEOP
        refusals: dict[int, AlStatus] = {}
        for device in self._devices:
            await self._call(self._port.request, device.position, state)
        polls = 0
        while True:
            await asyncio.sleep(_POLL_S)
            polls += 1
            arrived = True
            for index, device in enumerate(self._devices):
                status = await self._call(self._port.status, device.position)
                self._wire.al_states[index] = status.al_state
                if status.state == state and not status.error:
                    continue
                arrived = False
                if status.error or status.code:
                    refusals[index] = status
                if status.error and await self._give_way(device, status):
                    await self._ask_again(device, status, state)
                    continue
                final = status.error and status.code not in _PASSING_CODES
                if final or status.state < before or loop.time() > deadline:
                    waited = "" if loop.time() <= deadline else f" within {timeout_ms} ms"
                    raise BusError(self._stuck(device, state, refusals.get(index, status), waited))
                if polls % (_POLLS_PER_RETRY if status.error else _POLLS_PER_REMINDER) == 0:
                    await self._ask_again(device, status, state)
            if arrived:
                return

    async def _ask_again(self, device: Device, status: AlStatus, state: AlState) -> None:
        """A refusal is acknowledged first, and a slow slave gets time to take that in."""
        if status.error:
            await self._call(self._port.request, device.position, status.state, True)
            for _ in range(_POLLS_PER_REMINDER):
                await asyncio.sleep(_POLL_S)
                if not (await self._call(self._port.status, device.position)).error:
                    break
        await self._call(self._port.request, device.position, state)

    async def _give_way(self, device: Device, status: AlStatus) -> bool:
        """Whether the slave may have refused the watchdog's trigger, which is now taken back."""
        sii = self._segment.sii[device.position]
        if status.state != AlState.PREOP or status.code not in _OUTPUT_CODES:
            return False
        if dropped := await self._call(controller.drop_watchdog_trigger, self._port, device, sii):
            log.warning(
                "%s is tried without the sync manager's watchdog; if it starts, check that it "
                "switches off by itself when its cable is pulled",
                device,
            )
        return dropped

    def _stuck(self, device: Device, wanted: AlState, status: AlStatus, waited: str = "") -> str:
        advice, bus = status.advice, device.ethercat
        if status.code in _SIZE_CODES:
            slave = self._segment.slaves[device.position]
            advice = (
                f"its profile has {bus.output_bytes} bytes of outputs and {bus.input_bytes} of "
                f"inputs, its EEPROM {slave.output_bytes or 0} and {slave.input_bytes or 0}; "
                f"{advice}"
            )
        elif waited and not status.code:
            advice = (
                "it gives AL status code 0x0000 (no error), so it may still be waiting for sync; "
                "run 'rtctl hostcheck', or allow more time in bus_bringup"
            )
        return f"{device} did not reach {wanted.name}{waited}: it is in {status}; {advice}"

    async def _replies(self, count: int) -> None:
        enough = self._wire.replies + count
        if not await self._soon(lambda: self._wire.replies >= enough):
            raise BusError(exchange_trouble(self._engine))

    async def _soon(self, condition: Callable[[], object]) -> bool:
        try:
            await asyncio.wait_for(self._engine.until(condition), _CYCLE_TIMEOUT_S)
        except TimeoutError:
            return False
        return True


def exchange_trouble(engine: Engine) -> str:
    """For a bus whose slaves all look well, and whose frames do not."""
    bus = engine.cell.bus
    if not bus.wkc_actual:
        return (
            "the cycle's frames do not come back within a cycle; check the cables, "
            "run 'rtctl hostcheck', or raise cycle_ns"
        )
    return (
        f"the working counter is {bus.wkc_actual}, not {bus.wkc_expected}; "
        "try separate_read_write or overlapping_map in the drives' profiles"
    )
