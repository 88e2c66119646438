"""Starting the cycle thread with what the host will give it: a CPU, a priority, exact timers."""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from servocell.core.engine import Engine
from servocell.ipc.requests import Host

_PR_SET_TIMERSLACK = 29
_DEFAULT_PRIORITY = 80
_SPIN_NS = 60_000


def start_cycle(engine: Engine, on_exit: Callable[[], object]) -> tuple[threading.Thread, Host]:
    """A simulation needs no privileges: whatever is refused is only reported."""
    machine = engine.machine
    allowed = os.sched_getaffinity(0)
    others = allowed - {machine.cpu}
    dedicated = others != allowed and bool(others)
    if dedicated:
        for thread_id in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread_id.name), others)
    host = Host(
        rt_cpu=machine.cpu or 0,
        housekeeping_cpus=",".join(map(str, sorted(os.sched_getaffinity(0)))),
        affinity_applied={"cycle": dedicated, "housekeeping": dedicated},
        realtime_priority=False,
        spin_ns=min(_SPIN_NS, machine.cycle_ns // 4) if dedicated else 0,
    )
    placed = threading.Event()

    def cycle() -> None:
        try:
            if dedicated:
                os.sched_setaffinity(0, allowed - others)
            with suppress(PermissionError):
                priority = os.sched_param(machine.priority or _DEFAULT_PRIORITY)
                os.sched_setscheduler(0, os.SCHED_FIFO, priority)
                host.realtime_priority = True
            ctypes.CDLL(None).prctl(_PR_SET_TIMERSLACK, 1, 0, 0, 0)  # or every wake is 50 µs late
            placed.set()
            engine.pace.spin_ns = host.spin_ns
            engine.pace.next_ns = time.monotonic_ns() + machine.cycle_ns
            engine.run()
        finally:
            placed.set()
            on_exit()

    thread = threading.Thread(target=cycle, name="cycle")
    thread.start()
    placed.wait()
    return thread, host
