"""What a live cycle needs of its host, and the refusal without it."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from servocell.bus.ethercat.interface import is_veth, require_up
from servocell.config.compiled import Machine
from servocell.config.errors import ConfigError

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_SPIN_NS = 60_000


def preempt_rt(root: Path = Path("/")) -> bool:
    """Mainline kernels say so only in their version string."""
    flag = root / "sys/kernel/realtime"
    return "PREEMPT_RT" in (root / "proc/sys/kernel/version").read_text().split() or (
        flag.exists() and flag.read_text().strip() == "1"
    )


def spin_ns(cycle_ns: int) -> int:
    """How much of each wait a cycle with a CPU to itself spins through."""
    return min(_SPIN_NS, cycle_ns // 4)


def can_dedicate(cpu: int) -> bool:
    """An isolated CPU is outside a process's own set, so the only way to know is to try."""
    return bool(os.sched_getaffinity(0) - {cpu}) and _works(lambda: os.sched_setaffinity(0, {cpu}))


def live_interface(machine: Machine, named: str | None, without_realtime: bool) -> str:
    """The interface, once the machine and the host are found fit. Raises ConfigError or OSError."""
    if machine.backend != "live" and not without_realtime:  # That flag rules out real drives.
        raise ConfigError(
            "this machine is a simulation, whose limits were never meant for real drives; "
            "'rtctl init --interface IF' writes a live machine file"
        )
    if not (interface := named or machine.interface):
        raise ConfigError(
            'this machine is live (its backend is "live" or left out): name its network '
            "interface with --interface, or add --backend simulation to simulate it"
        )
    require_up(interface)
    _require_realtime(machine, interface, without_realtime)
    return interface


def _require_realtime(machine: Machine, interface: str, waived: bool) -> None:
    if waived:
        if not is_veth(interface):
            raise OSError(
                f"--without-realtime is only for an emulator on a veth, and {interface} is not "
                "one; real drives need a real-time host (see 'rtctl hostcheck')"
            )
        return
    cpu, priority, lacking = machine.cpu, machine.priority, []
    if not preempt_rt():
        lacking.append("the kernel is not PREEMPT_RT: boot one that is")
    if cpu is None:
        lacking.append("no RT CPU: set runtime.cpu in the machine file")
    elif not can_dedicate(cpu):
        lacking.append(f"CPU {cpu} cannot be the cycle's own: choose another runtime.cpu")
    if priority is None:
        lacking.append("no FIFO priority: set runtime.priority in the machine file")
    elif not _works(lambda: os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))):
        lacking.append(f"FIFO priority {priority} is refused: run as root, or with CAP_SYS_NICE")
    if lacking:
        hint = "For this emulated bus, add --without-realtime" if is_veth(interface) else ""
        heading = "this host cannot run real drives ('rtctl hostcheck' says more):"
        raise OSError("\n  ".join(filter(None, [heading, *lacking, hint])))


def lock_memory(spared: range) -> None:
    """Lock every page once it is touched, and touch all that the cycle might reach.

    `spared` holds the plans, of which the cycle reads only what housekeeping has written.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    failed = libc.mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT)
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        addresses, permissions, *_, name = line.split()
        start, end = (int(address, 16) for address in addresses.split("-"))
        # The compiler is the largest mapping by far, and the cycle never enters it.
        if not failed and permissions[0] == "r" and "llvmlite" not in name:
            for low, high in (start, min(end, spared.start)), (max(start, spared.stop), end):
                if low < high:  # The kernel's own pages, and mappings that have gone, refuse.
                    libc.mlock(ctypes.c_size_t(low), ctypes.c_size_t(high - low))
    if failed:
        raise OSError(
            f"memory cannot be locked ({os.strerror(ctypes.get_errno())}); "
            "run as root, with CAP_IPC_LOCK, or with 'ulimit -l unlimited'"
        )


def _works(change: Callable[[], None]) -> bool:
    """Tried on a thread of its own, which takes the change with it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(change).exception() is None
