"""Which of the latest numbers in a rising series have been seen."""

from collections.abc import Iterator
from dataclasses import dataclass

WIDTH = 64


@dataclass(slots=True)
class Window:
    """Bit n of `bits` stands for `newest` − n."""

    newest: int = 0
    bits: int = 0

    def add(self, number: int) -> bool:
        """False if it was there already, or is too old to tell."""
        if number > self.newest:
            self.bits = (self.bits << min(number - self.newest, WIDTH) | 1) % (1 << WIDTH)
            self.newest = number
            return True
        age = self.newest - number
        if age >= WIDTH or self.bits >> age & 1:
            return False
        self.bits |= 1 << age
        return True

    def beyond(self, earlier: "Window") -> Iterator[int]:
        """The numbers that have been added since it was `earlier`."""
        added = self.bits & ~(earlier.bits << min(self.newest - earlier.newest, WIDTH))
        while added:
            age = added.bit_length() - 1
            added ^= 1 << age
            yield self.newest - age
