"""Writers and readers of one type of sample on every path, and the memory that they use."""

import struct
from collections.abc import Callable, Mapping
from typing import Generic, Protocol, Self, TypeVar

from servocell.teleop.paths import MAX_DATAGRAM_BYTES, Path, Slot
from servocell.teleop.profile import Profile
from servocell.teleop.samples import Rejected, Verdict
from servocell.teleop.sealing import OVERHEAD_BYTES, Opener, Sealer

MAX_UNSPLIT_BYTES = MAX_DATAGRAM_BYTES - OVERHEAD_BYTES


class Sample(Protocol):
    @staticmethod
    def max_bytes() -> int | None:
        """None if there is no bound."""

    def write(self, block: memoryview) -> int:
        """Returns the size."""

    @classmethod
    def read(cls, data: memoryview) -> Self: ...


S = TypeVar("S", bound=Sample)


class EndpointError(ValueError):
    """It starts with `unbounded`, `oversized`, `fragmenting` or `exhausted`."""


class Factory:
    """Each serialisation block is either here or in one live writer."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        size = 2 * profile.max_sample_bytes + OVERHEAD_BYTES  # a sample, and the same sealed
        self._pool = [memoryview(bytearray(size)) for _ in range(profile.serializing)]

    @property
    def free_blocks(self) -> int:
        return len(self._pool)

    def writer(self, kind: type[S], link: int, keys: Mapping[Path, bytes]) -> "Writer[S]":
        self._bound(kind)
        if not self._pool:
            raise EndpointError(f"exhausted: all {self._profile.serializing} writers are in use")
        block = self._pool.pop()
        try:
            sealers = {path: Sealer(link, key) for path, key in keys.items()}
            return Writer(sealers, block, self._pool.append)
        except BaseException:
            self._pool.append(block)
            raise

    def reader(self, kind: type[S], link: int, keys: Mapping[Path, bytes]) -> "Reader[S]":
        block = memoryview(bytearray(self._bound(kind)))
        return Reader(kind, {path: Opener(link, key) for path, key in keys.items()}, block)

    def _bound(self, kind: type[Sample]) -> int:
        size, capacity = kind.max_bytes(), self._profile.max_sample_bytes
        if size is None:
            raise EndpointError(f"unbounded: a {kind.__name__} has no largest size")
        for problem, most in ("oversized", capacity), ("fragmenting", MAX_UNSPLIT_BYTES):
            if size > most:
                raise EndpointError(f"{problem}: a {kind.__name__} has {size} bytes, over {most}")
        return size


class Writer(Generic[S]):
    """Closing or dropping it gives its block back."""

    def __init__(
        self,
        sealers: dict[Path, Sealer],
        block: memoryview,
        give_back: Callable[[memoryview], None],
    ) -> None:
        self.sealers = sealers
        self._block: memoryview | None = block
        self._give_back = give_back

    def write(self, sample: S) -> None:
        """Serialise it once, and seal and send it on each path that has a peer."""
        if (block := self._block) is None:
            raise ValueError("the writer is closed")
        size = sample.write(block)
        plain, rest = block[:size], block[size:]
        for path, sealer in self.sealers.items():
            if path.peer is not None:
                path.send(sealer.seal(plain, rest))

    def close(self) -> None:
        block, self._block = self._block, None
        if block is not None:
            self._give_back(block)

    def __del__(self) -> None:
        self.close()


class Reader(Generic[S]):
    def __init__(self, kind: type[S], openers: dict[Path, Opener], block: memoryview) -> None:
        self.openers = openers
        self._kind = kind
        self._block = block

    def read(self, path: Path, slot: Slot) -> tuple[S, bool]:
        """The sample, and whether it is the newest on its path. Raises Rejected."""
        if not (opener := self.openers.get(path)):
            raise Rejected(Verdict.UNAUTHENTIC)
        newest = opener.seen.newest
        data = opener.open(slot.datagram, self._block)
        try:
            return self._kind.read(data), opener.seen.newest > newest
        except (ValueError, struct.error):
            raise Rejected(Verdict.MALFORMED) from None
