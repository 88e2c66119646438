"""How soon a local Stop takes effect while strangers crowd the remote listener."""

import multiprocessing
import selectors
import socket
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import servocell
from benchmarks.cells import percentiles
from benchmarks.responsiveness import _stop
from servocell import pki
from servocell.cli.supervisor import launch
from servocell.config.compiler import builtin_cell

PEERS = 500
LOADS = "no", "stalled", "busy"


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = pki.init(Path(scratch, "pki"), "cell-a")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        flags = ["--remote-listen", str(address[1]), "--remote-ca", str(folder.ca)]
        flags += ["--remote-cert", str(folder.server), "--remote-key", str(folder.server_key)]
        with launch(builtin_cell(), control_flags=[*flags, "--remote-crl", str(folder.crl)]) as up:
            up.wait_until_serving()
            with servocell.connect(up.socket) as cell, cell.control("benchmark") as robot:
                robot.home()
                return stop_beside_handshakes(cell, robot, address)


def stop_beside_handshakes(
    cell: servocell.Cell, robot: servocell.Robot, address: tuple[str, int]
) -> dict[str, float]:
    """`robot` is local and homed. `address` is that of the same cell's remote listener."""
    figures = {}
    for load in LOADS:
        robot.power_on()
        with _crowd(load, address):
            latencies = _stop(cell, robot, SimpleNamespace())
        figures |= percentiles(f"Stop, {load} handshakes, ms", latencies)
    return figures  # A lost lease would have raised.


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
