"""The cell's inputs and outputs, as last observed."""

from servocell.contract.wire.base import Uint32, Uint64, Wire


class IoInput(Wire):
    """One input, after its polarity."""

    name: str
    value: bool
    valid: bool
    observed_ns: Uint64
    bit: Uint32
    fast: bool


class IoOutput(Wire):
    """One output: what was asked for until `expiry_ns`, what is sent, and what is read back."""

    name: str
    intent: bool
    commanded: bool
    readback: bool
    valid: bool
    expiry_ns: Uint64
    observed_ns: Uint64
    changed_ns: Uint64
    marker_sample_ns: Uint64
    marker_cycle: Uint64
    bit: Uint32
    torch: bool


class IoState(Wire):
    """`reason` is the last I/O refusal or trip, kept until `io_arm` succeeds."""

    time_ns: Uint64
    cycle: Uint64
    armed: bool
    reason: Uint32
    inputs: list[IoInput]
    outputs: list[IoOutput]
