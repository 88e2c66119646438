"""What the SDK raises. A bad argument is a plain ValueError."""

from collections.abc import Iterable, Sequence

from servocell.contract.wire import RawResponse
from servocell.contract.wire.ext import LatchedFault


class Error(Exception):
    """`reason` is a label for programs to match, and `explanation` is for people."""

    def __init__(self, reason: str, explanation: str, axes: Iterable[str] = ()) -> None:
        super().__init__(reason, explanation)
        self.reason = reason
        self.explanation = explanation
        self.axes = tuple(axes)  # those at fault, where the SDK knows them

    def __str__(self) -> str:
        return f"{self.explanation} [{self.reason}]"


class Refused(Error):
    """The command was turned down: by the cell, with `response`, or before it was sent."""

    def __init__(
        self,
        reason: str,
        explanation: str,
        axes: Iterable[str] = (),
        response: RawResponse | None = None,
    ) -> None:
        super().__init__(reason, explanation, axes)
        self.response = response


class ControlLost(Refused):
    """The lease has ended, so the cell has no power. Take control again to go on."""


class Interrupted(Error):
    """Motion or powering ended early. `reason` is `halt`, or why the core took power away."""

    def __init__(
        self,
        reason: str,
        explanation: str,
        axes: Iterable[str] = (),
        faults: Sequence[LatchedFault] = (),
    ) -> None:
        super().__init__(reason, explanation, axes)
        self.faults = faults


class TimedOut(Error):
    """A wait ran out. Whatever was waited for may still be going on."""


class TransportError(Error):
    """No usable answer came. If `uncertain`, the cell may have carried the command out."""

    def __init__(self, explanation: str, uncertain: bool = False) -> None:
        super().__init__("transport", explanation)
        self.args = (explanation, uncertain)
        self.uncertain = uncertain

    def __str__(self) -> str:
        return self.explanation
