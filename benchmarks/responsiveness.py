"""How soon Stop and jog input take effect while rt-control is doing its heaviest work.

A latency runs from just before the SDK call to the end of the first cycle that applies it.
"""

import itertools
import multiprocessing
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

import msgspec
import numpy as np

import servocell
from benchmarks.cells import percentiles, records_since, running_cell
from benchmarks.latencies import latency_ms
from benchmarks.uploads import call, largest_plans, post_points, post_program
from servocell.contract.wire import Fence

STOPS = 100
JOG_INPUTS = 1000
LOADS = "idle", "JSON uploads", ".rdt uploads", "gzipped telemetry"


def measure() -> dict[str, float]:
    figures = {}
    with running_cell() as (cell, socket), cell.control("benchmark") as robot:
        robot.home()
        for load in LOADS:
            robot.power_on()
            with _loaded(load, socket, robot) as generation:
                figures |= percentiles(f"jog input, {load}, ms", _jog(cell, robot))
                figures |= percentiles(f"Stop, {load}, ms", _stop(cell, robot, generation))
    return figures  # A lost lease would have raised.


def _jog(cell: servocell.Cell, robot: servocell.Robot) -> np.ndarray:
    after, sent_ns = cell.telemetry_cursor(), []
    with robot.jog(lifetime=0.25) as jog:
        jog.set([0.0])
        for _ in range(JOG_INPUTS):
            time.sleep(random.uniform(0.003, 0.007))
            sent_ns.append(time.monotonic_ns())
            jog.set([0.0])
        jog.confirm()
    records = records_since(cell, after)
    records = records[records["jog_generation"] == records["jog_generation"][-1]]
    if records["jog_source_sequence"].max() != JOG_INPUTS + 1:
        raise RuntimeError("the jog lapsed, so its inputs cannot be matched to their cycles")
    applied = np.searchsorted(records["jog_source_sequence"], np.arange(JOG_INPUTS) + 2)
    return latency_ms(records[applied], sent_ns)


def _stop(
    cell: servocell.Cell,
    robot: servocell.Robot,
    generation: Synchronized,
    longest_pause_s: float = 0.4,
) -> np.ndarray:
    latencies = []
    for _ in range(STOPS):
        cell.api.arm(robot.fence)
        time.sleep(random.uniform(0.02, longest_pause_s))
        after, sent_ns = cell.telemetry_cursor(), time.monotonic_ns()
        robot.stop()
        generation.value = robot.fence.generation
        records = cell.telemetry(after).records
        latencies.append(latency_ms(records[records["armed"] == 0][:1], [sent_ns]))
    return np.concatenate(latencies)


@contextmanager
def _loaded(load: str, socket: Path, robot: servocell.Robot) -> Iterator[Synchronized]:
    """The load comes from another process, which shares no GIL with the one that measures."""
    context = multiprocessing.get_context("spawn")
    generation, ready = context.Value("q", robot.fence.generation), context.Event()
    work = context.Process(
        target=_work, args=(load, socket, robot.fence.session, generation, ready)
    )
    work.start()
    try:
        ready.wait()
        yield generation
        if load != "idle" and not work.is_alive():
            raise RuntimeError(f"the load ({load}) ended early")
    finally:
        work.terminate()
        work.join()


def _work(load: str, socket: Path, session: str, generation: Synchronized, ready) -> None:
    program, points = largest_plans() if "uploads" in load else (b"", b"")
    ready.set()
    with servocell.connect(socket) as cell:
        for after in itertools.cycle(range(0, 20_000, 4096)) if load != "idle" else ():
            fence = Fence(session, generation.value)
            with suppress(RuntimeError, OSError, servocell.Refused):  # A Stop cuts an upload short.
                if "gzip" in load:
                    call(socket, f"/v1/telemetry?after={after}", None, {"Accept-Encoding": "gzip"})
                elif "JSON" in load:
                    handle = msgspec.json.decode(post_points(socket, fence, points))["handle"]
                    cell.api.discard_trajectory(fence, handle)
                else:
                    post_program(socket, fence, program)
