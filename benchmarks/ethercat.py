"""Nine emulated drives at 1 ms: our cycle against a plain pysoem loop. It needs root.

Each runs at the same FIFO priority, in a process that also has SDO traffic and a busy Python
thread. A cycle is good if its frame left within half a cycle of its time and came back in full.
"""

import asyncio
import math
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pysoem

from servocell.config.compiler import compile_file
from servocell.contract.layout import dtype_of
from servocell.contract.telemetry import CycleRecord
from servocell.core.engine import Engine
from servocell.core.host import start_cycle
from servocell.core.live import LiveBus
from servocell.ipc.ring import RingReader, RingShape
from tests.network import Network
from tests.wire.live import bench, document

DRIVES = 9
CYCLE_NS = 1_000_000
PRIORITY = 80
STATUSWORD = 0x6041, 0


def measure(seconds: float = 60) -> dict[str, float]:
    """`seconds` is for each of the two."""
    runtime = {"priority": PRIORITY, "telemetry": {"retention_ms": math.ceil(seconds + 2) * 1000}}
    cycles = round(seconds * 1e9 / CYCLE_NS)
    figures = {"cycles each": float(cycles)}
    with bench(document(DRIVES, cycle_ns=CYCLE_NS, runtime=runtime)) as live:
        for name, master in ("servocell", _ours), ("plain pysoem", _plain):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                good, sdos = process.submit(_inside, live.net, master, live.file, cycles).result()
            figures[f"{name}: late or lost frames"] = float(cycles - good)
            figures[f"{name}: SDO uploads"] = float(sdos)
            live.emulator.set(needs_sync=False)  # A plain loop does not follow the bus's clock.
    return figures


Master = Callable[[str, Path, int], tuple[int, int]]


def _inside(net: Network, master: Master, file: Path, cycles: int) -> tuple[int, int]:
    with net.entered():
        return master(net.master, file, cycles)


@contextmanager
def _disturbed(upload: Callable[[int], object]) -> Iterator[list[int]]:
    done, uploads = threading.Event(), [0]

    def spin() -> None:
        while not done.is_set():
            sum(range(1000))

    def ask() -> None:
        while not done.is_set():
            with suppress(pysoem.WkcError):
                upload(uploads[0] % DRIVES)
                uploads[0] += 1

    threads = [threading.Thread(target=work) for work in (spin, ask)]
    for thread in threads:
        thread.start()
    try:
        yield uploads
    finally:
        done.set()
        for thread in threads:
            thread.join()


def _ours(interface: str, file: Path, cycles: int) -> tuple[int, int]:
    machine = compile_file(file).machine
    with closing(LiveBus(machine, interface)) as bus, closing(Engine(machine, bus.bus)) as engine:
        engine.load()
        thread, _ = start_cycle(engine, False, lambda: None)
        try:
            asyncio.run(bus.start(engine))
            with _disturbed(lambda slave: bus.segment.upload(slave, *STATUSWORD)) as uploads:
                first = engine.cell.recorded
                time.sleep((cycles + 100) * CYCLE_NS / 1e9)
            ring = RingReader(RingShape.of(machine), engine.ring, lambda: engine.cell.recorded)
            records = ring.read(first, 10**9).records.view(dtype_of(CycleRecord))[:, 0]
        finally:
            asyncio.run(bus.park(engine))
            engine.pace.stop = True
            thread.join()
    # A record shows the reply to the frame before it.
    sent, came_back = records[:-1], records["ax"]["pdo_fresh"][1:, 0] != 0
    delay_ns = sent["cycle_jitter_ns"].astype(int) + sent["work_ns"].astype(int)
    due_ns = sent["t_ns"].astype(int) - sent["cycle_jitter_ns"]
    counted = due_ns - due_ns[0] < (cycles - 0.5) * CYCLE_NS
    return int((counted & came_back & (delay_ns < CYCLE_NS / 2)).sum()), uploads[0]


def _plain(interface: str, _: Path, cycles: int) -> tuple[int, int]:
    with pysoem.open(interface) as master:
        master.always_release_gil = True
        master.config_init()
        master.config_map()
        master.state_check(pysoem.SAFEOP_STATE, 2_000_000)
        master.state = pysoem.OP_STATE

        def exchange() -> bool:
            master.send_processdata(release_gil=True)
            return bool(master.receive_processdata(CYCLE_NS // 1000) == master.expected_wkc)

        exchange()
        master.write_state()
        for _ in range(100):
            exchange()
        if master.read_state() != pysoem.OP_STATE:
            raise RuntimeError("the plain loop did not reach OP")
        with _disturbed(lambda slave: master.slaves[slave].sdo_read(*STATUSWORD)) as uploads:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
            start_ns, cycle, good = time.monotonic_ns(), 0, 0
            while cycle < cycles:
                due_ns = start_ns + cycle * CYCLE_NS
                time.sleep(max(0, due_ns - time.monotonic_ns()) / 1e9)
                delay_ns = time.monotonic_ns() - due_ns
                good += exchange() and delay_ns < CYCLE_NS / 2
                cycle += 1 + delay_ns // CYCLE_NS
    return good, uploads[0]
