"""A bad network on loopback: a UDP proxy that loses, delays and repeats, also in virtual time."""

import asyncio
import random
import socket
import threading
from collections import deque
from contextlib import contextmanager, suppress

from servocell.contract.address import split_address


class DatagramProxy:
    """It serves one client. `loss` and `delay_s` apply each way; set them at any time."""

    def __init__(self, server, loop, seed=0):
        self.loss = self.delay_s = 0.0
        self.copies = 1
        self.one_way = False  # nothing comes back
        self.upward, self.downward = deque(maxlen=1000), deque(maxlen=1000)  # before any loss
        self._loop, self._random = loop, random.Random(seed)
        self._front, self._back = bound(), bound()
        self.address = "{}:{}".format(*self._front.getsockname())
        self._peers = {self._back: split_address(server)}
        loop.add_reader(self._front, self._take, self._front, self._back, self.upward)
        loop.add_reader(self._back, self._take, self._back, self._front, self.downward)

    def close(self):
        for sock in self._front, self._back:
            self._loop.remove_reader(sock)
            sock.close()

    def _take(self, source, sink, log):
        datagram, self._peers[source] = source.recvfrom(2048)
        log.append(datagram)
        for _ in range(0 if self.one_way and source is self._back else self.copies):
            if self._random.random() >= self.loss:
                self._loop.call_later(self.delay_s, self._deliver, sink, datagram)

    def _deliver(self, sink, datagram):
        with suppress(OSError):
            sink.sendto(datagram, self._peers[sink])


def bound():
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.bind(("127.0.0.1", 0))
    sock.setblocking(False)
    return sock


@contextmanager
def proxies_in_real_time(servers):
    loop = asyncio.new_event_loop()
    proxies = [DatagramProxy(server, loop, seed) for seed, server in enumerate(servers)]
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield proxies
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        for proxy in proxies:
            proxy.close()
        loop.close()
