"""Waiting for a socket whose messages carry descriptors, which asyncio cannot receive."""

import asyncio
import socket


async def readable(sock: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(sock, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sock)
