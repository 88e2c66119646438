"""What a page may say.

Each message echoes the `stamp` of the newest frame that the page had seen: a reading of the
console's own clock. The message cannot be older than that, whatever delayed it.
"""

from typing import Annotated, Literal

import msgspec

MAX_MESSAGE_BYTES = 4096

Sign = Literal[-1, 1]
Index = Annotated[int, msgspec.Meta(ge=0)]


class _Message(msgspec.Struct, tag=str.lower, forbid_unknown_fields=True):
    stamp: float


class Pulse(_Message):
    """The answer to each frame, from a page that is visible."""

    held: bool
    scope: bool


class Take(_Message):
    pass


class Release(_Message):
    pass


class Stop(_Message):
    pass


class Halt(_Message):
    pass


class Pause(_Message):
    pass


class Resume(_Message):
    pass


class PowerOn(_Message):
    pass


class PowerOff(_Message):
    pass


class Reset(_Message):
    pass


class Home(_Message):
    """`rezero` names the axes whose new zero the operator has confirmed."""

    rezero: list[str] = []


class Dismiss(_Message):
    """No to a new zero."""


class Speed(_Message):
    fraction: Annotated[float, msgspec.Meta(ge=0.01, le=1)]


class Jog(_Message):
    """A button went down. It stays so while pulses say `held`."""

    axis: Index
    sign: Sign
    commissioning: bool = False


class Twist(_Message):
    """Likewise for the tool: along x, y and z, then about them."""

    direction: Annotated[int, msgspec.Meta(ge=0, le=5)]
    sign: Sign
    frame: Literal["base", "tool"]


class Step(_Message):
    axis: Index
    distance: Annotated[float, msgspec.Meta(ge=-0.2, le=0.2)]


class Approach(_Message):
    """`digest` is that of the program on the operator's screen."""

    digest: str


class Run(_Message):
    digest: str


Work = PowerOn | PowerOff | Reset | Home | Jog | Twist | Step | Approach | Run
"""One of these goes on at a time."""
Command = Take | Release | Stop | Halt | Pause | Resume | Speed | Dismiss | Work

decode = msgspec.json.Decoder(Pulse | Command).decode
