"""rt-control and a real core in virtual time, driven only through the public sockets."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from io import BytesIO
from typing import NamedTuple
from urllib.parse import unquote

import aiohttp
import numpy as np

from servocell.contract.jog import JogFrame
from servocell.contract.rdt import write_program
from servocell.contract.reasons import Reason
from servocell.control.daemon import Settings, serve
from tests.daemons import short_folder
from tests.rig import MS, axis, machine
from tests.virtual import clock, virtual_core

SCHEMA = "rosie.rt-control.request.v1"
TERMINAL = {
    "inputs": [
        {"name": "consent", "bit": 0, "class": "fast"},
        {"name": "door", "bit": 1, "polarity": "active_low"},
    ],
    "outputs": [
        {"name": "gripper", "bit": 1, "readback_bit": 4, "expiry_ns": 200 * MS},
        {"name": "valve", "bit": 0, "readback_bit": 5, "expiry_ns": 200 * MS},
        {"name": "arc", "bit": 2, "readback_bit": 6, "class": "torch"},
    ],
}
SEEN = set()


def provokes(*labels):
    """Declares the catalogue reasons that a test meets. conftest.py holds it to that."""

    def declare(test):
        test.provokes = [Reason(label) for label in labels]
        return test

    return declare


def seen(error):
    """The catalogue label that the server put in front of `error`."""
    SEEN.add(Reason.of(error))
    return Reason.of(error)


def with_io():
    return machine(axis(), axis(), io=TERMINAL)


def line(distance=0.01, seconds=0.2, start=0.0, **marker):
    """Two points that take J1 of a two-axis cell from rest to rest."""
    return [
        {"time_ns": 0, "position": [start, 0], "velocity": [0, 0], **marker},
        {"time_ns": round(seconds * 1e9), "position": [start + distance, 0], "velocity": [0, 0]},
    ]


def smooth(distance=0.01, samples=21, start=0.0):
    """A program's positions and velocities for J1, from rest to rest."""
    u = np.linspace(0, 1, samples)
    seconds = 0.01 * (samples - 1)
    return start + distance * (3 * u**2 - 2 * u**3), distance * (6 * u - 6 * u**2) / seconds


def program(distance=0.01, samples=21, **options):
    return write_program(*smooth(distance, samples), **options)


class Answer(NamedTuple):
    status: int
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def explanation(self):
        return unquote(self.headers["Servocell-Explanation"])

    def accepted(self):
        assert self.status == 200, (self.raw, self.explanation)
        return self.body

    def refused(self, error, explains="", status=409):
        """`error` is the whole text, or its leading label."""
        assert self.status == status, self.raw
        assert error in (seen(self.body["error"]), self.body["error"]), self.body["error"]
        assert self.explanation and explains in self.explanation
        return self.body


class Client:
    def __init__(self, http, path, core):
        self.http, self.path, self.core = http, path, core
        self.fence = {}
        self.renewing = True
        self.jog_fields = {}

    async def request(self, method, path, **options):
        async with self.http.request(method, f"http://localhost{path}", **options) as response:
            return Answer(response.status, response.headers, await response.read())

    async def get(self, path):
        return (await self.request("GET", path)).accepted()["data"]

    def envelope(self, operation, **fields):
        return {"schema": SCHEMA, "operation": operation, **self.fence, **fields}

    async def send(self, operation, route="/v1/control", **fields):
        return await self.request("POST", route, json=self.envelope(operation, **fields))

    async def send_ext(self, operation, **fields):
        return await self.send(operation, "/v1/ext/control", **fields)

    async def do(self, operation, **fields):
        return (await self.send(operation, **fields)).accepted()

    async def refused(self, error, operation, explains="", **fields):
        return (await self.send(operation, **fields)).refused(error, explains)

    async def inject(self, kind, **fields):
        (await self.send_ext("inject", injection={"kind": kind, **fields})).accepted()

    @property
    def binding(self):
        digest = self.core.machine.configuration_sha256
        return {"pair_id": "cell-a", "revision": 1, "configuration_sha256": digest}

    def adopt(self, reply):
        self.fence = {key: reply["data"][key] for key in ("session", "generation")}
        return reply["data"]

    async def acquire(self, **fields):
        self.fence = {}
        fields = {"controller": "test", "binding": self.binding} | fields
        return self.adopt(await self.do("acquire", **fields))

    async def stop(self):
        return self.adopt(await self.do("stop"))

    async def keep_renewing(self):
        while True:
            await asyncio.sleep(0.15)
            if self.renewing and self.fence:
                await self.send("renew")

    async def status(self):
        return await self.get("/v1/status")

    async def until(self, condition, seconds=15):
        async with asyncio.timeout(seconds):
            while not condition(status := await self.status()):
                await asyncio.sleep(0.01)
        return status

    async def verified(self):
        mask = self.core.machine.axis_mask
        return await self.until(lambda status: status["core"]["config_verified_mask"] == mask)

    async def power_on(self):
        await self.do("enable", axis_mask=self.core.machine.axis_mask)
        await self.do("arm")
        await self.until(lambda status: all(a["readiness"] == "ready" for a in status["axes"]))

    async def idle(self):
        return await self.until(lambda status: status["motion"]["mode"] == 0)

    async def prepare(self, points=None, **fields):
        reply = await self.do("prepare_trajectory", axis_mask=1, points=points or line(), **fields)
        return reply["handle"]

    async def start(self, points=None):
        handle = await self.prepare(points)
        await self.do("start_trajectory", handle=handle)
        return handle

    async def upload(self, data, **headers):
        fence = {f"X-Control-{key.title()}": str(value) for key, value in self.fence.items()}
        return await self.request(
            "POST", "/v1/program", data=BytesIO(data), headers=fence | headers
        )

    async def load(self, data=None):
        return (await self.upload(data or program())).accepted()["data"]["identity"]

    async def handles(self):
        return {h["handle"]: h["state"] for h in (await self.status())["execution"]["handles"]}

    async def events(self, after=0):
        """Without the renewals."""
        events = []
        while (batch := await self.get(f"/v1/events?after={after}"))["events"]:
            events += batch["events"]
            after = batch["next_sequence"]
        return [event for event in events if event["type"] != "grant_renewed"]

    async def cursor(self):
        return (await self.get("/v1/events"))["latest_sequence"]

    async def jog_request(self, **fields):
        return {
            "axis_mask": 1,
            "clock_incarnation": (await self.get("/v1/jog/clock"))["incarnation"],
            "source_origin_host_ns": clock(),
            "deadline_host_ns": clock() + 100 * MS,
        } | fields

    async def begin_jog(self, operation="begin_jog", route="/v1/control"):
        request = await self.jog_request()
        generation = (await self.do(operation, route=route, **request))["handle"]
        self.jog_fields = {
            "session_id": tuple(bytes.fromhex(self.fence["session"])),
            "clock_incarnation": tuple(bytes.fromhex(request["clock_incarnation"])),
            "grant_generation": self.fence["generation"],
            "jog_generation": generation,
            "source_sequence": 0,
            "axis_mask": 1,
        }
        return generation

    def frame(self, velocity=(0.1,), **fields):
        self.jog_fields["source_sequence"] += 1
        times = {"origin_host_ns": clock(), "deadline_host_ns": clock() + 100 * MS}
        return bytes(JogFrame(velocity=velocity, **self.jog_fields | times | fields))

    async def datagram(self, *frames):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            for frame in frames:
                sock.sendto(frame, str(self.path.with_name("jog.sock")))
        await asyncio.sleep(0.003)

    @asynccontextmanager
    async def raw(self, data):
        """A connection of its own, for requests that no HTTP client would make."""
        reader, writer = await asyncio.open_unix_connection(self.path)
        try:
            writer.write(data)
            yield reader, writer
        finally:
            writer.transport.abort()


def head(path, length, **headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode()


async def read_answer(reader):
    status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = dict(line.split(": ", 1) for line in lines)
    body = await reader.readexactly(int(headers["Content-Length"]))
    return Answer(int(status.split()[1]), headers, body)


def settings(core, folder, **changes):
    given = {
        "core_socket": core.socket,
        "socket": folder / "control.sock",
        "backend": "simulation",
        "configuration_sha256": core.machine.configuration_sha256,
        "pair_id": "cell-a",
        "pair_revision": 1,
        "upload_worker": False,
        "recording": False,
    }
    return Settings(**given | changes)


@asynccontextmanager
async def control(core, **changes):
    with short_folder() as folder:
        chosen = settings(core, folder, **changes)
        connector = aiohttp.UnixConnector(str(chosen.socket), limit=0)
        async with (
            serve(chosen, clock) as daemon,
            aiohttp.ClientSession(connector=connector, auto_decompress=False) as http,
        ):
            client = Client(http, chosen.socket, core)
            client.daemon = daemon
            renewer = asyncio.create_task(client.keep_renewing())
            try:
                yield client
            finally:
                renewer.cancel()


@asynccontextmanager
async def served(cell=None, **changes):
    async with virtual_core(cell or machine()) as core, control(core, **changes) as client:
        await client.verified()
        yield client


@asynccontextmanager
async def owned(cell=None, **changes):
    async with served(cell, **changes) as client:
        await client.acquire()
        yield client


@asynccontextmanager
async def powered(cell=None, **changes):
    async with owned(cell, **changes) as client:
        if any(each.require_home for each in client.core.machine.axes):
            await client.do("home", axis_mask=client.core.machine.axis_mask)
        await client.power_on()
        yield client
