"""The check of wake-up latency, on the cycle's CPU and at its priority."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from servocell.cli.host.finding import Finding, Fix, Verdict, ok
from servocell.cli.host.system import Needs, System
from servocell.core.realtime import spin_ns


def latency(system: System, needs: Needs, seconds: float) -> Finding:
    if not seconds:
        return Finding(Verdict.SKIPPED, "not measured")
    if "@servocell/ethercat/" in system.optional("proc/net/unix"):
        detail = "not measured beside a running bus; see 'rtctl telemetry summary'"
        return Finding(Verdict.SKIPPED, detail)
    try:
        return judge(measure(needs, seconds), needs)
    except OSError as error:
        raise OSError(
            f"cannot run on CPU {needs.cpu} at FIFO priority {needs.priority}: {error.strerror}"
        ) from None


def judge(lateness_ns: NDArray[np.int64], needs: Needs) -> Finding:
    """A frame has half a cycle to reach the drives before they act on it."""
    median, p99, worst = np.percentile(lateness_ns, [50, 99, 100])
    bound_ns = min(needs.cycle_ns / 2, needs.max_lateness_ns)
    detail = (
        f"{len(lateness_ns):,} wakes: median {median / 1e3:.0f} µs, p99 {p99 / 1e3:.0f} µs, "
        f"worst {worst / 1e3:.0f} µs, against {bound_ns / 1e3:g} µs"
    )
    if worst <= bound_ns / 2:
        return ok(detail)
    first, last = "Put the other findings right first.", "Else lengthen cycle_ns."
    fix = Fix(
        f"{first} Then switch off C-states, turbo and SMT in the BIOS; 'rtla hwnoise' shows stalls "
        f"by the firmware. {last}",
        f"{first} Then see that 'vcgencmd get_throttled' gives 0x0, or improve cooling and supply. "
        f"{last}",
    )
    return Finding(Verdict.WARNING if worst <= bound_ns else Verdict.FAILED, detail, fix)


def measure(needs: Needs, seconds: float) -> NDArray[np.int64]:
    from servocell.core.latency import time_wakes
    from servocell.core.pace import Pace

    lateness_ns: Any = np.ones(max(1, round(seconds * 1e9 / needs.cycle_ns)), np.int64)
    pace: Any = Pace(clock_id=time.CLOCK_MONOTONIC, spin_ns=spin_ns(needs.cycle_ns))
    pace.address = ctypes.addressof(pace)
    time_wakes(pace, needs.cycle_ns, lateness_ns[:0])  # Compile at ordinary priority.

    def cycle() -> None:
        os.sched_setaffinity(0, {needs.cpu})
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(needs.priority))
        pace.next_ns = time.monotonic_ns() + 10_000_000  # Getting into compiled code takes a while.
        time_wakes(pace, needs.cycle_ns, lateness_ns)

    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(cycle).result()
        finally:
            pace.stop = True
    return np.asarray(lateness_ns)
