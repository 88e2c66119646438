"""An emulator on a network interface: the frame thread, the mailboxes and the socket for orders."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from servocell.bus.emulator import orders, wire
from servocell.bus.emulator.emulator import Emulator
from servocell.bus.emulator.frames import ETHERTYPE
from servocell.ipc.ownership import owned_socket

_PRIORITY = 95  # above any master's cycle, as real slaves never wait for the master's CPU
_IDLE_US = 1000


def serve(
    emulator: Emulator, interface: str, path: Path | None, on_ready: Callable[[bool], None]
) -> None:
    """Until interrupted. `on_ready` learns whether the frame thread has real-time priority."""
    with ExitStack() as undo:
        # With no protocol it takes no frames, from any interface, until it is bound.
        raw = undo.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        emulator.answer(b"", 0)  # Compile before anything waits.
        wire.keep_order()
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, _IDLE_US))
        raw.bind((interface, ETHERTYPE))
        doorbell = os.eventfd(0, os.EFD_NONBLOCK)
        undo.callback(os.close, doorbell)

        emulator.wire.socket, emulator.wire.doorbell = raw.fileno(), doorbell
        emulator.wire.virtual = False
        thread = undo.enter_context(ThreadPoolExecutor(1, "frames"))
        undo.callback(setattr, emulator.wire, "stop", True)
        realtime = thread.submit(_hurry, _PRIORITY).result()
        frames = thread.submit(emulator.run)

        listener = None
        if path:
            listener = undo.enter_context(owned_socket(path, socket.SOCK_STREAM, 0o600))
        on_ready(realtime)
        _hurry(1)  # so that a busy host does not make SDOs time out
        asyncio.run(_attend(emulator, frames, listener))


def _hurry(priority: int) -> bool:
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
        return True
    return False


async def _attend(emulator: Emulator, frames: Future[bool], listener: socket.socket | None) -> None:
    doorbell = emulator.wire.doorbell

    def on_mail() -> None:
        os.eventfd_read(doorbell)
        emulator.serve_mailboxes()

    asyncio.get_running_loop().add_reader(doorbell, on_mail)
    if listener:
        await asyncio.start_unix_server(partial(_take_order, emulator), sock=listener)
    await asyncio.wrap_future(frames)


async def _take_order(
    emulator: Emulator, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """One line of JSON each way."""
    with suppress(ConnectionError):
        try:
            reply = emulator.obey(msgspec.json.decode(await reader.readline(), type=orders.Order))
        except (ValueError, RecursionError) as error:
            reply = orders.Refused(f"not an order: {error}")
        writer.write(msgspec.json.encode(reply) + b"\n")
    writer.close()
