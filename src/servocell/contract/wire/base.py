"""What all wire types share."""

from typing import Annotated

import msgspec

Uint16 = Annotated[int, msgspec.Meta(ge=0, le=2**16 - 1)]
Uint32 = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]
Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
# msgspec cannot hold a bound above int64, so requests check this one themselves.
Uint64 = Annotated[int, msgspec.Meta(ge=0, extra_json_schema={"format": "uint64"})]
MAX_UINT64 = 2**64 - 1


class Wire(msgspec.Struct, omit_defaults=True, gc=False):
    """A field with a default is left out while it has that value. The others are always sent.

    These form no cycles, and a Status can hold thousands, so the collector does not track them.
    """


class Receipt(Wire, rename="pascal"):
    """The core's own records, whose keys are CamelCase."""


class Strict(Wire, forbid_unknown_fields=True):
    """Part of a request, where a misspelt key must not pass unnoticed."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if isinstance(value, int) and value > MAX_UINT64:
                raise ValueError(f"`{name}` does not fit 64 bits")
