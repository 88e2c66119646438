"""Two hosts in network namespaces, joined by links that really lose and delay packets.

A process relays frames between veth pairs, so the kernel needs no netem.
"""

import multiprocessing
import random
import select
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.network import Network, veth_namespace

_EVERY_PROTOCOL = 3
_SOL_PACKET, _PACKET_VNET_HDR = 263, 15


def address(link: int, host: int) -> str:
    return f"192.168.{link}.{host + 1}"


@contextmanager
def bridged(links: int, loss: float, delay_s: float) -> Iterator[list[Network]]:
    """`loss` and `delay_s` apply each way on each link."""
    with ExitStack() as undo:
        hosts = [undo.enter_context(veth_namespace()) for _ in range(2)]
        across = {}
        for link in range(links):
            one, other = (undo.enter_context(_tap(hosts[host], link, host)) for host in (0, 1))
            across |= {one: other, other: one}
        relay = multiprocessing.get_context("spawn").Process(
            target=_relay, args=(across, loss, delay_s), daemon=True
        )
        relay.start()
        undo.callback(relay.join)
        undo.callback(relay.terminate)
        yield hosts


def _tap(net: Network, link: int, host: int) -> socket.socket:
    near, far = f"link{link}", f"tap{link}"
    ours, theirs = (f"02:00:00:00:0{link}:0{one}" for one in (host, 1 - host))
    for command in (
        f"link add name {near} address {ours} type veth peer name {far}",
        f"address add {address(link, host)}/24 dev {near}",
        *(f"link set dev {end} addrgenmode none up" for end in (near, far)),
        f"neighbour add {address(link, 1 - host)} lladdr {theirs} dev {near}",  # No ARP to lose.
    ):
        net.run("ip", *command.split())
    with net.entered():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    tap.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)  # A veth leaves its checksums for later.
    tap.bind((far, _EVERY_PROTOCOL))
    return tap


def _relay(across: dict[socket.socket, socket.socket], loss: float, delay_s: float) -> None:
    chance = random.Random(0)
    under_way: deque[tuple[float, socket.socket, bytes]] = deque()
    while True:
        wait_s = max(0, under_way[0][0] - time.monotonic()) if under_way else None
        for tap in select.select(across, [], [], wait_s)[0]:
            frame = tap.recv(1 << 17)
            if chance.random() >= loss:
                under_way.append((time.monotonic() + delay_s, across[tap], frame))
        while under_way and under_way[0][0] <= time.monotonic():
            _, tap, frame = under_way.popleft()
            tap.send(frame)
