"""Virtual time: an event loop that runs the cycle whenever it would otherwise sleep."""

import asyncio
import math
import selectors
import tempfile
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import msgspec

from servocell.contract.layout import dtype_of
from servocell.contract.telemetry import CycleRecord
from servocell.core.daemon import Settings, operate
from servocell.core.engine import Engine
from servocell.core.fieldbus import SimulatedFieldbus
from servocell.ipc.anchors import anchor_folder
from servocell.ipc.requests import Host
from servocell.ipc.ring import RingReader, RingShape

START_NS = 1_000_000_000_000
PATIENCE_NS = 1_000_000_000_000


class _Selector(selectors.DefaultSelector):
    def __init__(self):
        super().__init__()
        self.now_ns = START_NS
        self.engines = []

    def select(self, timeout=None):
        ready = super().select(0)
        if ready or timeout == 0:
            return ready
        if timeout is None:
            return super().select(5) or self._give_up()
        if self.now_ns > START_NS + PATIENCE_NS:
            self._give_up()
        until_ns = self.now_ns + math.ceil(timeout * 1e9)
        for engine in self.engines:
            notices = engine.cell.notices.head
            engine.pace.until_ns = until_ns
            engine.run()
            if engine.cell.notices.head != notices:
                until_ns = max(self.now_ns, engine.cell.now_ns)
        self.now_ns = until_ns
        return super().select(0)

    def _give_up(self):
        self.now_ns = START_NS
        raise TimeoutError("the test waits for something that never happens")


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.timeline = _Selector()
        super().__init__(self.timeline)

    def time(self):
        return self.timeline.now_ns / 1e9

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def clock():
    return asyncio.get_running_loop().timeline.now_ns


class VirtualCore:
    clock = staticmethod(clock)

    def __init__(self, engine, simulation, socket):
        self.engine, self.simulation, self.socket = engine, simulation, socket
        self.machine, self.cell = engine.machine, engine.cell
        self._ring = RingReader(RingShape.of(self.machine), engine.ring, lambda: self.cell.recorded)

    def records(self, after=0):
        """Telemetry since that cycle, as a structured array."""
        return self._ring.read(after, 10**9).records.view(dtype_of(CycleRecord))[:, 0]

    def stall(self, seconds):
        """Make the next cycle wake this late."""
        self.engine.pace.stall_ns = round(seconds * 1e9)


@asynccontextmanager
async def virtual_core(machine, *, backend="simulation", socket=None, anchors=None, before=None):
    """A ready core. `before(simulation)` runs ahead of its first cycle.

    With an anchor folder (default: ROSIE_RT_ANCHOR_DIR) the drives outlive it, as in the daemon.
    """
    retention_ms = min(machine.telemetry_retention_ms, machine.cycle_ns // 100)
    machine = msgspec.structs.replace(machine, telemetry_retention_ms=retention_ms)
    anchors = anchors or anchor_folder(backend)
    if anchors:
        anchors.mkdir(parents=True, exist_ok=True)
    state_file = anchors and anchors / "simulation.state"
    timeline = asyncio.get_running_loop().timeline
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(SimulatedFieldbus(machine, state_file, backend == "simulation")) as simulation,
        closing(Engine(machine, simulation.bus)) as engine,
    ):
        if before:
            before(simulation)
        engine.pace.virtual = True
        engine.pace.next_ns = timeline.now_ns + machine.cycle_ns
        timeline.engines.append(engine)
        socket = socket or Path(folder, "core.sock")
        host = Host(0, "0", {"cycle": False, "housekeeping": False}, False, 0)
        settings = Settings(backend, socket)
        task = asyncio.create_task(operate(engine, simulation, settings, host, anchors))
        try:
            await engine.until(lambda: (socket.exists() and engine.cell.cycle) or task.done())
            yield VirtualCore(engine, simulation, socket)
        finally:
            task.cancel()
            try:
                with suppress(asyncio.CancelledError):
                    await task
            finally:
                timeline.engines.remove(engine)
