"""How long the largest motion takes to prepare, from its first byte to the reply."""

import http.client
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path
from socket import AF_UNIX
from socket import socket as new_socket

import msgspec
import numpy as np

import servocell
from servocell.contract.rdt import MAX_SAMPLES, write_program
from servocell.contract.wire import GENERATION_HEADER, REQUEST_SCHEMA, SESSION_HEADER, Point

RUNS = 5
DT_NS = 10_000_000


def measure(socket: Path) -> dict[str, float]:
    """Median seconds for 250,000 points × 9 axes with velocities, in an idle built-in cell.

    The bodies are encoded beforehand, so that the figures are the cell's and not an encoder's.
    """
    program, points = _bodies()
    as_json, as_rdt = [], []
    with servocell.connect(str(socket)) as cell:
        for _ in range(RUNS):
            with cell.control("benchmark") as robot:  # Leaving frees the plan slots.
                robot.home()
                robot.power_on()
                session, generation = robot.fence.session, robot.fence.generation
                envelope = {
                    "schema": REQUEST_SCHEMA,
                    "operation": "prepare_trajectory",
                    "session": session,
                    "generation": generation,
                    "axis_mask": 511,
                }
                body = [msgspec.json.encode(envelope)[:-1], b',"points":', points, b"}"]
                as_json.append(_timed_post(socket, "/v1/control", body, {}))
                fence = {SESSION_HEADER: session, GENERATION_HEADER: str(generation)}
                as_rdt.append(_timed_post(socket, "/v1/program", [program], fence))
    return {
        "prepare_json_s": statistics.median(as_json),
        "prepare_rdt_s": statistics.median(as_rdt),
    }


def _bodies() -> tuple[bytes, bytes]:
    dt_s = DT_NS / 1e9
    phase = np.linspace(0, 2 * np.pi * 250, MAX_SAMPLES)[:, np.newaxis]
    amplitudes = np.linspace(-0.42, 0.45, 9)
    positions = amplitudes * (1 - np.cos(phase))
    velocities = amplitudes * np.sin(phase) * phase[1] / dt_s
    times = range(0, MAX_SAMPLES * DT_NS, DT_NS)
    points = list(map(Point, times, positions.tolist(), velocities.tolist()))
    return write_program(positions, velocities, dt_s=dt_s), msgspec.json.encode(points)


def _timed_post(socket: Path, path: str, body: list[bytes], headers: dict[str, str]) -> float:
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = new_socket(AF_UNIX)
        connection.sock.connect(str(socket))
        length = {"Content-Length": str(sum(map(len, body)))}
        started = time.perf_counter()
        connection.request("POST", path, body, headers | length)
        response = connection.getresponse()
        reply = response.read()
        seconds = time.perf_counter() - started
    if response.status != http.client.OK:
        raise RuntimeError(f"{path} was refused: {reply.decode()}")
    return seconds


if __name__ == "__main__":
    print(measure(Path(sys.argv[1])))
