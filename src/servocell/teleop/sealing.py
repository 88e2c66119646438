"""ChaCha20-Poly1305, with a key of its own for each direction of each path of each link."""

import itertools
import os
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from servocell.teleop.samples import Rejected, Verdict
from servocell.teleop.window import Window

KEY_BYTES = 32
PREFIX_BYTES = 8

_MAGIC = b"SCT1"
_HEADER = struct.Struct(f"<{PREFIX_BYTES}sQ")  # All but the magic is the nonce.

OVERHEAD_BYTES = _HEADER.size + 16


def prefix_of(link: int) -> bytes:
    """How every datagram of a link starts."""
    return _MAGIC + link.to_bytes(4, "little")


class Sealer:
    def __init__(self, link: int, key: bytes) -> None:
        self.counter = 0  # of the latest datagram
        self._prefix = prefix_of(link)
        self._cipher = ChaCha20Poly1305(key)
        self._counters = itertools.count(1)  # Not even a signal handler gets one twice.
        self._pid = os.getpid()

    def seal(self, sample: memoryview, block: memoryview) -> memoryview:
        if os.getpid() != self._pid:
            raise RuntimeError("a forked process would repeat its parent's nonces; open a new link")
        self.counter = counter = next(self._counters)
        header = _HEADER.pack(self._prefix, counter)
        datagram = block[: len(sample) + OVERHEAD_BYTES]
        datagram[: _HEADER.size] = header
        self._cipher.encrypt_into(header[len(_MAGIC) :], sample, header, datagram[_HEADER.size :])
        return datagram


class Opener:
    def __init__(self, link: int, key: bytes) -> None:
        self.seen = Window()
        self.opened = 0
        self._prefix = prefix_of(link)
        self._cipher = ChaCha20Poly1305(key)

    def open(self, datagram: memoryview, block: memoryview) -> memoryview:
        """The sample, in `block`. Raises Rejected."""
        size = len(datagram) - OVERHEAD_BYTES
        if not 0 < size <= len(block) or datagram[:PREFIX_BYTES] != self._prefix:
            raise Rejected(Verdict.UNAUTHENTIC)
        header, sample = datagram[: _HEADER.size], block[:size]
        try:
            self._cipher.decrypt_into(
                header[len(_MAGIC) :], datagram[_HEADER.size :], header, sample
            )
        except InvalidTag:
            raise Rejected(Verdict.UNAUTHENTIC) from None
        if not self.seen.add(_HEADER.unpack(header)[1]):
            raise Rejected(Verdict.REPLAYED)
        self.opened += 1
        return sample
