"""How a command ends badly: one message and an exit status."""

from enum import IntEnum


class Exit(IntEnum):
    INVALID = 1  # a bad file, or a daemon that died
    REFUSED = 2  # by the cell, or for bad usage
    TRANSPORT = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class Failure(Exception):
    def __init__(self, message: str, status: Exit = Exit.REFUSED) -> None:
        super().__init__(message)
        self.status = status
