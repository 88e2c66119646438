"""A read-only view of the running system, and what a cell asks of it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from servocell.cli.host.ethtool import Query, ask

CPUS = "sys/devices/system/cpu"


class Needs(NamedTuple):
    interface: str | None
    cpu: int
    priority: int
    cycle_ns: int
    max_lateness_ns: int


class System:
    """Paths are relative to `root`. What cannot be read raises OSError or ValueError."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root

    def text(self, path: str | Path) -> str:
        return (self.root / path).read_text(errors="replace").strip()

    def optional(self, path: str | Path) -> str:
        """Empty where the kernel has no such file."""
        with suppress(FileNotFoundError, ProcessLookupError):
            return self.text(path)
        return ""

    def rows(self, path: str) -> list[list[str]]:
        return [line.split() for line in self.optional(path).splitlines()]

    def cpus(self, path: str | Path) -> set[int]:
        """From a list such as 0-2,5."""
        spans = [part.split("-") for part in self.text(path).split(",") if part]
        return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}

    def threads(self) -> set[str]:
        """The name of every thread, cut to 15 characters as the kernel keeps it."""
        names = set()
        for process in self.root.glob("proc/[0-9]*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                names |= {self.optional(task / "comm") for task in (process / "task").iterdir()}
        return names

    def is_raspberry_pi(self) -> bool:
        return "Raspberry Pi" in self.optional("sys/firmware/devicetree/base/model")

    def timer_resolution_s(self) -> float:
        return time.clock_getres(time.CLOCK_MONOTONIC)

    def ethtool(self, interface: str, query: Query) -> tuple[int, ...] | None:
        return ask(interface, query)
