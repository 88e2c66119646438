"""rt-core from start to finish: compile, cycle, serve, and leave the drives off."""

import asyncio
import gc
import os
import signal
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from servocell.config.compiled import Machine
from servocell.core.engine import Engine
from servocell.core.fieldbus import Fieldbus, SimulatedFieldbus
from servocell.core.host import start_cycle
from servocell.core.housekeeping import keep_house
from servocell.core.plans import load_admission
from servocell.core.progress import reporting_compilation
from servocell.core.server import Server
from servocell.core.verification import unverified
from servocell.cycle.workspace import Report, Topic
from servocell.ipc.anchors import anchor_folder, mark_live
from servocell.ipc.ownership import owned_socket
from servocell.ipc.requests import Backend, Host


class Settings(NamedTuple):
    backend: Backend
    socket: Path
    interface: str = ""
    realtime: bool = False  # whatever the host refuses the cycle is then an error


def run_core(machine: Machine, settings: Settings) -> None:
    """Until SIGINT, SIGTERM or SIGHUP. Raises OSError if it cannot start or go on."""
    anchors = anchor_folder(settings.backend)
    with (
        closing(_open_bus(machine, settings, anchors)) as fieldbus,
        closing(Engine(machine, fieldbus.bus)) as engine,
    ):
        with reporting_compilation():
            engine.load()
            load_admission()
        gc.freeze()  # Numba leaves a great many objects, and collecting them would hold up Home.
        asyncio.run(_run(engine, fieldbus, settings, anchors))
    if error := engine.pace.sleep_error:
        raise OSError(f"the cycle could not sleep: {os.strerror(error)}")


async def operate(
    engine: Engine, fieldbus: Fieldbus, settings: Settings, host: Host, anchors: Path | None
) -> None:
    """Everything beside the cycle, until cancelled. The socket appears once the cell is ready."""
    cell = engine.cell
    verifying_s = await fieldbus.start(engine)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(fieldbus.maintain(engine))
        tasks.create_task(keep_house(engine, fieldbus))
        with suppress(TimeoutError):
            async with asyncio.timeout(verifying_s):
                await engine.until(lambda: not unverified(cell) or cell.fault_mask)
        with owned_socket(settings.socket, socket.SOCK_SEQPACKET, 0o600) as listener:
            await Server(engine, fieldbus, settings.backend, host, anchors).serve(listener)


def _open_bus(machine: Machine, settings: Settings, anchors: Path | None) -> Fieldbus:
    if settings.backend == "live":
        from servocell.core.live import LiveBus  # Only this needs pysoem.

        if anchors:
            with suppress(OSError):  # Only rt-control may be able to write there.
                mark_live(anchors)
        return LiveBus(machine, settings.interface)
    state_file, connected = None, settings.backend == "simulation"
    if anchors and connected:  # Anchors are no use unless the drives remember too.
        anchors.mkdir(mode=0o700, parents=True, exist_ok=True)
        state_file = anchors / "simulation.state"
    return SimulatedFieldbus(machine, state_file, connected)


async def _run(
    engine: Engine, fieldbus: Fieldbus, settings: Settings, anchors: Path | None
) -> None:
    loop = asyncio.get_running_loop()
    ending = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        loop.add_signal_handler(number, ending.set)
    thread, host = start_cycle(
        engine, settings.realtime, lambda: loop.call_soon_threadsafe(ending.set)
    )
    work = asyncio.create_task(operate(engine, fieldbus, settings, host, anchors))
    work.add_done_callback(lambda _: ending.set())
    try:
        await ending.wait()
        work.cancel()
        with suppress(asyncio.CancelledError):
            await work
    except* OSError as errors:
        raise errors.exceptions[0] from None
    finally:
        await _switch_off(engine, fieldbus, thread)


async def _switch_off(engine: Engine, fieldbus: Fieldbus, thread: threading.Thread) -> None:
    """Inhibit, and keep cycling until the drives have had their disabled frames."""
    try:
        if thread.is_alive():
            await engine.deliver(Report(topic=Topic.CONNECTION, value=0))
        await fieldbus.park(engine)
    finally:
        engine.pace.stop = True
        thread.join()
