"""What leaving a `with` block means, for everything in the SDK."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from servocell.client.errors import Error


class Closing(ABC):
    """A failure to close never hides an exception from the block: it becomes a note on it."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with closing_after(error):
            self.close()


@contextmanager
def closing_after(error: BaseException | None) -> Iterator[None]:
    try:
        yield
    except Error as failure:
        if error is None:
            raise
        if str(failure) != str(error):
            error.add_note(f"While closing: {failure}")
