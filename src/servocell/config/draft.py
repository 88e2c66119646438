"""A drive profile, drafted from what a device offers."""

from typing import NamedTuple

from servocell.config.assignment import INPUTS, LIMITS, OUTPUTS, Assignment, Choice, Needs, choose
from servocell.config.device import Address, Device, Mapped, Offer, spelt
from servocell.config.documents import Document
from servocell.config.errors import Place
from servocell.config.library import Found
from servocell.config.pdo import FIRST_OBJECT
from servocell.config.profiles import load_profile
from servocell.config.writing import Hex

_MEANINGS = {
    "cw": "controlword",
    "target_pos": "target position",
    "sw": "statusword",
    "pos": "actual position",
}
_NAME_LENGTH = 80
# What the core sets by itself: PDO mappings and assignments, modules, controlword, mode and period.
_CORE_INDEXES = {*range(0x1600, 0x1C30), 0xF030, 0x6040, 0x6060, 0x60C2}
_CYCLE_TIMES = ((0x1C32, 2), (0x1C33, 2))
_STORE_AND_RESTORE = (0x1010, 0x1011)
_COMMENTS = {
    "revision_no": "0 accepts any revision",
    "dc_assign_activate": "0 turns SYNC0 off",
    "fixed_pdos": "verified, never written",
    "fixed_assignment": "verified, never written",
    "module_idents": "the modules that the slots are set to",
    "separate_read_write": "LRD and LWR in place of LRW",
    "mode_by_sdo": "the PDOs lack 0x6060 or 0x6061",
}


class Draft(NamedTuple):
    document: Document
    notes: list[str]
    comments: dict[str, str] = _COMMENTS


def fitness(device: Device) -> tuple[int, ...]:
    """The lowest serves CSP best."""
    outputs, inputs = choose(device.outputs, OUTPUTS).cost, choose(device.inputs, INPUTS).cost
    return outputs[0] + inputs[0], outputs[1] + inputs[1], outputs[2], *inputs[2:], *outputs[3:]


def draft_profile(device: Device, at: Place) -> Draft:
    notes = list(device.notes)
    _check_directions(device, at)
    outputs = _chosen(device.outputs, OUTPUTS, "RxPDO", at, notes)
    inputs = _chosen(device.inputs, INPUTS, "TxPDO", at, notes)
    settings = _settings(device, notes)
    # An output is overwritten by every frame, so the frame has to carry what was to be set.
    constants = {
        entry.address: _constant(entry, settings.pop(entry.address, None), device, notes)
        for pdo in outputs
        for entry in pdo.entries
    }
    access = {
        "fixed_pdos": [Hex(pdo.index) for pdo in outputs + inputs if not pdo.editable],
        "fixed_assignment": not (device.outputs.assignable or device.inputs.assignable),
    }
    options = {
        **(access if device.access_known else {}),
        "module_idents": [Hex(ident, 8) for ident in device.module_idents],
        "separate_read_write": device.separate_read_write,
        "mode_by_sdo": any(
            needs.lacking((needs.mode,), pdos)
            for needs, pdos in ((OUTPUTS, outputs), (INPUTS, inputs))
        ),
    }
    document: Document = {
        "schema_version": 1,
        "label": _label(device.name),
        "ethercat": {
            "vendor_id": Hex(device.vendor_id, 8),
            "product_code": Hex(device.product_code, 8),
            "revision_no": Hex(device.revision, 8),
            "dc_assign_activate": Hex(device.dc_assign_activate),
            **{key: value for key, value in options.items() if value},
            **_direction("rx", device.outputs, outputs, OUTPUTS, constants),
            **_direction("tx", device.inputs, inputs, INPUTS, {}),
        },
        **_startup(settings),
    }
    if INPUTS.lacking(("err",), inputs):
        notes.append("No PDO carries the error code, 0x603F.")
    if INPUTS.lacking(("torque",), inputs):
        notes.append("No PDO carries the torque, 0x6077, which the collision watchdog needs.")
    load_profile(Found(device.name, document, at)).startup_writes({}, at / "startup_defaults")
    return Draft(document, notes)


def _check_directions(device: Device, at: Place) -> None:
    def holds(offer: Offer, address: Address) -> bool:
        return any(entry.address == address for pdo in offer.pdos for entry in pdo.entries)

    controlword, statusword = OUTPUTS.address("cw"), INPUTS.address("sw")
    if holds(device.outputs, statusword) and not holds(device.outputs, controlword):
        raise at.error(
            "0x6040 and 0x6041 are swapped: the statusword, 0x6041, is among the outputs (RxPDO), "
            "where CiA402 has the controlword, 0x6040. Ask the maker for a corrected description"
        )


def _chosen(offer: Offer, needs: Needs, kind: str, at: Place, notes: list[str]) -> Assignment:
    choice = choose(offer, needs)
    if lacking := needs.lacking(needs.essential, choice.pdos):
        objects = " or ".join(
            f"0x{needs.address(name)[0]:04X} ({_MEANINGS[name]})" for name in lacking
        )
        anywhere = not needs.lacking(tuple(lacking), offer.pdos)
        which = f"{kind} that can be assigned with the others" if anywhere else kind
        raise at.error(
            f"no {which} has {objects}, nor can one be given it, "
            "so this device cannot run in cyclic synchronous position (CSP)"
        )
    _check_widths(choice, needs, kind, at)
    for before, after in zip(choice.offered, choice.pdos, strict=True):
        for verb, one, other in ("gains", after, before), ("loses", before, after):
            if changed := [spelt(e.address) for e in one.entries if e not in other.entries]:
                notes.append(f"{kind} 0x{one.index:04X} {verb} {', '.join(changed)} at start-up.")
    return tuple(pdo for pdo in choice.pdos if pdo.entries)


def _check_widths(choice: Choice, needs: Needs, kind: str, at: Place) -> None:
    for pdo in choice.offered:
        for entry in pdo.entries:
            name = needs.semantic(entry.address)
            if name and entry.bits != needs.known[name].bits:
                raise at.error(
                    f"{kind} 0x{pdo.index:04X} maps {spelt(entry.address)} ({name}) as "
                    f"{entry.bits} bits, but CiA402 makes it {needs.known[name].bits}; "
                    "the wrong width would shift every later entry"
                )


def _direction(
    prefix: str, offer: Offer, pdos: Assignment, needs: Needs, constants: dict[Address, int]
) -> Document:
    layout: list[Document] = []
    offset_bits = 0
    for entry in (entry for pdo in pdos for entry in pdo.entries):
        name = needs.semantic(entry.address)
        dispensable = needs is INPUTS and name not in needs.essential and name != needs.mode
        if any(name == row["semantic"] for row in layout) or (offset_bits % 8 and dispensable):
            name = ""
        index, subindex = entry.address
        row = {"semantic": name, "index": Hex(index), "subindex": subindex, "bits": entry.bits}
        if value := constants.get(entry.address):
            row["value"] = value
        if not name and (label := _label(entry.name) if index >= FIRST_OBJECT else "padding"):
            row["label"] = label
        layout.append(row)
        offset_bits += entry.bits
    table: Document = {f"{prefix}_sync": offer.sync_manager, f"{prefix}_pdo": Hex(pdos[0].index)}
    if len(pdos) > 1:
        table[f"{prefix}_pdos"] = [{"index": Hex(p.index), "entries": len(p.entries)} for p in pdos]
    return table | {f"{prefix}_layout": layout}


def _label(name: str) -> str:
    """Text that spelt a number would be read as a setting."""
    return f"object {name}" if name.lower().startswith("0x") else name[:_NAME_LENGTH]


class _Setting(NamedTuple):
    value: int
    bits: int
    comment: str


def _settings(device: Device, notes: list[str]) -> dict[Address, _Setting]:
    settings: dict[Address, _Setting] = {}
    for address, data, comment in device.init_commands:
        if address[0] in _CORE_INDEXES or address in _CYCLE_TIMES:
            continue
        if len(data) not in (1, 2, 4) or address[0] in _STORE_AND_RESTORE:
            notes.append(
                f"The init command for {spelt(address)} is left out, as it is not one setting of "
                "8, 16 or 32 bits. If the drive needs it, send it with 'rtctl sdo write'."
            )
            continue
        value = int.from_bytes(data, "little")
        if address in settings and settings[address].value != value:
            notes.append(f"Of the init commands for {spelt(address)}, only the last is kept.")
        settings[address] = _Setting(value, 8 * len(data), comment)
    return settings


def _constant(entry: Mapped, setting: _Setting | None, device: Device, notes: list[str]) -> int:
    address = entry.address
    if OUTPUTS.semantic(address) or address[0] < FIRST_OBJECT:
        return 0
    value = setting.value if setting else 0
    if address in LIMITS:
        value = value or device.values.get(address) or LIMITS[address]
    value %= 1 << entry.bits
    notes.append(f"Every frame sets {spelt(address)} to {value}, its value in rx_layout.")
    return value


def _startup(settings: dict[Address, _Setting]) -> Document:
    schema, defaults = {}, {}
    for (index, subindex), setting in settings.items():
        key = f"init_{index:04x}_{subindex:02x}"
        schema[key] = {
            "type": f"u{setting.bits}",
            "object": {"index": Hex(index), "subindex": subindex},
            **({"label": _label(setting.comment)} if setting.comment else {}),
        }
        defaults[key] = setting.value
    return {"startup_schema": schema, "startup_defaults": defaults} if settings else {}
