"""The process that decodes large uploads while they arrive, away from the event loop.

It waits with its imports done and forks for each job. So a job starts within milliseconds, a slow
sender holds up no other job, and all of a job's memory goes back to the system.

Standard input is a socket that brings two descriptors for each job: a connection and the plan
file. The connection carries the pickled machine and job, then the body, and takes the answer
back. When rt-control ends, however it does, all those sockets close, and every process here ends.
"""

import gc
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from io import BufferedIOBase
from typing import NoReturn

import msgspec

from servocell.config.compiled import Machine
from servocell.contract.reasons import Refusal
from servocell.control.uploads.program import ProgramUpload
from servocell.control.uploads.trajectory import TrajectoryUpload
from servocell.control.uploads.verdict import Verdict

Job = Callable[[BufferedIOBase, Machine, int], ProgramUpload | TrajectoryUpload]

_NICENESS = 10
_DRAIN_BYTES = 1 << 18


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps finished jobs
    # A batch process does not take the processor from rt-control when a write wakes it.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    os.nice(_NICENESS)
    gc.disable()  # A job is short, and collecting would touch every page that it shares with us.
    with socket.socket(fileno=sys.stdin.fileno()) as jobs:
        while fds := socket.recv_fds(jobs, 1, 2)[1]:
            if os.fork() == 0:
                os.dup2(sys.stdout.fileno(), jobs.fileno())  # closes it, but keeps 0 taken
                _run_and_exit(*fds)
            for fd in fds:
                os.close(fd)


def _run_and_exit(connection_fd: int, plan_fd: int) -> NoReturn:
    try:
        with suppress(ConnectionError, EOFError, pickle.UnpicklingError):  # an abandoned upload
            _run(socket.socket(fileno=connection_fd), plan_fd)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _run(connection: socket.socket, plan_fd: int) -> None:
    body = connection.makefile("rb")
    machine: Machine = pickle.load(body)
    job: Job = pickle.load(body)
    answer: msgspec.Struct
    try:
        answer = job(body, machine, plan_fd)
    except Refusal as refusal:
        answer = Verdict.of(refusal)
    while body.read(_DRAIN_BYTES):  # A body above its cap is refused for that, whatever else.
        pass
    connection.sendall(msgspec.msgpack.encode(answer))
    connection.shutdown(socket.SHUT_WR)
