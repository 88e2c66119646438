"""One <Device>, with the modules in its slots, as what it offers."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from servocell.config.assignment import LIMITS
from servocell.config.device import Device, InitCommand, Mapped, Offer, OfferedPdo
from servocell.config.errors import Place, shown
from servocell.config.esi.dictionary import Dictionary
from servocell.config.esi.markup import flag, name, number, optional_number, words
from servocell.config.esi.slots import Part, Plugging, downloads_modules

_MAX_PDOS = 512  # each way, which is all the indexes there are
_MAX_PDO_ENTRIES = 254
_FIRST_ASSIGNMENT = 0x1C10
_SYNC0, _SYNC1 = 0x0200, 0x0400
_SECOND_CONTROLWORD = (0x6840, 0)
_ON_THE_WAY_UP = {"IP", "PS", "SO"}


def identity(device: Element, at: Place) -> tuple[int, int]:
    """Product code and revision."""
    kind = device.find("Type")
    given = {} if kind is None else kind.attrib
    return (
        number(given.get("ProductCode"), 32, at / "ProductCode"),
        number(given.get("RevisionNo"), 32, at / "RevisionNo", 0),
    )


def read_device(element: Element, plugging: Plugging, vendor_id: int, at: Place) -> Device:
    parts = [Part(element), *filter(None, plugging)]
    dictionary = Dictionary(part.element for part in parts)
    product_code, revision = identity(element, at)
    idents = [part.ident if part else 0 for part in plugging]
    while idents and not idents[-1]:
        idents.pop()
    notes = list(_notes(parts))
    device = Device(
        name=name(element) or words(element.find("Type")),
        vendor_id=vendor_id,
        product_code=product_code,
        revision=revision,
        outputs=_offer(parts, "RxPdo", dictionary, at),
        inputs=_offer(parts, "TxPdo", dictionary, at),
        dc_assign_activate=_assign_activate(parts, at / "Dc", notes),
        separate_read_write=flag(element.find("Type"), "UseLrdLwr"),
        module_idents=tuple(idents) if downloads_modules(element) else (),
        init_commands=tuple(_init_commands(parts, at / "InitCmd")),
        values=dictionary.factory_values(LIMITS),
        notes=notes,
    )
    if any(e.address == _SECOND_CONTROLWORD for pdo in device.outputs.pdos for e in pdo.entries):
        notes.append("This drive has several axes. Only the first is driven; the others stay off.")
    return device


def _notes(parts: list[Part]) -> Iterator[str]:
    device = parts[0].element
    if device.find("Mailbox/CoE") is None:
        yield "The file declares no CoE mailbox, and a drive cannot be set up without one."
    if doubled := [words(one) for one in device.iter("Index") if "#x0x" in words(one).lower()]:
        yield f"The file has malformed numbers, such as {shown(doubled[0])}, read as hexadecimal."
    if modules := [shown(words(part.element.find("Type"))) for part in parts[1:]]:
        yield f"Its slots hold {', '.join(modules)}."


def _offer(parts: list[Part], tag: str, dictionary: Dictionary, at: Place) -> Offer:
    device = parts[0].element
    coe = device.find("Mailbox/CoE")
    listed = [
        (one, part)
        for part in parts
        for one in part.element.iterfind(tag)
        if not flag(one, "Virtual")
    ]
    if len(listed) > _MAX_PDOS:
        raise at.error(f"has {len(listed)} of <{tag}>; there can be at most {_MAX_PDOS}")
    managers = {number(one.get("Sm"), 4, at / tag / "Sm") for one, _ in listed if one.get("Sm")}
    if len(managers) > 1:
        raise at.error(
            f"spreads <{tag}> over the sync managers {sorted(managers)}; only one each way is "
            "supported. If the drive allows it, leave one in a copy of the file"
        )
    role, usual = ("outputs", 2) if tag == "RxPdo" else ("inputs", 3)
    roles = [words(one).lower() for one in device.iterfind("Sm")]
    manager = min(managers, default=roles.index(role) if role in roles else usual)
    # A module that replaces a PDO of its device has the last word.
    pdos = {
        pdo.index: pdo
        for one, part in listed
        for pdo in [_pdo(one, part, flag(coe, "PdoConfig"), dictionary, at)]
    }
    return Offer(
        sync_manager=manager,
        pdos=tuple(pdos.values()),
        assignable=flag(coe, "PdoAssign") or not managers,
        room=dictionary.room(_FIRST_ASSIGNMENT + manager),
        mappable=dictionary.mappable(tag[0]),
    )


def _pdo(
    element: Element, part: Part, configurable: bool, dictionary: Dictionary, at: Place
) -> OfferedPdo:
    index = _index(element.find("Index"), part.pdo_shift, at / element.tag / "Index")
    at = Place(at.file, f"{element.tag} 0x{index:04X}")
    entries = element.findall("Entry")
    if len(entries) > _MAX_PDO_ENTRIES:
        raise at.error(f"has {len(entries)} entries; there can be at most {_MAX_PDO_ENTRIES}")
    return OfferedPdo(
        index=index,
        entries=tuple(
            mapped
            for place, entry in enumerate(entries)
            if (mapped := _mapped(entry, part, at / "Entry" / place)).bits
        ),
        assigned=bool(element.get("Sm")) or flag(element, "Mandatory"),
        mandatory=flag(element, "Mandatory"),
        editable=configurable and not flag(element, "Fixed"),
        room=dictionary.room(index),
        excludes=frozenset(
            _index(one, part.pdo_shift, at / "Exclude") for one in element.iterfind("Exclude")
        ),
    )


def _mapped(entry: Element, part: Part, at: Place) -> Mapped:
    index = _index(entry.find("Index"), part.object_shift, at / "Index")
    subindex = number(entry.findtext("SubIndex"), 8, at / "SubIndex", 0)
    bits = number(entry.findtext("BitLen"), 16, at / "BitLen")
    return Mapped((index, subindex if index else 0), bits, name(entry))


def _index(element: Element | None, shift: int, at: Place) -> int:
    index = number(words(element), 16, at)
    return index + shift if index and flag(element, "DependOnSlot") else index


def _assign_activate(parts: list[Part], at: Place, notes: list[str]) -> int:
    modes = [
        (number(mode.findtext("AssignActivate"), 16, at / "AssignActivate", 0), mode)
        for part in parts
        for mode in part.element.iterfind("Dc/OpMode")
    ]
    synchronous = [(word, mode) for word, mode in modes if word & _SYNC0]
    if not synchronous:
        notes.append("The drive offers no distributed clock, so it follows the frames' jitter.")
        return 0
    word, mode = min(synchronous, key=lambda one: (one[0] & _SYNC1, _fixed_period_ns(one[1])))
    if period_ns := _fixed_period_ns(mode):
        notes.append(f"The maker's clock mode is meant for cycle_ns = {period_ns}.")
    return word


def _fixed_period_ns(mode: Element) -> int:
    period = mode.find("CycleTimeSync0")
    return 0 if flag(period, "Factor") else optional_number(words(period)) or 0


def _init_commands(parts: list[Part], at: Place) -> Iterator[InitCommand]:
    for part in parts:
        for command in part.element.iterfind("Mailbox/CoE/InitCmd"):
            if _ON_THE_WAY_UP.isdisjoint(map(words, command.iterfind("Transition"))):
                continue
            index = _index(command.find("Index"), part.object_shift, at / "Index")
            subindex = number(command.findtext("SubIndex"), 8, at / "SubIndex", 0)
            digits = words(command.find("Data"))
            try:
                data = bytes.fromhex(digits)
            except ValueError:
                raise (at / "Data").refuse(digits, "must be pairs of hexadecimal digits") from None
            # With complete access, the data are a whole record's and not one setting.
            data = b"" if flag(command, "CompleteAccess") else data
            yield InitCommand((index, subindex), data, words(command.find("Comment")))
