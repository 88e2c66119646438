"""The signals that a drive may exchange cyclically, and the rules of a PDO layout."""

from typing import NamedTuple

from servocell.config.compiled import EtherCat, PdoEntry
from servocell.config.errors import Place, claim, suggestion

MAX_ENTRIES = 64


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
MODES = ("mode", "mode_disp")
FIRST_OBJECT = 0x1000  # Below it lie only the data types, which a mapping uses as padding.
_STANDARD = {
    known.standard_index: name for name, known in (RX | TX).items() if known.standard_index
}


def input_bits(ethercat: EtherCat) -> dict[str, int]:
    """The width of each signal that the drive sends."""
    return {entry.semantic: entry.bits for entry in ethercat.tx_layout if entry.semantic}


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
        offset_bits = 0
        for index, entry in enumerate(layout):
            here = at / key / index
            _check_entry(entry, known, offset_bits, here)
            offset_bits += entry.bits
            if entry.semantic:
                claim(semantics, entry.semantic, here / "semantic")
            # An input may come twice, but of two outputs to one object only one would act.
            if entry.index >= FIRST_OBJECT and (entry.semantic or known is RX):
                claim(objects, _object(entry), here / "index")
        for name, semantic in known.items():
            by_sdo = ethercat.mode_by_sdo and name in MODES
            if semantic.required and name not in semantics and not by_sdo:
                hint = ", or mode_by_sdo = true" if name in MODES else ""
                problem = f'needs an entry for "{name}" (0x{semantic.standard_index:04X}){hint}'
                raise (at / key).error(problem)
    if ethercat.mode_by_sdo and all(name in semantics for name in MODES):
        raise (at / "mode_by_sdo").refuse(True, "both 0x6060 and 0x6061 are in the PDOs")
    _check_pdos(ethercat, at)


def _check_pdos(ethercat: EtherCat, at: Place) -> None:
    indexes: dict[object, Place] = {}
    for key, pdos, layout in (
        ("rx_pdos", ethercat.rx_pdos, ethercat.rx_layout),
        ("tx_pdos", ethercat.tx_pdos, ethercat.tx_layout),
    ):
        for number, one in enumerate(pdos):
            claim(indexes, f"0x{one.index:04X}", at / key / number / "index")
        held = sum(one.entries for one in pdos)
        if pdos and held != len(layout):
            raise (at / key).error(f"hold {held} entries, but the layout has {len(layout)}")


def check_sync_managers(ethercat: EtherCat, at: Place) -> None:
    if ethercat.rx_sync == ethercat.tx_sync:
        raise (at / "tx_sync").refuse(ethercat.tx_sync, "must differ from rx_sync")


def _check_entry(entry: PdoEntry, known: dict[str, Semantic], offset_bits: int, at: Place) -> None:
    """Any other name is a vendor's diagnostic: it takes up room and is not read."""
    name = entry.semantic
    standard = _STANDARD.get(entry.index)
    if entry.value and (name or known is TX or not 0 <= entry.value < 1 << entry.bits):
        problem = f"is only for an unnamed output, and from 0 to 2^{entry.bits} - 1"
        raise (at / "value").refuse(entry.value, problem)
    if not name and not (known is RX and standard in RX):
        return
    if name not in known and name and (known is RX or name in RX):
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
    if name in known and offset_bits % 8:
        raise at.error(
            f"object {_object(entry)} ({name}) starts at bit {offset_bits}; "
            "the entries before it must be whole bytes"
        )


def _object(entry: PdoEntry) -> str:
    return f"0x{entry.index:04X}:{entry.subindex:02X}"
