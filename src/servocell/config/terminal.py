"""The cell's I/O terminal and what is wired to it."""

from typing import Literal

from servocell.config.compiled import (
    U8,
    U32,
    EtherCat,
    IoInput,
    IoOutput,
    IoTerminal,
    Nonzero16,
    PdoEntry,
    SyncManager,
    Value,
)
from servocell.config.decoding import decode, is_note
from servocell.config.errors import Place, claim
from servocell.config.library import Found
from servocell.config.pdo import check_sync_managers
from servocell.config.schema import IoTable


class TerminalFile(Value):
    vendor_id: U32
    product_code: U32
    schema_version: Literal[1] = 1
    id: str = ""
    simulation_only: bool = False
    revision_no: U32 = 0
    rx_pdo: Nonzero16 = 0x1600
    tx_pdo: Nonzero16 = 0x1A00
    rx_sync: SyncManager = 2
    tx_sync: SyncManager = 3
    output_index: Nonzero16 = 0x7000
    output_subindex: U8 = 1
    input_index: Nonzero16 = 0x6000
    input_subindex: U8 = 1
    bits: Literal[8] = 8


def compile_terminal(
    io: IoTable, slave_position: int, found: Found, simulated: bool, at: Place
) -> IoTerminal:
    # A value that nobody has checked on hardware may say so in its key.
    document = {
        key.removesuffix("_unverified"): value
        for key, value in found.document.items()
        if not is_note(key, value)
    }
    profile = decode(document, TerminalFile, found.at)
    if profile.simulation_only and not simulated:
        raise (at / "profile").refuse(found.name, 'is only for backend = "simulation"')
    ethercat = EtherCat(
        vendor_id=profile.vendor_id,
        product_code=profile.product_code,
        revision_no=profile.revision_no,
        rx_pdo=profile.rx_pdo,
        tx_pdo=profile.tx_pdo,
        rx_sync=profile.rx_sync,
        tx_sync=profile.tx_sync,
        dc_assign_activate=0,
        rx_layout=(PdoEntry("outputs", profile.output_index, profile.output_subindex, 8),),
        tx_layout=(PdoEntry("inputs", profile.input_index, profile.input_subindex, 8),),
    )
    check_sync_managers(ethercat, found.at)
    _check_wiring(io, at)
    return IoTerminal(
        profile=found.name,
        slave_position=slave_position,
        vendor_id=profile.vendor_id,
        product_code=profile.product_code,
        inputs=tuple(
            IoInput(point.name, point.bit, point.polarity, fast=point.kind == "fast")
            for point in io.inputs
        ),
        outputs=tuple(
            IoOutput(
                name=point.name,
                bit=point.bit,
                torch=point.kind == "torch",
                expiry_ns=point.expiry_ns,
                readback_bit=point.readback_bit,
                readback_polarity=point.readback_polarity,
            )
            for point in io.outputs
        ),
        ethercat=ethercat,
    )


def _check_wiring(io: IoTable, at: Place) -> None:
    if io.torch_qualified:
        raise (at / "torch_qualified").refuse(True, "must be false: torch outputs never switch on")
    names: dict[object, Place] = {}
    input_bits: dict[object, Place] = {}
    output_bits: dict[object, Place] = {}
    for index, sensed in enumerate(io.inputs):
        here = at / "inputs" / index
        claim(names, sensed.name, here / "name")
        claim(input_bits, sensed.bit, here / "bit")
    for index, output in enumerate(io.outputs):
        here = at / "outputs" / index
        claim(names, output.name, here / "name")
        claim(output_bits, output.bit, here / "bit")
        claim(input_bits, output.readback_bit, here / "readback_bit")
        if output.safe_state:
            raise (here / "safe_state").refuse(True, "must be false: an inhibited output is off")
