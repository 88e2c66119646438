"""What a process has used of the host."""

import os
from pathlib import Path


def cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_kb(pid: int, *kinds: str) -> int:
    """The kinds are Anon, File and Shmem. The last is nearly all the telemetry ring."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(status.partition(f"Rss{kind}:")[2].split()[0]) for kind in kinds)
