"""The event loop's end of the worker."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from servocell.config.compiled import Machine
from servocell.contract.reasons import Reason, Refusal
from servocell.control.uploads import worker
from servocell.control.uploads.verdict import Verdict

T = TypeVar("T")

_BUFFER_BYTES = 1 << 20


class Worker:
    """Starts the process at once, so that it is ready by the first upload."""

    def __init__(self, machine: Machine) -> None:
        self._machine = pickle.dumps(machine)
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    async def run(
        self, job: worker.Job, chunks: AsyncIterable[bytes], plan_fd: int, kind: type[T]
    ) -> T:
        loop = asyncio.get_running_loop()
        with self._connect(plan_fd) as connection:
            await _send(connection, self._machine + pickle.dumps(job))
            async for chunk in chunks:
                await _send(connection, chunk)
            answer = bytearray()
            try:
                connection.shutdown(socket.SHUT_WR)
                while part := await loop.sock_recv(connection, _BUFFER_BYTES):
                    answer += part
                outcome: T | Verdict = msgspec.msgpack.decode(answer, type=kind | Verdict)
            except (OSError, msgspec.DecodeError):
                raise _lost() from None
        if isinstance(outcome, Verdict):
            raise outcome.refusal()
        return outcome

    def close(self) -> None:
        self._jobs.close()
        if self._process.returncode is None:  # Once it is reaped, its number may be another's.
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()

    def _start(self) -> None:
        self._jobs, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {worker.__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Threads and fork do not mix.
                process_group=0,  # out of reach of the terminal's Ctrl-C, even while it starts
            )
        self._jobs.setblocking(False)

    def _connect(self, plan_fd: int) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                if self._process.poll() is not None:
                    self._jobs.close()
                    self._start()
                socket.send_fds(self._jobs, [b"\0"], [theirs.fileno(), plan_fd])
            except OSError:
                ours.close()
                raise _lost() from None
        ours.setblocking(False)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        return ours


async def _send(connection: socket.socket, data: bytes) -> None:
    try:
        await asyncio.get_running_loop().sock_sendall(connection, data)
    except OSError:
        raise _lost() from None


def _lost() -> Refusal:
    explanation = "The process that decodes large uploads ended early. Send the upload again."
    return Refusal(f"{Reason.BUSY}: the upload worker was lost", explanation)
