"""The 224-byte frame of a jog velocity, and the 352-byte one of a stream. Little-endian."""

from typing import Annotated

from servocell.contract.codes import MAX_AXES
from servocell.contract.layout import U8, U32, U64, Array, Record, layout, size_of

JOG_SOCKET_NAME = "jog.sock"  # beside the control socket


@layout
class JogFrame(Record):
    session_id: Annotated[Array[U8], 32]  # the session token, hex-decoded
    clock_incarnation: Annotated[Array[U8], 16]  # likewise
    grant_generation: U64
    jog_generation: U64
    source_sequence: U64
    origin_host_ns: U64
    deadline_host_ns: U64
    axis_mask: U32
    reserved: U32
    velocity: Annotated[Array[float], MAX_AXES]


@layout
class StreamFrame(JogFrame):
    """`velocity` is the target's own, and may be zero."""

    position: Annotated[Array[float], MAX_AXES]


JOG_FRAME_BYTES = size_of(JogFrame)
STREAM_FRAME_BYTES = size_of(StreamFrame)

_BY_SIZE = {JOG_FRAME_BYTES: JogFrame, STREAM_FRAME_BYTES: StreamFrame}


def read_frame(data: bytes) -> JogFrame | None:
    """Either kind, or None for a size that neither has."""
    kind = _BY_SIZE.get(len(data))
    return kind.from_buffer_copy(data) if kind else None
