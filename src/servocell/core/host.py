"""Starting the cycle thread with what the host will give it: a CPU, a priority, exact timers."""

import ctypes
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from servocell.core.engine import Engine
from servocell.core.realtime import can_dedicate, lock_memory, spin_ns
from servocell.ipc.requests import Host

log = logging.getLogger(__name__)

_PR_SET_NAME, _PR_SET_TIMERSLACK = 15, 29
_DEFAULT_PRIORITY = 80


def start_cycle(
    engine: Engine, realtime: bool, on_exit: Callable[[], object]
) -> tuple[threading.Thread, Host]:
    """Unless `realtime`, it needs no privileges: whatever is refused is only reported."""
    machine, cpu = engine.machine, engine.machine.cpu or 0
    dedicated = machine.cpu is not None and can_dedicate(cpu)
    if dedicated:
        others = os.sched_getaffinity(0) - {cpu}
        for thread_id in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread_id.name), others)
    host = Host(
        rt_cpu=cpu,
        housekeeping_cpus=",".join(map(str, sorted(os.sched_getaffinity(0)))),
        affinity_applied={"cycle": dedicated, "housekeeping": dedicated},
        realtime_priority=False,
        spin_ns=spin_ns(machine.cycle_ns) if dedicated else 0,
    )
    placed, released = threading.Event(), threading.Event()

    def cycle() -> None:
        try:
            if dedicated:
                os.sched_setaffinity(0, {cpu})
            with suppress(PermissionError):
                priority = os.sched_param(machine.priority or _DEFAULT_PRIORITY)
                os.sched_setscheduler(0, os.SCHED_FIFO, priority)
                host.realtime_priority = True
            prctl = ctypes.CDLL(None).prctl
            prctl(_PR_SET_NAME, b"cycle", 0, 0, 0)
            prctl(_PR_SET_TIMERSLACK, 1, 0, 0, 0)  # or every wake is 50 µs late
            placed.set()
            released.wait()
            engine.pace.spin_ns = host.spin_ns
            engine.pace.next_ns = time.monotonic_ns() + machine.cycle_ns
            engine.run()
        finally:
            placed.set()
            on_exit()

    thread = threading.Thread(target=cycle, name="cycle")
    thread.start()
    placed.wait()
    try:
        if engine.wire.live:  # only now, so that the thread's stack is included
            lock_memory(engine.plan_memory())
    except OSError as refusal:
        if realtime:
            engine.pace.stop = True
            raise
        log.warning("%s", refusal)
    finally:
        released.set()
        if engine.pace.stop:
            thread.join()
    return thread, host
