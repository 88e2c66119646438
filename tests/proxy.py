"""A bad network on loopback: a TCP proxy that delays, stalls and cuts its connections."""

import queue
import socket
import threading
import time
from contextlib import contextmanager, suppress


class Proxy:
    """`up_s` and `down_s` delay the bytes toward the server and back; set them at any time."""

    def __init__(self, server_port):
        self.up_s = self.down_s = 0.0
        self._server = "127.0.0.1", server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.accepted = 0
        self._links = []
        self._flowing = threading.Event()
        self._flowing.set()
        _run(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _cut(self._listener)
        self._listener.close()
        self.cut()

    @contextmanager
    def stalled(self):
        """Nothing passes, not even a close. Afterwards it all arrives in one burst."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def cut(self):
        """End every connection that there is. New ones can be made."""
        for link in self._links.copy():
            _cut(link)

    def _accept(self):
        with suppress(OSError):
            while True:
                _run(self._relay, self._listener.accept()[0])
                self.accepted += 1

    def _relay(self, client):
        with client, suppress(OSError), socket.create_connection(self._server) as server:
            self._links += client, server
            back = _run(self._carry, server, client, lambda: self.down_s)
            self._carry(client, server, lambda: self.up_s)
            back.join()

    def _carry(self, source, sink, delay_s):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        under_way = queue.SimpleQueue()
        delivery = _run(self._deliver, under_way, sink)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                under_way.put((time.monotonic() + delay_s(), data))
        under_way.put(None)
        delivery.join()

    def _deliver(self, under_way, sink):
        with suppress(OSError):
            for due, data in iter(under_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                self._flowing.wait()
                sink.sendall(data)
            self._flowing.wait()
            sink.shutdown(socket.SHUT_WR)


def _run(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _cut(link):
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
