"""What a drive says that it offers. Nothing is written to it."""

from collections.abc import Iterable
from dataclasses import replace

from servocell.bus.bringup.objects import STATUSWORD, Objects
from servocell.bus.ethercat.sii import INPUTS as INPUT_KIND
from servocell.bus.ethercat.sii import OUTPUTS as OUTPUT_KIND
from servocell.bus.ethercat.slave import Identity
from servocell.config.assignment import INPUTS, LIMITS, OUTPUTS, Needs
from servocell.config.device import Device, Offer

_DEVICE_TYPE, _CIA402 = 0x1000, 402
_MODULAR = 5001
_OUTPUT_SYNC, _SYNC_TYPES = 0x1C32, 4
_DC_SYNC_TYPES = 0x001C
_SYNC0 = 0x0300
_FIRST_RX_PDO, _FIRST_TX_PDO = 0x1600, 0x1A00
_PRESETS = 0x100  # By custom, fixed mappings start this far above the editable ones.
_LOOKED_AT = 8


def is_drive(objects: Objects) -> bool:
    profile = (objects.optional(_DEVICE_TYPE) or 0) & 0xFFFF
    if profile == _CIA402:
        return True
    # A modular terminal can have something else at the statusword's index, but not at both.
    return profile in (0, _MODULAR) and all(
        objects.optional(index) is not None for index in (STATUSWORD, 0x607A)
    )


def read_device(objects: Objects, identity: Identity) -> Device:
    slave, sii = objects.slave, objects.segment.sii[objects.slave.position]
    kinds = [manager.kind for manager in sii.sync_managers]
    output_manager = kinds.index(OUTPUT_KIND) if OUTPUT_KIND in kinds else OUTPUT_KIND - 1
    input_manager = kinds.index(INPUT_KIND) if INPUT_KIND in kinds else INPUT_KIND - 1
    outputs = _offer(objects, output_manager, _FIRST_RX_PDO, OUTPUTS)
    sync_types = objects.optional(_OUTPUT_SYNC, _SYNC_TYPES) or _DC_SYNC_TYPES
    sent = {entry.address for pdo in outputs.pdos for entry in pdo.entries}
    return Device(
        name=slave.name,
        vendor_id=identity.vendor_id,
        product_code=identity.product_code,
        revision=identity.revision or 0,
        outputs=outputs,
        inputs=_offer(objects, input_manager, _FIRST_TX_PDO, INPUTS),
        dc_assign_activate=_SYNC0 if slave.has_dc and sync_types & _DC_SYNC_TYPES else 0,
        separate_read_write=sii.refuses_lrw,
        values={address: objects.optional(*address) or 0 for address in sent.intersection(LIMITS)},
        access_known=False,
    )


def _offer(objects: Objects, manager: int, first: int, needs: Needs) -> Offer:
    """Only a write could show what is writable, so what serves CSP already is left as it is."""
    assigned = objects.assignment(manager)
    present = tuple(replace(objects.pdo(index), assigned=True) for index in assigned)
    if not needs.lacking(needs.essential, present):
        return Offer(manager, present, assignable=False)
    others = tuple(
        objects.pdo(index)
        for index in _usual_indexes(first)
        if index not in assigned and objects.optional(index) is not None
    )
    pdos = present + others
    if not needs.lacking(needs.essential, pdos):
        return Offer(manager, pdos, assignable=True)
    wanted = map(needs.address, needs.wanted)
    return Offer(
        manager,
        tuple(replace(pdo, editable=pdo.index < first + _PRESETS) for pdo in pdos),
        assignable=True,
        mappable=frozenset(one for one in wanted if objects.optional(*one) is not None),
    )


def _usual_indexes(first: int) -> Iterable[int]:
    return (start + step for start in (first, first + _PRESETS) for step in range(_LOOKED_AT))
