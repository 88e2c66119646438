"""Latched faults, and what a reset made of them."""

from servocell.contract.wire.base import Uint32, Uint64, Wire


class FaultRecovery(Wire):
    """One fault bit. `outcome` is `persists`, `cleared` or `rehome_required`."""

    bit: Uint32
    name: str
    axis_mask: Uint32
    recovery: str
    outcome: str
    rehome_axis_mask: Uint32


class RecoveryStatus(Wire):
    """The faults that are latched now, and the outcomes of the last reset."""

    home_valid_mask: Uint32
    faults: list[FaultRecovery]
    reset_sequence: Uint64
    reason: str
    outcomes: list[FaultRecovery]
