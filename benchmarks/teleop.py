"""Teleoperation: admission on loopback, under a flood, and against the WebSocket on a bad network.

The age of the applied command is taken in every cycle, from the call that sent it, so it includes
the wait for the next one.
"""

import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event

import numpy as np

import servocell
from benchmarks import usage
from benchmarks.bridge import address, bridged
from benchmarks.cells import percentiles, records_since
from benchmarks.responsiveness import _stop
from servocell import pki
from servocell.cli.remote import Listener
from servocell.contract.address import split_address
from servocell.teleop.sealing import prefix_of
from tests.client.rig import LEASE_MS, MACHINE
from tests.daemons import PATIENCE_S, running_cell, short_folder
from tests.remote import RemoteCell

PERIOD_S = 0.01
COMMANDS = 1600
LOSS, DELAY_S = 0.02, 0.02
ON_LOOPBACK = ["--teleop-listen=0"] * 2


def measure() -> dict[str, float]:
    with running_cell(control_flags=ON_LOOPBACK) as daemons, powered(daemons.socket) as robot:
        cell, figures = servocell.connect(daemons.socket), {}
        for name, shared_memory in ("UDP", False), ("UDP and shared memory", True):
            with robot.teleop(shared_memory=shared_memory) as link:
                call_ms, admission_ms = _admission(cell, link)
            figures |= percentiles(f"to admission, {name}, ms (p50 < 0.2)", admission_ms)
            figures[f"set_velocity, {name}, ms, p50"] = float(np.median(call_ms))
        figures |= _floods(cell, robot, daemons.control_pid)
    return figures | _bad_network()


@contextmanager
def powered(*place: object, **access: object) -> Iterator[servocell.Robot]:
    with (
        servocell.connect(*place, **access) as cell,
        cell.control("benchmark", lease_ms=LEASE_MS) as robot,
    ):
        robot.home()
        robot.power_on()
        yield robot


def paced(count: int) -> Iterator[int]:
    """The time, at 100 Hz. A late one is not made up for by a burst."""
    due_s = time.monotonic()
    for _ in range(count):
        due_s = max(due_s + PERIOD_S, time.monotonic() + PERIOD_S / 2)
        time.sleep(max(0, due_s - time.monotonic()))
        yield time.monotonic_ns()


def records_while_sending(cell: servocell.Cell, after: int) -> np.ndarray:
    """Call it after the last command. The cycles that pass while it reads are left out."""
    end_ns = time.monotonic_ns()
    records = records_since(cell, after)
    return records[records["t_ns"] <= end_ns]


def _admission(cell: servocell.Cell, link: servocell.Teleop) -> tuple[np.ndarray, np.ndarray]:
    velocity, calls, admissions = np.full(len(cell.axes), 1e-4), [], []
    for _ in range(6):  # The cell remembers only so many.
        sent_ns = {}
        for now_ns in paced(60):
            sent_ns[link.set_velocity(velocity)] = now_ns
            calls.append(time.monotonic_ns() - now_ns)
        link.confirm()
        history = cell.api.teleop_status().history
        ours = [one for one in history if one.stream == history[-1].stream]
        admissions += [
            one.time_ns - sent_ns[one.sequence] for one in ours if one.sequence in sent_ns
        ]
    return np.array(calls) / 1e6, np.array(admissions) / 1e6


def _floods(cell: servocell.Cell, robot: servocell.Robot, pid: int) -> dict[str, float]:
    """The kernel drops a stranger's junk. An eavesdropper's has the link's number, and gets in."""
    generation = multiprocessing.Value("q")
    with robot.teleop() as link:
        figures = percentiles("Stop, quiet, ms", _stop(cell, robot, generation, 0.03))
        number = link._sender.link.id
        for name, guess in ("stranger's flood", number ^ 1), ("eavesdropper's flood", number):
            robot.power_on()
            link.resume()
            before, heap_kb = link.counts, usage.resident_kb(pid, "Anon")
            with _flooding(prefix_of(guess) + bytes(200), cell.api.teleop_status().paths):
                _, admission_ms = _admission(cell, link)
                sent, _, admitted, _ = np.subtract(link.counts, before)
                figures |= {
                    **percentiles(f"to admission, {name}, ms", admission_ms),
                    f"admitted, {name}, %": 100 * admitted / sent,
                    f"rt-control's growth, {name}, kB": usage.resident_kb(pid, "Anon") - heap_kb,
                    **percentiles(f"Stop, {name}, ms", _stop(cell, robot, generation, 0.03)),
                }
    junk = cell.api.teleop_status().verdicts["unauthentic"]
    return figures | {"junk that reached the worker, thousands": junk / 1e3}


@contextmanager
def _flooding(junk: bytes, paths: list[str]) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    started = context.Event()
    flooder = context.Process(target=_send_junk, args=(junk, paths, started), daemon=True)
    flooder.start()
    try:
        assert started.wait(PATIENCE_S)
        yield
    finally:
        flooder.terminate()
        flooder.join()


def _send_junk(junk: bytes, paths: list[str], started: Event) -> None:
    targets = list(map(split_address, paths))
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        started.set()
        while True:
            for target in targets:
                sock.sendto(junk, target)


def _bad_network() -> dict[str, float]:
    host = address(0, 0)
    with short_folder() as folder, bridged(2, LOSS, DELAY_S) as (cells, operators):
        authority = pki.init(folder / "pki", "cell-a", f"IP:{host}")
        pki.issue_client(authority.path, "pendant")
        listener = Listener(
            remote_listen=f"{host}:8443",
            remote_pki=authority.path,
            remote_jog_max_uncertainty_ns=1_000_000_000,
        )
        flags = [*listener.flags(), *(f"--teleop-listen={address(i, 0)}:7401" for i in (0, 1))]
        with cells.entered(), running_cell(MACHINE, control_flags=flags) as daemons:
            access = RemoteCell(daemons.socket, 8443, authority).access()
            observer = servocell.connect(daemons.socket)
            with (
                operators.entered(),
                powered(**access | {"address": f"https://{host}:8443"}) as robot,
            ):
                with robot.teleop() as link:
                    ours = _ages_ms(observer, link.set_velocity)
                with robot.jog(lifetime=2) as jog:  # so long that no stall ends it
                    theirs = _ages_ms(observer, lambda rates: jog.set(rates) and jog._sequence)
    return {
        **percentiles("age applied, teleoperation, ms", ours),
        **percentiles("age applied, WebSocket, ms", theirs),
        "ratio at p99 (<= 0.5)": float(np.percentile(ours, 99) / np.percentile(theirs, 99)),
    }


def _ages_ms(observer: servocell.Cell, send) -> np.ndarray:
    sent_ns = np.zeros(COMMANDS + 100, np.int64)
    for count in 50, COMMANDS:  # The first few begin the jog.
        after = observer.telemetry_cursor()
        for now_ns in paced(count):
            sent_ns[send([1e-4])] = now_ns
    records = records_while_sending(observer, after)
    sequences = records["jog_source_sequence"].astype(np.int64)
    in_force_ns = np.maximum.accumulate(np.where(sequences > 0, sent_ns[sequences], 0))
    return (records["t_ns"].astype(np.int64) - in_force_ns) / 1e6
