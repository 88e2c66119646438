"""What TLS and the WebSocket add to a jog input on loopback, and Stop beside stalled handshakes.

A latency runs from just before the SDK call to the end of the first cycle that applies it.
"""

import numpy as np

import servocell
from benchmarks.cells import percentiles
from benchmarks.handshakes import stop_beside_handshakes
from benchmarks.responsiveness import _jog
from tests.remote import remote_cell

ROUNDS = 3  # The lanes take turns, so that other load on the host falls on both.


def measure() -> dict[str, float]:
    with remote_cell() as running, servocell.connect(running.socket) as local:
        with servocell.connect(**running.access()) as remote:
            figures = compare_jogs(local, remote)
        with local.control("benchmark") as robot:
            return figures | stop_beside_handshakes(local, robot, ("127.0.0.1", running.port))


def compare_jogs(local: servocell.Cell, remote: servocell.Cell) -> dict[str, float]:
    rounds = [[_latencies_ms(cell, local) for cell in (local, remote)] for _ in range(ROUNDS)]
    near, far = map(np.concatenate, zip(*rounds, strict=True))
    return {
        **percentiles("jog input, local, ms", near),
        **percentiles("jog input, remote, ms", far),
        "added by remote jog at p50, ms (target: under 0.3)": float(
            np.median(far) - np.median(near)
        ),
    }


def _latencies_ms(cell: servocell.Cell, observer: servocell.Cell) -> np.ndarray:
    with cell.control("benchmark") as robot:
        robot.home()
        robot.power_on()
        return _jog(observer, robot)
