"""These run on a real loop, since the worker is a real process."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import uvloop

from servocell.contract.rdt import Marker, write_program
from servocell.contract.reasons import Refusal
from servocell.contract.wire import MAX_PROGRAM_BYTES
from servocell.control.uploads import Uploads
from tests.daemons import eventually
from tests.rig import machine

CELL = machine()
POINTS = [{"time_ns": n, "position": [n, 0]} for n in range(20_000)]
TRAJECTORY = json.dumps({"generation": 2**64 - 1, "axis_mask": 3, "points": POINTS}).encode()
PROGRAM = write_program(np.zeros((9000, 2)), markers=[Marker(0, 1, "gas", True)])


@pytest.fixture(scope="module")
def uploads():
    with closing(Uploads(CELL)) as uploads:
        yield uploads


async def chunks(body, midway=None):
    yield body[: len(body) // 2]
    if midway:
        await midway()
    yield body[len(body) // 2 :]


async def staged(context):
    async with context as upload:
        plan = os.pread(upload.fd, 1 << 24, 0)
        upload.fd = -1
        return upload, plan


def running_in_group(group):
    """Zombies have ended, whether or not anyone reaps them."""
    running = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, member_of = stat.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            continue
        if int(member_of) == group and state != "Z":
            running.append(int(stat.parent.name))
    return running


def test_the_worker_stages_what_the_loop_would(uploads):
    async def both(uploads):
        return await asyncio.gather(
            staged(uploads.trajectory(chunks(TRAJECTORY))),
            staged(uploads.program(chunks(PROGRAM), 1)),
        )

    assert uvloop.run(both(uploads)) == uvloop.run(both(Uploads(CELL, inline=True)))
    eventually(lambda: running_in_group(uploads.worker.pid) == [uploads.worker.pid])


def test_a_refusal_comes_back_from_the_worker(uploads):
    body = TRAJECTORY.replace(b'"time_ns": 7,', b'"time_ns": 7, "time_ns": 7,')
    with pytest.raises(Refusal, match="duplicate_request_field"):
        uvloop.run(staged(uploads.trajectory(chunks(body))))
    body = TRAJECTORY.replace(b"[19000, 0]", b"[19000, null]")
    with pytest.raises(Refusal, match=r"points\[19000\].position\[1\]"):
        uvloop.run(staged(uploads.trajectory(chunks(body))))


def test_the_cap_comes_before_what_the_body_holds(uploads):
    with pytest.raises(Refusal, match="body_too_large"):
        uvloop.run(staged(uploads.program(chunks(bytes(MAX_PROGRAM_BYTES + 1)), 1)))
    with pytest.raises(Refusal, match="header_json_invalid"):
        uvloop.run(staged(uploads.program(chunks(bytes(MAX_PROGRAM_BYTES)), 1)))


def test_a_stalled_upload_holds_only_its_own_slot_until_cancelled(uploads):
    async def scenario():
        descriptors, stalled = len(list(Path("/proc/self/fd").iterdir())), asyncio.Event()

        async def stall():
            stalled.set()
            await asyncio.Future()

        first = asyncio.create_task(staged(uploads.trajectory(chunks(TRAJECTORY, stall))))
        await stalled.wait()
        assert (uploads.open_slots, uploads.staging) == (1, True)
        with pytest.raises(Refusal, match="busy"):
            await staged(uploads.trajectory(chunks(b"{}")))
        upload, _ = await staged(uploads.program(chunks(write_program(np.zeros(200))), 1))
        assert upload.points == 200
        first.cancel()
        await asyncio.wait([first])
        assert (uploads.open_slots, uploads.staging) == (2, False)
        assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors

    asyncio.run(scenario())
    eventually(lambda: running_in_group(uploads.worker.pid) == [uploads.worker.pid])


def test_the_worker_ignores_ctrl_c_and_is_replaced_when_killed(uploads):
    def upload(signal_midway=None):
        async def send():
            os.killpg(uploads.worker.pid, signal_midway)
            if signal_midway == signal.SIGKILL:
                eventually(lambda: not running_in_group(uploads.worker.pid))

        body = chunks(TRAJECTORY, send if signal_midway else None)
        return uvloop.run(staged(uploads.trajectory(body)))[0].points

    assert upload() == upload(signal.SIGINT) == len(POINTS)
    with pytest.raises(Refusal, match="busy: the upload worker was lost"):
        upload(signal.SIGKILL)
    assert upload() == len(POINTS)


OWNER = """
import asyncio
from servocell.config.compiler import builtin_cell
from servocell.control.uploads import Uploads

uploads = Uploads(builtin_cell().machine)

async def chunks():
    yield b'{"points":[' + b" " * 8_000_000  # more than the socket holds, so the job has begun
    print(uploads.worker.pid, flush=True)
    await asyncio.Future()

asyncio.run(uploads.trajectory(chunks()).__aenter__())
"""


def test_the_worker_and_its_job_end_when_their_owner_is_killed():
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        try:
            group = int(owner.stdout.readline())
            assert len(running_in_group(group)) == 4  # the worker, the job and its two forks
        finally:
            owner.kill()
    eventually(lambda: not running_in_group(group))
