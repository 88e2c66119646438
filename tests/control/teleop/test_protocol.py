"""A sender that knows only docs/teleop-protocol.md. It imports nothing of servocell's."""

import asyncio
import fcntl
import itertools
import mmap
import os
import socket
import struct
from contextlib import ExitStack, suppress

import pytest
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from tests.control.served import powered
from tests.control.teleop.rig import listening

PROBE, VELOCITY, POSITION, RENEW, HALT, STOP, RELEASE = 0, 1, 2, 4, 5, 6, 7


class Udp:
    def __init__(self, address, undo):
        host, port = address.rsplit(":", 1)
        self.cell = host, int(port)
        self.socket = undo.enter_context(socket.socket(type=socket.SOCK_DGRAM))

    def send(self, datagram):
        self.socket.sendto(datagram, self.cell)

    def receive(self):
        return self.socket.recv(1200, socket.MSG_DONTWAIT)


class Memory:
    def __init__(self, address, undo):
        self.door, self.slots = address.removeprefix("shm:"), itertools.cycle(range(64))
        self.fd = os.memfd_create("sender", os.MFD_ALLOW_SEALING)
        undo.callback(os.close, self.fd)
        os.ftruncate(self.fd, 154_624)
        fcntl.fcntl(self.fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.memory = mmap.mmap(self.fd, 0)
        self.bell, self.far_end = map(undo.enter_context, socket.socketpair())

    def send(self, datagram):
        if self.door:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as knock:
                knock.connect(self.door)
                socket.send_fds(knock, [datagram], [self.fd, self.far_end.fileno()])
            self.door = None
        else:
            slot = next(self.slots)
            struct.pack_into("<Q1200s", self.memory, 1208 * slot, len(datagram), datagram)
            self.bell.send(bytes([slot]))

    def receive(self):
        [slot] = self.bell.recv(1, socket.MSG_DONTWAIT)
        size, content = struct.unpack_from("<Q1200s", self.memory, 1208 * (64 + slot))
        return content[:size]


class Sender:
    def __init__(self, link, paths):
        self.link, self.paths = link, paths
        self.counter, self.seen = 0, bytes(192)

    def cipher(self, place, key):
        return ChaCha20Poly1305(bytes.fromhex(self.link["paths"][place][key]))

    def word(self, offset):
        return struct.unpack_from("<Q", self.seen, offset)[0]

    async def send(self, kind, sequence, *values):
        """And listen for two refreshes."""
        identity = [self.link[name] for name in ("robot", "session", "epoch", "stream")]
        sample = struct.pack("<BB6x5Qq", kind, len(values), *identity, sequence, 0)
        sample += self.seen[136:192] + struct.pack(f"<{len(values)}d", *values)
        self.counter += 1
        header = b"SCT1" + struct.pack("<IQ", self.link["id"], self.counter)
        for place, path in self.paths.items():
            path.send(
                header + self.cipher(place, "command_key").encrypt(header[4:], sample, header)
            )
        await asyncio.sleep(2 * self.link["refresh_ns"] / 1e9)
        for place, path in self.paths.items():
            with suppress(BlockingIOError):
                while datagram := path.receive():
                    cipher = self.cipher(place, "observation_key")
                    seen = cipher.decrypt(datagram[4:16], datagram[16:], datagram[:16])
                    if struct.unpack_from("<Q", seen, 8)[0] > self.word(8):
                        self.seen = seen


@pytest.mark.parametrize("kinds", [{0: Udp, 1: Udp}, {2: Memory}])
async def test_the_page_is_enough_to_drive_renew_halt_stop_and_release(kinds):
    async with powered(teleop=listening()) as api:
        link = (await api.send_ext("open_teleop", axis_mask=3)).accepted()["data"]
        api.renewing, axis = False, api.core.cell.axes[0]
        with ExitStack() as undo:
            paths = {i: kind(link["paths"][i]["address"], undo) for i, kind in kinds.items()}
            sender = Sender(link, paths)
            await sender.send(PROBE, 0)
            for sequence in range(1, 21):
                await sender.send(VELOCITY, sequence, 0.1, 0)
                await sender.send(RENEW, sequence)
            assert axis.velocity == pytest.approx(0.1)
            assert struct.unpack_from("<6Q", sender.seen, 88) == (20, 2**20 - 1) * 3
            assert (sender.seen[:4], sender.word(48)) == (bytes([2, 3, 0, 3]), 20)
            for place in paths:
                assert struct.unpack_from("<Q8xQ", sender.seen, 224 + 24 * place) == (41, 41)

            await sender.send(HALT, 1)
            for sequence in range(21, 26):
                await sender.send(VELOCITY, sequence, 0.1, 0)
            assert (sender.word(56), sender.seen[4], axis.velocity) == (1, 0, 0)
            assert (sender.word(72), sender.seen[5]) == (25, 8)

            link["stream"] = sender.word(32)
            target = struct.unpack_from("<2d", sender.seen, 208)
            await sender.send(POSITION, 26, *target)
            assert target[0] == axis.position > 0.05 and sender.word(120) == 26

            await sender.send(STOP, 1)
            assert (sender.word(64), sender.word(24)) == (1, link["epoch"] + 1)
            assert sender.seen[3:5] == bytes([0, 1])
            await sender.send(RELEASE, 1)
            assert sender.seen[:3] == bytes([0, 3, 2])
