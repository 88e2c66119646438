"""rt-core from start to finish: compile, cycle, serve, and leave the drives off."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from servocell.bus.simulation import Simulation
from servocell.config.compiled import Machine
from servocell.core.engine import Engine
from servocell.core.host import start_cycle
from servocell.core.housekeeping import keep_house
from servocell.core.plans import load_admission
from servocell.core.server import Server
from servocell.cycle.workspace import Report, Topic
from servocell.ipc.anchors import anchor_folder
from servocell.ipc.ownership import owned_socket
from servocell.ipc.requests import Backend, Host

log = logging.getLogger(__name__)

_VERIFY_TIMEOUT_S = 2.0
_PARTING_CYCLES = 10


def run_core(machine: Machine, backend: Backend, socket_path: Path) -> None:
    """Until SIGINT, SIGTERM or SIGHUP. Raises OSError if it cannot start or go on."""
    anchors = anchor_folder(backend)
    state_file = None
    if anchors and backend == "simulation":  # Anchors are no use unless the drives remember too.
        anchors.mkdir(mode=0o700, parents=True, exist_ok=True)
        state_file = anchors / "simulation.state"
    with (
        closing(Simulation(machine, state_file, backend == "simulation")) as simulation,
        closing(Engine(machine, simulation.bus)) as engine,
    ):
        with _progress():
            engine.load()
            load_admission()
        gc.freeze()  # Numba leaves a great many objects, and collecting them would hold up Home.
        asyncio.run(_run(engine, simulation, backend, socket_path, anchors))
    if error := engine.pace.sleep_error:
        raise OSError(f"the cycle could not sleep: {os.strerror(error)}")


async def operate(
    engine: Engine,
    simulation: Simulation,
    backend: Backend,
    host: Host,
    socket_path: Path,
    anchors: Path | None,
) -> None:
    """Everything beside the cycle, until cancelled. The socket appears once the cell is ready."""
    cell = engine.cell
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_house(engine, simulation))
        with suppress(TimeoutError):
            async with asyncio.timeout(_VERIFY_TIMEOUT_S if backend == "simulation" else 0):
                await engine.until(lambda: cell.verified_mask == cell.all_axes or cell.fault_mask)
        with owned_socket(socket_path, socket.SOCK_SEQPACKET, 0o600) as listener:
            await Server(engine, simulation, backend, host, anchors).serve(listener)


async def _run(
    engine: Engine,
    simulation: Simulation,
    backend: Backend,
    socket_path: Path,
    anchors: Path | None,
) -> None:
    loop = asyncio.get_running_loop()
    ending = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        loop.add_signal_handler(number, ending.set)
    thread, host = start_cycle(engine, lambda: loop.call_soon_threadsafe(ending.set))
    work = asyncio.create_task(operate(engine, simulation, backend, host, socket_path, anchors))
    work.add_done_callback(lambda _: ending.set())
    try:
        await ending.wait()
        work.cancel()
        with suppress(asyncio.CancelledError):
            await work
    except* OSError as errors:
        raise errors.exceptions[0] from None
    finally:
        await _switch_off(engine, thread)


async def _switch_off(engine: Engine, thread: threading.Thread) -> None:
    """Inhibit, and keep cycling until the drives have had their disabled frames."""
    try:
        if thread.is_alive():
            await engine.deliver(Report(topic=Topic.CONNECTION, value=0))
            last = engine.cell.cycle + _PARTING_CYCLES
            await engine.until(lambda: engine.cell.cycle > last or not thread.is_alive())
    finally:
        engine.pace.stop = True
        thread.join()


@contextmanager
def _progress() -> Iterator[None]:
    """Silent where the cache answers within a moment."""
    done, started = threading.Event(), time.monotonic()

    def tell() -> None:
        if not done.wait(1.5):
            log.info("compiling the cycle, which is needed once and takes about half a minute")
        while not done.wait(10):
            log.info("still compiling (%.0f s)", time.monotonic() - started)

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        done.set()
