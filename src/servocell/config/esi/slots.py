"""A modular device: which modules may sit in its slots, and how a slot shifts their indexes."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from servocell.config.errors import Place
from servocell.config.esi.markup import flag, number, optional_number, words

_MAX_SLOTS = 64
_MAX_ALTERNATIVES = 32
_CONTROLWORD = 0x6040


class Part(NamedTuple):
    """The device itself, or a module in one of its slots."""

    element: Element
    ident: int = 0
    pdo_shift: int = 0
    object_shift: int = 0


Plugging = list[Part | None]  # by slot


def pluggings(device: Element, modules: list[Element], at: Place) -> Iterator[Plugging]:
    """The maker's default, then each other module that the first axis's slot takes."""
    slots = list(_slots(device, modules, at / "Slots"))
    usual = [default for default, _ in slots]
    yield usual
    for place, (default, parts) in enumerate(slots):
        if axes := [part for part in parts if _is_axis(part)]:
            others = [part for part in axes if part != default][:_MAX_ALTERNATIVES]
            yield from ([*usual[:place], part, *usual[place + 1 :]] for part in others)
            return


def downloads_modules(device: Element) -> bool:
    listed = flag(device.find("Slots"), "DownloadModuleIdentList")
    return listed or flag(device.find("Type"), "DownloadModuleList")


def _slots(
    device: Element, modules: list[Element], at: Place
) -> Iterator[tuple[Part | None, list[Part]]]:
    """For each slot, what it holds by default and all that it takes."""
    group = device.find("Slots")
    if group is None:
        return
    by_ident = {
        optional_number(kind.get("ModuleIdent")) or 0: (module, kind.get("ModuleClass"))
        for module in modules
        for kind in module.iterfind("Type")
    }
    place = 0
    for slot in group.iterfind("Slot"):
        named = {number(one.text, 32, at / "ModuleIdent"): one for one in slot.iter("ModuleIdent")}
        classes = {words(one) for one in slot.iterfind("ModuleClass/Class")}
        idents = [*named, *(ident for ident, (_, kind) in by_ident.items() if kind in classes)]
        least = number(slot.get("MinInstances"), 16, at / "MinInstances", 0)
        defaults = [ident for ident, one in named.items() if flag(one, "Default")]
        usual = next(iter(defaults or (idents if least else ())), 0)
        if usual and usual not in by_ident:
            raise at.error(
                f"a slot needs the module 0x{usual:08X}, which the file does not describe; "
                "keep the maker's module files beside it, in their own folders"
            )
        pdo_step, object_step = (
            number(slot.get(key, group.get(key)), 16, at / key, 0)
            for key in ("SlotPdoIncrement", "SlotIndexIncrement")
        )
        for _ in range(max(least, 1)):
            if place == _MAX_SLOTS:
                raise at.error(f"more than the {_MAX_SLOTS} slots that a drive may have")
            parts = {
                ident: Part(by_ident[ident][0], ident, place * pdo_step, place * object_step)
                for ident in idents
                if ident in by_ident
            }
            yield parts.get(usual), list(parts.values())
            place += 1


def _is_axis(part: Part) -> bool:
    indexes = part.element.iterfind("RxPdo/Entry/Index")
    return any(optional_number(index.text) == _CONTROLWORD for index in indexes)
