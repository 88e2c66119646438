"""The text messages of the WebSocket jog lane. `source_ns` is on the sender's own clock."""

from servocell.contract.wire.base import Strict, Uint32, Uint64, Wire

JOG_PATH = "/v1/jog"  # with `session`, `generation` and `jog_generation` in the query
COMMISSIONING_JOG_PATH = "/v1/ext/commissioning_jog"  # the same, but Begin opens that kind of jog
STREAM_PATH = "/v1/ext/stream"  # likewise
MAX_WEBSOCKET_PAYLOAD_BYTES = 4096
NATIVE_REJECTED_PREFIX = "jog_native_rejected_"  # a JogReason's number follows


class Calibrate(Strict, tag="calibrate"):
    """With `host_tx_ns`, `source_ns` must have been read after the reply that carried it."""

    source_incarnation: str
    source_ns: Uint64
    seq: Uint64
    host_tx_ns: Uint64 = 0


class Begin(Strict, tag="begin"):
    seq: Uint64
    axis_mask: Uint32
    source_ns: Uint64
    host_tx_ns: Uint64


class Calibrated(Wire, tag="calibrated"):
    seq: Uint64
    source_ns: Uint64
    host_rx_ns: Uint64
    host_tx_ns: Uint64


class Begun(Wire, tag="begun"):
    seq: Uint64
    jog_generation: Uint64


class Rejected(Wire, tag="rejected"):
    """`seq` is a message's, a frame's `source_sequence`, or 0 where it answers neither."""

    seq: Uint64
    reason: str


ClientMessage = Calibrate | Begin
ServerMessage = Calibrated | Begun | Rejected
