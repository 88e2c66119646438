"""How soon a local Stop takes effect while strangers crowd the remote listener."""

import multiprocessing
import selectors
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numpy as np

import servocell
from benchmarks.cells import percentiles
from benchmarks.responsiveness import _stop

PEERS = 500
LOADS = "no", "stalled", "busy"
ROUNDS = 3  # The loads take turns, so that other work on the host falls on all.


def stop_beside_handshakes(
    cell: servocell.Cell, robot: servocell.Robot, address: tuple[str, int]
) -> dict[str, float]:
    """`robot` is local and homed. `address` is that of the same cell's remote listener."""
    rounds: dict[str, list[np.ndarray]] = {load: [] for load in LOADS}
    for load in LOADS * ROUNDS:
        robot.power_on()
        with _crowd(load, address):
            rounds[load].append(_stop(cell, robot, SimpleNamespace(), longest_pause_s=0.05))
    latencies = {load: np.concatenate(rounds[load]) for load in LOADS}
    figures = {}
    for load in LOADS:
        figures |= percentiles(f"Stop, {load} handshakes, ms", latencies[load])
    added_ms = float(np.median(latencies["stalled"]) - np.median(latencies["no"]))
    return figures | {f"added by {PEERS} stalled at p50, ms (target: none)": added_ms}


@contextmanager
def _crowd(load: str, address: tuple[str, int]) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    ready = context.Event()
    work = context.Process(target=_knock, args=(load, address, ready))
    work.start()
    try:
        ready.wait()
        yield
        if not work.is_alive():
            raise RuntimeError(f"the load ({load}) ended early")
    finally:
        work.terminate()
        work.join()


def _knock(load: str, address: tuple[str, int], ready) -> None:
    """Each peer comes back as soon as it is dropped, and a busy one as soon as it is answered.

    A stalled one sends half of its hello. A busy one sends it all, which costs the server a key
    exchange and a signature.
    """
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
    hello, peers = outgoing.read(), selectors.DefaultSelector()

    def connect() -> None:
        peer = socket.create_connection(address)
        peer.sendall(hello if load == "busy" else hello[: len(hello) // 2])
        peers.register(peer, selectors.EVENT_READ)

    for _ in range(0 if load == "no" else PEERS):
        connect()
    ready.set()
    while True:
        for key, _ in peers.select():
            peers.unregister(key.fileobj).fileobj.close()
            connect()
