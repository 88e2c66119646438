"""A refusal as plain data, which can wait, or cross from the worker to the event loop."""

from typing import Self

import msgspec

from servocell.contract.rdt import RdtError
from servocell.contract.reasons import Refusal


class Verdict(msgspec.Struct, tag=True):
    error: str
    explanation: str = ""

    @classmethod
    def of(cls, cause: Refusal | RdtError) -> Self:
        if isinstance(cause, Refusal):
            return cls(cause.error, cause.explanation)
        return cls(cause.text, cause.explanation or cause.detail)

    def refusal(self) -> Refusal:
        return Refusal(self.error, self.explanation)
