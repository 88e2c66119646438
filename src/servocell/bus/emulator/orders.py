"""What can be asked of a running emulator, and what it says back. A position is one on the bus."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from servocell.config.compiled import U8, U16
from servocell.contract.injection import Injection

Quirk = bool | Annotated[int, Meta(ge=-(2**62), le=2**62)] | float
State = Literal[1, 2, 4, 8]


class _Message(msgspec.Struct, tag=True, forbid_unknown_fields=True):
    pass


class Inject(_Message):
    injection: Injection


class Set(_Message):
    position: int | None  # None: every slave that has the quirk
    quirks: dict[str, Quirk]


class Unplug(_Message):
    position: int | None  # None: plug the cable back in
    frozen: bool = False


class PowerCycle(_Message):
    position: int | None


class AlterObject(_Message):
    position: int
    index: U16
    subindex: U8
    value: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class ResizeObject(_Message):
    position: int
    index: U16
    subindex: U8
    bits: Annotated[int, Meta(ge=1, le=64)]


class RemoveObject(_Message):
    position: int
    index: U16


class RefuseState(_Message):
    position: int
    state: State
    code: U16  # 0 ends the refusal


class Drop(_Message):
    position: int
    state: State
    code: U16


class Look(_Message):
    pass


Order = (
    Inject
    | Set
    | Unplug
    | PowerCycle
    | AlterObject
    | ResizeObject
    | RemoveObject
    | RefuseState
    | Drop
    | Look
)


class AxisReport(msgspec.Struct):
    index: int
    name: str
    unit: str


class SlaveReport(msgspec.Struct):
    name: str
    vendor_id: int
    product_code: int
    connected: bool
    al_state: int
    al_code: int
    syncs_without_target: int  # these three count the SYNC0 pulses in OP
    syncs_with_one_target: int
    syncs_with_several_targets: int
    writes: dict[str, int]  # by object, as in "607C:00"
    outputs: int = 0  # a terminal's
    axis: AxisReport | None = None  # the rest is a drive's
    controlword: int = 0
    statusword: int = 0
    mode: int = 0
    target_position: int = 0
    position: int = 0


class Report(_Message):
    frames: int
    malformed_frames: int
    slaves: list[SlaveReport]


class Done(_Message):
    pass


class Refused(_Message):
    explanation: str


Reply = Report | Done | Refused
