"""What a drive offers, as its ESI file or the drive itself tells it."""

from dataclasses import dataclass, field
from typing import NamedTuple

Address = tuple[int, int]  # an object's index and subindex


class Mapped(NamedTuple):
    """One entry of a PDO."""

    address: Address
    bits: int
    name: str = ""


@dataclass(frozen=True)
class OfferedPdo:
    index: int
    entries: tuple[Mapped, ...]
    assigned: bool = False  # as the drive comes
    mandatory: bool = False
    editable: bool = False
    room: int = 0  # for this many entries, where that is known
    excludes: frozenset[int] = frozenset()


class Offer(NamedTuple):
    """The PDOs of one direction."""

    sync_manager: int
    pdos: tuple[OfferedPdo, ...]
    assignable: bool
    room: int = 0  # for this many PDOs at once, where that is known
    mappable: frozenset[Address] = frozenset()  # besides what the PDOs hold already


class InitCommand(NamedTuple):
    address: Address
    data: bytes
    comment: str


@dataclass(kw_only=True)
class Device:
    name: str
    vendor_id: int
    product_code: int
    revision: int
    outputs: Offer
    inputs: Offer
    dc_assign_activate: int
    separate_read_write: bool = False
    access_known: bool = True  # or else what is not editable here may yet be writable
    module_idents: tuple[int, ...] = ()
    init_commands: tuple[InitCommand, ...] = ()
    values: dict[Address, int] = field(default_factory=dict)  # factory or present settings
    notes: list[str] = field(default_factory=list)  # what its user should know


def spelt(address: Address) -> str:
    return f"0x{address[0]:04X}:{address[1]:02X}"
