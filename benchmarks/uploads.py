"""How long 250,000 points × 9 axes with velocities take to prepare, from first byte to reply.

The bodies are encoded beforehand, so that the figures are the cell's and not an encoder's.
"""

import http.client
import statistics
import time
from contextlib import closing
from pathlib import Path
from socket import AF_UNIX
from socket import socket as new_socket

import msgspec
import numpy as np

from benchmarks.cells import running_cell
from servocell.contract.rdt import MAX_SAMPLES, write_program
from servocell.contract.wire import GENERATION_HEADER, REQUEST_SCHEMA, SESSION_HEADER, Fence, Point

RUNS = 7
DT_NS = 10_000_000


def measure() -> dict[str, float]:
    program, points = largest_plans()
    as_json, as_rdt = [], []
    with running_cell() as (cell, socket):
        for _ in range(RUNS):
            with cell.control("benchmark") as robot:  # Leaving frees the plan slots.
                robot.home()
                robot.power_on()
                for post, body, times in (
                    (post_points, points, as_json),
                    (post_program, program, as_rdt),
                ):
                    began = time.perf_counter()
                    post(socket, robot.fence, body)
                    times.append(time.perf_counter() - began)
    return {
        f"prepare as JSON ({len(points) / 1e6:.0f} MB), s": statistics.median(as_json),
        f"prepare as .rdt ({len(program) / 1e6:.0f} MB), s": statistics.median(as_rdt),
    }


def largest_plans() -> tuple[bytes, bytes]:
    dt_s = DT_NS / 1e9
    phase = np.linspace(0, 2 * np.pi * 250, MAX_SAMPLES)[:, np.newaxis]
    amplitudes = np.linspace(-0.42, 0.45, 9)
    positions = amplitudes * (1 - np.cos(phase))
    velocities = amplitudes * np.sin(phase) * phase[1] / dt_s
    times = range(0, MAX_SAMPLES * DT_NS, DT_NS)
    points = list(map(Point, times, positions.tolist(), velocities.tolist()))
    return write_program(positions, velocities, dt_s=dt_s), msgspec.json.encode(points)


def post_points(socket: Path, fence: Fence, points: bytes) -> bytes:
    envelope = {"schema": REQUEST_SCHEMA, "operation": "prepare_trajectory", "axis_mask": 511}
    head = msgspec.json.encode(envelope | msgspec.structs.asdict(fence))[:-1]
    return call(socket, "/v1/control", [head, b',"points":', points, b"}"], {})


def post_program(socket: Path, fence: Fence, program: bytes) -> bytes:
    headers = {SESSION_HEADER: fence.session, GENERATION_HEADER: str(fence.generation)}
    return call(socket, "/v1/program", [program], headers)


def call(socket: Path, path: str, body: list[bytes] | None, headers: dict[str, str]) -> bytes:
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = new_socket(AF_UNIX)
        connection.sock.connect(str(socket))
        length = {"Content-Length": str(sum(map(len, body or [])))}
        connection.request("POST" if body else "GET", path, body, headers | length)
        response = connection.getresponse()
        reply = response.read()
    if response.status != http.client.OK:
        raise RuntimeError(f"{path} was refused: {reply.decode()}")
    return reply
