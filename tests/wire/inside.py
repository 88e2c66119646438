"""The live bus and the emulator as threads of the test, which starts far sooner than daemons."""

import asyncio
import os
import select
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

from servocell.bus.emulator import orders
from servocell.bus.emulator.emulator import Emulator
from servocell.bus.emulator.remote import Remote
from servocell.bus.ethercat.datagram import ETHERTYPE
from servocell.config.compiled import UnusedSlave
from servocell.config.compiler import compile_document
from servocell.core.daemon import Settings, operate
from servocell.core.engine import Engine
from servocell.core.live import LiveBus
from servocell.ipc.inventory import InventoryReader
from servocell.ipc.requests import Host
from tests.daemons import eventually, short_folder
from tests.network import veth_namespace


class Slaves(Remote):
    def __init__(self, net, machine, emulator):
        self.net, self.machine, self.emulator = net, machine, emulator
        self.lock = threading.Lock()

    def send(self, order):
        with self.lock:
            reply = self.emulator.obey(order)
        assert not isinstance(reply, orders.Refused), reply
        return reply

    def refusal(self, document=None):
        try:
            with self.core(document):
                pass
        except OSError as error:
            return str(error)
        raise AssertionError("the bus came up")

    @contextmanager
    def core(self, document=None):
        """In OP and verified. By default the machine is the one that is emulated."""
        machine = compile_document(document).machine if document else self.machine
        with (
            closing(LiveBus(machine, self.net.master)) as bus,
            closing(Engine(machine, bus.bus)) as engine,
            short_folder() as folder,
            ThreadPoolExecutor(2) as threads,
        ):
            engine.load()
            engine.inventory, done = InventoryReader(engine._state).read, threading.Event()
            engine.pace.next_ns = time.monotonic_ns()
            threads.submit(_hurried, engine.run)
            settings = Settings("live", folder / "core.sock")
            work = threads.submit(asyncio.run, _operate(engine, bus, settings, done))
            try:
                eventually(lambda: settings.socket.exists() or work.done())
                if not work.done():
                    yield engine
            finally:
                done.set()
                work.result()


async def _operate(engine, bus, settings, done):
    task = asyncio.create_task(operate(engine, bus, settings, Host(0, "", {}, False, 0), None))
    try:
        while not (done.is_set() or task.done()):
            await asyncio.sleep(0.01)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
    finally:
        await bus.park(engine)
        engine.pace.stop = True


def _hurried(work):
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
    work()


@contextmanager
def slaves(document, extra=()):
    """`extra` lists undeclared slaves as (position, vendor, product)."""
    machine = compile_document(document).machine
    emulator = Emulator(machine, [UnusedSlave(*each) for each in extra])
    with veth_namespace() as net, net.entered(), ExitStack() as undo:
        made, wire = Slaves(net, machine, emulator), emulator.wire
        emulator.answer(b"", 0)
        raw = undo.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 5000))
        raw.bind((net.slaves, ETHERTYPE))
        wire.socket, wire.doorbell, wire.virtual = raw.fileno(), os.eventfd(0), False
        undo.callback(os.close, wire.doorbell)

        def serve_mailboxes():
            while not wire.stop:
                if select.select([wire.doorbell], [], [], 0.02)[0]:
                    os.eventfd_read(wire.doorbell)
                    with made.lock:
                        emulator.serve_mailboxes()

        threads = undo.enter_context(ThreadPoolExecutor(2))
        undo.callback(setattr, wire, "stop", True)
        threads.submit(_hurried, emulator.run)
        threads.submit(serve_mailboxes)
        yield made
