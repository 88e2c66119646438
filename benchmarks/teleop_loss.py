"""Teleoperation in real time through lossy proxies on loopback. 10,000 commands take 100 s."""

import time

import numpy as np

import servocell
from benchmarks.teleop import ON_LOOPBACK, paced, powered, records_while_sending
from tests.client.rig import MACHINE
from tests.daemons import running_cell
from tests.datagram_proxy import DatagramProxy, proxies_in_real_time

COMMANDS = 10_000
LOSS, DELAY_S = 0.1, 0.01


def measure() -> dict[str, float]:
    with (
        running_cell(MACHINE, control_flags=ON_LOOPBACK) as daemons,
        servocell.connect(daemons.socket) as cell,
        powered(daemons.socket) as robot,
        proxies_in_real_time(cell.api.teleop_status().paths) as proxies,
        robot.teleop(paths=[one.address for one in proxies], shared_memory=False) as link,
    ):
        for proxy in proxies:
            proxy.loss, proxy.delay_s = LOSS, DELAY_S
        _drive(link, COMMANDS)
        link.confirm()
        figures = {"admitted at 10% loss, % (>= 98.5)": 100 * link.counts.admitted / COMMANDS}
        for number, proxy in enumerate(proxies):
            _, records = _cutting([proxy], proxies, cell, link)
            paused = np.count_nonzero(records["jog_session_open"] == 0)
            figures[f"cycles paused with path {number} cut (0)"] = paused
        cut_ns, records = _cutting(proxies, proxies, cell, link)
        ramp_ms = (int(records[records["jog_session_open"] == 0][0]["t_ns"]) - cut_ns) / 1e6
        return figures | {f"both cut to the ramp, ms (<= {link.lifetime * 1e3 + 1:g})": ramp_ms}


def _drive(link: servocell.Teleop, count: int) -> None:
    for _ in paced(count):
        link.set_velocity([1e-3])


def _cutting(
    cut: list[DatagramProxy],
    proxies: list[DatagramProxy],
    cell: servocell.Cell,
    link: servocell.Teleop,
) -> tuple[int, np.ndarray]:
    for proxy in proxies:
        proxy.loss = proxy.delay_s = 0
    _drive(link, 30)
    after, cut_ns = cell.telemetry_cursor(), time.monotonic_ns()
    for proxy in cut:
        proxy.loss = 1
    _drive(link, 60)
    return cut_ns, records_while_sending(cell, after)
