"""What the core has found on the bus. It lies after the state, and changes seldom."""

import mmap
from typing import Annotated

import msgspec

from servocell.contract.layout import U8, Array, Record, layout, offset_of, size_of
from servocell.ipc.memory import fence
from servocell.ipc.state import Cell


class SlaveIdentity(msgspec.Struct):
    vendor_id: int | None = None
    product_code: int | None = None
    revision: int | None = None


class ListedSlave(msgspec.Struct):
    """Any slave but a drive that is in order. What is not known is null."""

    slave_position: int
    disposition: str
    present: bool
    al_state: int
    al_status_code: int
    observed: SlaveIdentity
    expected: SlaveIdentity
    retained: SlaveIdentity


class Inventory(msgspec.Struct):
    reason: str = "none"
    reason_position: int | None = None
    held_slaves: list[ListedSlave] = []
    problem: str = ""  # why the bus went down, until it is back and the fault is reset
    obstacle: str = ""  # why it has not come back yet


@layout
class _Board(Record):
    version: int  # odd while the core is writing
    size: int
    text: Annotated[Array[U8], 1 << 18]  # over twice the longest possible list


STATE_BYTES = size_of(Cell) + size_of(_Board)
_VERSION = size_of(Cell)
_SIZE = _VERSION + offset_of(_Board, "size")
_TEXT = _VERSION + offset_of(_Board, "text")


def publish(state: mmap.mmap, inventory: Inventory) -> None:
    board, text = _Board.from_buffer(state, _VERSION), msgspec.msgpack.encode(inventory)
    board.version += 1
    fence()
    board.size = len(text)
    state[_TEXT : _TEXT + len(text)] = text
    fence()
    board.version += 1


class InventoryReader:
    def __init__(self, state: mmap.mmap) -> None:
        self._state, self._version, self._inventory = state, 0, Inventory()

    def read(self) -> Inventory:
        """The newest, or the one before it while the core is writing."""
        version = self._word(_VERSION)
        if version != self._version and version % 2 == 0:
            fence()
            text = self._state[_TEXT : _TEXT + self._word(_SIZE)]
            fence()
            if self._word(_VERSION) == version:
                self._version = version
                self._inventory = msgspec.msgpack.decode(text, type=Inventory)
        return self._inventory

    def _word(self, at: int) -> int:
        return int.from_bytes(self._state[at : at + 8], "little")
