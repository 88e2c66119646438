"""The remote listener in virtual time, with a WebSocket client that can break every rule."""

import asyncio
import json
import ssl
import struct
from contextlib import asynccontextmanager, suppress

import aiohttp

from servocell.contract.codes import JogReason
from servocell.contract.jog import JogFrame
from servocell.control.remote.settings import RemoteSettings
from tests.control.served import Answer, Client, seen, served
from tests.rig import MS
from tests.virtual import clock

BUDGET = {
    "jog_max_uncertainty_ns": 100 * MS,
    "jog_drift_ppb": 2_000_000,
    "jog_calibration_max_age_ns": 10_000 * MS,
}
UPGRADE = {
    "Connection": "keep-alive, Upgrade",
    "Upgrade": "WebSocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}
INCARNATION = "ab" * 16
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
DESCRIBE = b"GET /v1/describe HTTP/1.1\r\nHost: localhost\r\n\r\n"


def remote_settings(folder, **changes):
    files = {"ca": folder.ca, "cert": folder.server, "key": folder.server_key, "crl": folder.crl}
    given = {"listen": "0"} | {name: str(path) for name, path in files.items()} | BUDGET
    return RemoteSettings(**given | changes)


def context(folder, principal="pendant"):
    tls = ssl.create_default_context(cafile=folder.ca)
    if principal:
        tls.load_cert_chain(folder.client(principal), folder.client_key(principal))
    return tls


def listening(folder, cell=None, **changes):
    """Gives the local client."""
    return served(cell, remote=remote_settings(folder, **changes))


@asynccontextmanager
async def connection(local, tls, data=b"", **options):
    reader, writer = await asyncio.open_connection(*local.daemon.remote.address, ssl=tls, **options)
    try:
        writer.write(data)
        yield reader, writer
    finally:
        writer.transport.abort()


class RemoteClient(Client):
    def __init__(self, http, local, tls):
        super().__init__(http, local.path, local.core)
        self.local, self.tls, self.daemon = local, tls, local.daemon

    async def request(self, method, path, **options):
        url = "https://{}:{}{}".format(*self.daemon.remote.address, path)
        async with self.http.request(method, url, **options) as response:
            return Answer(response.status, response.headers, await response.read())

    def raw(self, data):
        return connection(self, self.tls, data)

    def upgrade(self, headers=UPGRADE, version="1.1", path="/v1/jog", **query):
        fields = (self.fence | {"jog_generation": 0} | query).items()
        text = "&".join(f"{key}={value}" for key, value in fields if value is not None)
        lines = [f"GET {path}?{text} HTTP/{version}", "Host: localhost"]
        return "\r\n".join([*lines, *map(": ".join, headers.items()), "", ""]).encode()

    @asynccontextmanager
    async def socket(self, **query):
        async with self.raw(self.upgrade(**query)) as (reader, writer):
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 101"), head
            assert b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n" in head
            yield Pendant(self, reader, writer, query.get("jog_generation", 0))

    @asynccontextmanager
    async def jogging(self):
        async with self.socket() as pendant:
            await pendant.calibrate()
            await pendant.begin()
            yield pendant

    async def latest_slot(self):
        return JogReason((await self.get("/v1/jog/ingress"))["latest_refusal"]["reason"])


@asynccontextmanager
async def remote_client(local, folder, principal="pendant"):
    tls = context(folder, principal)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls)) as http:
        client = RemoteClient(http, local, tls)
        renewer = asyncio.create_task(client.keep_renewing())
        try:
            yield client
        finally:
            renewer.cancel()


@asynccontextmanager
async def remotely_powered(folder, cell=None, **changes):
    async with listening(folder, cell, **changes) as local, remote_client(local, folder) as api:
        await api.acquire()
        await api.power_on()
        yield api


def framed(opcode, payload=b"", flags=0x80):
    size, mask = len(payload), b"\x12\x34\x56\x78"
    length = bytes([0x80 | size]) if size < 126 else struct.pack("!BH", 0xFE, size)
    masked = bytes(byte ^ mask[i % 4] for i, byte in enumerate(payload))
    return bytes([flags | opcode]) + length + mask + masked


class Pendant:
    """Its clock is an hour ahead of the cell's."""

    def __init__(self, api, reader, writer, jog_generation):
        self.api, self.reader, self.writer = api, reader, writer
        self.offset_ns = 3_600_000 * MS
        self.seq = self.frames = self.host_tx_ns = 0
        self.jog_generation = jog_generation

    def now(self):
        return clock() + self.offset_ns

    async def receive(self):
        first, size = await self.reader.readexactly(2)
        if size == 126:
            size = int.from_bytes(await self.reader.readexactly(2))
        assert first & 0xF0 == 0x80
        return first & 0x0F, await self.reader.readexactly(size)

    async def message(self):
        opcode, payload = await self.receive()
        assert opcode == TEXT, payload
        return json.loads(payload)

    def say(self, kind, **fields):
        self.seq += 1
        message = {"type": kind, "seq": self.seq, "source_ns": self.now()}
        if kind == "calibrate":
            message["source_incarnation"] = INCARNATION
        else:
            message |= {"axis_mask": 1, "host_tx_ns": self.host_tx_ns}
        self.writer.write(framed(TEXT, json.dumps(message | fields).encode()))

    async def step(self, **fields):
        self.say("calibrate", **fields)
        reply = await self.message()
        assert (reply["type"], reply["seq"]) == ("calibrated", self.seq), reply
        self.host_tx_ns = reply["host_tx_ns"]
        return reply

    async def calibrate(self):
        await self.step()
        await self.step(host_tx_ns=self.host_tx_ns)

    async def begin(self):
        self.say("begin")
        reply = await self.message()
        assert (reply["type"], reply["seq"]) == ("begun", self.seq), reply
        self.jog_generation = reply["jog_generation"]

    def frame(self, velocity=(0.1,), lifetime_ms=100, age_ms=0, **fields):
        self.frames += 1
        origin_ns = self.now() - age_ms * MS
        usual = {
            "session_id": tuple(bytes.fromhex(self.api.fence["session"])),
            "clock_incarnation": tuple(bytes.fromhex(INCARNATION)),
            "grant_generation": self.api.fence["generation"],
            "jog_generation": self.jog_generation,
            "source_sequence": self.frames,
            "origin_host_ns": origin_ns,
            "deadline_host_ns": origin_ns + lifetime_ms * MS,
            "axis_mask": 1,
        }
        return framed(BINARY, bytes(JogFrame(velocity=velocity, **usual | fields)))

    async def stream(self, count=1, **fields):
        for _ in range(count):
            self.writer.write(self.frame(**fields))
            await asyncio.sleep(0.01)

    async def rejected(self, label, slot, seq=None):
        reply = await self.message()
        seen(reply["reason"])
        assert reply == {"type": "rejected", "reason": label, "seq": reply["seq"]}
        assert seq in (None, reply["seq"])
        assert await self.api.latest_slot() == slot

    async def is_open(self):
        """And has been sent nothing else."""
        self.writer.write(framed(PING, b"there?"))
        return await self.receive() == (PONG, b"there?")

    async def rest(self):
        """Everything up to the end of the connection, which must come at once."""
        async with asyncio.timeout(0.05):
            with suppress(ConnectionError):
                return await self.reader.read()
        return b""
