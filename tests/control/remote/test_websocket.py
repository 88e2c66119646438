import asyncio
import random
import struct

import pytest

from servocell.contract.codes import JogReason
from servocell.contract.reasons import Refusal
from servocell.control.remote.websocket import CLOSE_CODES, read_frame
from tests.control.remote.rig import BINARY, CLOSE, PING, PONG, TEXT, framed, remotely_powered
from tests.control.served import provokes, seen

# Where a frame breaks several rules, the first in the contract's order decides.
VIOLATIONS = [
    ("fragmentation rejected", 1009, framed(BINARY, b"half", flags=0x40)),
    ("fragmentation rejected", 1009, framed(0, b"rest")),
    ("invalid frame flags", 1002, framed(BINARY, bytes(5000), flags=0xC0)),
    ("invalid frame flags", 1002, b"\x82\x01x"),
    ("noncanonical length", 1002, b"\x82\xfe\x00\x7d"),
    ("noncanonical length", 1002, b"\x82\xff" + struct.pack("!Q", 65535)),
    ("noncanonical length", 1002, b"\x82\xff" + struct.pack("!Q", 2**63)),
    ("payload too large", 1009, b"\x83\xfe\x10\x01"),
    ("payload too large", 1009, b"\x82\xff" + struct.pack("!Q", 2**62)),
    ("invalid opcode", 1002, framed(3)),
    ("invalid opcode", 1002, framed(11, bytes(126))),
    ("control payload too large", 1002, framed(PING, bytes(126))),
    ("invalid UTF-8", 1007, framed(TEXT, b"\xed\xa0\x80")),
    ("invalid close payload", 1002, framed(CLOSE, b"\x03")),
    *(
        ("invalid close code", 1002, framed(CLOSE, code.to_bytes(2) + b"\xff"))
        for code in (999, 1004, 1006, 1015, 2999, 5000)
    ),
    ("invalid close reason", 1007, framed(CLOSE, b"\x03\xe8\xff")),
]


async def parse(data):
    stream = asyncio.StreamReader()
    stream.feed_data(data)
    stream.feed_eof()
    return await read_frame(stream)


@provokes(*CLOSE_CODES)
async def test_each_violation_closes_with_its_code_alone_and_ends_the_jog(folder):
    async with remotely_powered(folder) as api:
        for count, (label, code, data) in enumerate(VIOLATIONS, 1):
            with pytest.raises(Refusal) as caught:
                await parse(data)
            assert seen(caught.value.error) == label
            async with api.jogging() as pendant:
                await pendant.stream(velocity=(0,))
                pendant.writer.write(data + pendant.frame())
                assert await pendant.rest() == b"\x88\x02" + code.to_bytes(2)
                await asyncio.sleep(0.005)
                jog = api.core.cell.jog
                assert (jog.open, jog.source_sequence) == (False, 1)
            ingress = await api.get("/v1/jog/ingress")
            assert ingress["refused_by_reason"][JogReason.INVALID_VECTOR] == count


async def test_the_largest_frames_and_every_valid_close_code_pass():
    for opcode, size in (BINARY, 0), (BINARY, 125), (TEXT, 126), (BINARY, 4096), (PING, 125):
        payload = bytes(i % 128 for i in range(size))
        assert await parse(framed(opcode, payload)) == (opcode, payload)
    for payload in b"", *(code.to_bytes(2) for code in (1000, 1003, 1007, 1014, 3000, 4999)):
        assert await parse(framed(CLOSE, payload)) == (CLOSE, payload)


async def test_any_bytes_give_a_frame_a_close_code_or_a_wait_for_more():
    chance, frames = random.Random(0), 0
    for _ in range(5000):
        data = bytes([0x80 | chance.randrange(16)]) + chance.randbytes(chance.randrange(200))
        try:
            frames += bool(await parse(data))
        except Refusal as refusal:
            assert refusal.reason in CLOSE_CODES
        except EOFError:
            pass
    assert frames > 100


async def test_a_frame_may_come_with_the_upgrade_or_byte_by_byte(folder):
    async with (
        remotely_powered(folder) as api,
        api.raw(api.upgrade() + framed(PING, b"early")) as (reader, writer),
    ):
        await reader.readuntil(b"\r\n\r\n")
        for byte in framed(PING, b"slow"):
            writer.write(bytes([byte]))
            await asyncio.sleep(0.001)
        pong = bytes([0x80 | PONG])
        assert await reader.readexactly(13) == pong + b"\x05early" + pong + b"\x04slow"
