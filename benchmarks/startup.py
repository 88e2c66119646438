"""From typing `rtctl up` to the first answer, with an empty cache and with a full one."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import servocell

WARM_RUNS = 5


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        cold_s, *warm_s = [_start(Path(folder)) for _ in range(1 + WARM_RUNS)]
    return {"ready, nothing cached, s": cold_s, "ready, cached, s": statistics.median(warm_s)}


def _start(folder: Path) -> float:
    socket = folder / "control.sock"
    command = [Path(sys.executable).with_name("rtctl"), "up", "--socket", socket]
    env = os.environ | {"XDG_CACHE_HOME": str(folder)}
    began = time.monotonic()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet) as up:
        try:
            while up.poll() is None:
                with suppress(servocell.TransportError), servocell.connect(socket) as cell:
                    cell.status()
                    return time.monotonic() - began
                time.sleep(0.02)
        finally:
            up.terminate()
    raise RuntimeError("rtctl up ended before it was ready")
