"""Why a program is refused."""


class RdtError(ValueError):
    """`reason` is a catalogue label, and `text` the whole `error` of the API's reply.

    Some reasons carry no detail on the wire, so `explanation` tells a person what is wrong.
    """

    def __init__(
        self, reason: str, detail: str = "", segment: int | None = None, explanation: str = ""
    ) -> None:
        super().__init__(reason, detail, segment, explanation)
        self.reason = reason
        self.detail = detail if segment is None else f"segment {segment}: {detail}"
        self.segment = segment
        self.explanation = explanation

    @property
    def text(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason

    def __str__(self) -> str:
        return f"{self.text} ({self.explanation})" if self.explanation else self.text
