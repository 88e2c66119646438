"""The process image: the bytes that one exchange sends and receives, and how the exchange went."""

from typing import Annotated

from servocell.contract.codes import MAX_AXES, AlState, MasterState
from servocell.contract.layout import U8, Array, Record, layout
from servocell.cycle.jit import compiled

IMAGE_BYTES = MAX_AXES * 32 * 4 + 8  # 32 entries for each drive, and the I/O terminal
_OFFSET = 0xFFFF  # Known not to be negative, the bytes of a value are moved as one word.


@layout
class Image(Record):
    """Drives follow each other in axis order, unpadded, and the I/O terminal comes last."""

    outputs_valid: bool  # false until every target is based on feedback: only read the inputs
    inputs_valid: bool  # positions can be read, although the bus may not be in OP yet
    send_code: int  # negative where the bus refused the frame
    wkc_actual: int  # short of `wkc_expected`, the inputs are not to be believed
    wkc_expected: int
    master_state: MasterState
    al_states: Annotated[Array[AlState], MAX_AXES + 1]  # by axis, then the terminal's
    outputs: Annotated[Array[U8], IMAGE_BYTES]
    inputs: Annotated[Array[U8], IMAGE_BYTES]


@compiled
def read(data: Array[int], offset: int, size: int) -> int:
    value = 0
    for byte in range(size):
        value |= data[(offset & _OFFSET) + byte] << 8 * byte
    return value


@compiled
def read_signed(data: Array[int], offset: int, size: int) -> int:
    return wrap(read(data, offset, size), 8 * size)


@compiled
def write(data: Array[int], offset: int, size: int, value: int) -> None:
    for byte in range(size):
        data[(offset & _OFFSET) + byte] = value >> 8 * byte & 0xFF


@compiled
def wrap(value: int, bits: int) -> int:
    """The value as a signed counter of that width would show it."""
    if bits >= 64:
        return value
    half = 1 << bits - 1
    return (value + half & 2 * half - 1) - half
