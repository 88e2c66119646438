"""The signals that a drive may exchange cyclically, and the rules of a PDO layout."""

from typing import NamedTuple

from servocell.config.compiled import EtherCat, PdoEntry
from servocell.config.errors import Place, claim, suggestion

MAX_ENTRIES = 32


class Semantic(NamedTuple):
    bits: int
    standard_index: int | None = None  # its object in CiA402
    required: bool = False


RX = {
    "cw": Semantic(16, 0x6040, required=True),
    "target_pos": Semantic(32, 0x607A, required=True),
    "mode": Semantic(8, 0x6060, required=True),
    "target_vel": Semantic(32, 0x60FF),
    "target_torque": Semantic(16, 0x6071),
    "tp_func": Semantic(16, 0x60B8),
    "max_profile_vel": Semantic(32, 0x607F),
}
TX = {
    "sw": Semantic(16, 0x6041, required=True),
    "pos": Semantic(32, 0x6064, required=True),
    "mode_disp": Semantic(8, 0x6061, required=True),
    "err": Semantic(16, 0x603F),
    "torque": Semantic(16, 0x6077),
    "velocity_actual": Semantic(32, 0x606C),
    "following_error": Semantic(32, 0x60F4),
    "di": Semantic(32, 0x60FD),
    "tp_status": Semantic(16, 0x60B9),
    "tp_pos1": Semantic(32, 0x60BA),
    "tp_pos2": Semantic(32, 0x60BC),
    "manufacturer_err": Semantic(32),
    "continuous_pos": Semantic(32),
    "continuous_valid": Semantic(16),
}
_STANDARD = {
    known.standard_index: name for name, known in (RX | TX).items() if known.standard_index
}


def input_bits(ethercat: EtherCat) -> dict[str, int]:
    """The width of each signal that the drive sends."""
    return {entry.semantic: entry.bits for entry in ethercat.tx_layout}


def check_layouts(ethercat: EtherCat, at: Place) -> None:
    entries = len(ethercat.rx_layout) + len(ethercat.tx_layout)
    if entries > MAX_ENTRIES:
        raise at.error(f"has {entries} PDO entries; at most {MAX_ENTRIES} fit")
    semantics: dict[object, Place] = {}
    for key, layout, known in (
        ("rx_layout", ethercat.rx_layout, RX),
        ("tx_layout", ethercat.tx_layout, TX),
    ):
        objects: dict[object, Place] = {}
        for index, entry in enumerate(layout):
            here = at / key / index
            _check_entry(entry, known, here)
            claim(semantics, entry.semantic, here / "semantic")
            if entry.index:  # Object 0 is padding.
                claim(objects, _object(entry), here / "index")
        for name, semantic in known.items():
            if semantic.required and name not in semantics:
                problem = f'needs an entry for "{name}" (0x{semantic.standard_index:04X})'
                raise (at / key).error(problem)


def check_sync_managers(ethercat: EtherCat, at: Place) -> None:
    if ethercat.rx_sync == ethercat.tx_sync:
        raise (at / "tx_sync").refuse(ethercat.tx_sync, "must differ from rx_sync")


def _check_entry(entry: PdoEntry, known: dict[str, Semantic], at: Place) -> None:
    """Any other name is a vendor's diagnostic: it takes up room and is not read."""
    name = entry.semantic
    standard = _STANDARD.get(entry.index)
    if name not in known and (known is RX or name in RX):
        raise (at / "semantic").refuse(name, f"unknown here; {suggestion(name, known)}")
    if standard and standard != name:
        problem = f'object {_object(entry)} is "{standard}" in CiA402; correct one of the two'
        raise (at / "semantic").refuse(name, problem)
    if name in known and entry.bits != known[name].bits:
        raise (at / "bits").refuse(
            entry.bits,
            f"object {_object(entry)} ({name}) is {known[name].bits} bits wide; "
            "any other width would shift every later entry",
        )
    if entry.bits % 8:
        raise (at / "bits").refuse(entry.bits, f"object {_object(entry)} must be whole bytes")


def _object(entry: PdoEntry) -> str:
    return f"0x{entry.index:04X}:{entry.subindex:02X}"
