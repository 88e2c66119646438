"""Finding the wanted device among those of an ESI file, and drafting its profile."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from servocell.config.draft import Draft, draft_profile, fitness
from servocell.config.errors import ConfigError, Place, shown
from servocell.config.esi.devices import identity, read_device
from servocell.config.esi.markup import flag, name, number, optional_number, read_xml, words
from servocell.config.esi.slots import downloads_modules, pluggings

_MAX_REFERENCES = 8
_MAX_LISTED = 100


class _Listed(NamedTuple):
    type: str
    name: str
    product_code: int
    revision: int
    element: Element

    def answers_to(self, wanted: str) -> bool:
        names = self.type.casefold(), self.name.casefold()
        return wanted.strip().casefold() in names or optional_number(wanted) == self.product_code

    def __str__(self) -> str:
        codes = f"product 0x{self.product_code:08X}, revision 0x{self.revision:08X}"
        return f"{shown(self.type)}: {codes}, {shown(self.name)}"


def profile_from_esi(path: Path, wanted: str | None = None, revision: int | None = None) -> Draft:
    at = Place(str(path))
    root = read_xml(path)
    if root.tag != "EtherCATInfo":
        raise at.error(
            f"not a device's ESI: its top element is {shown(root.tag)}, not EtherCATInfo"
        )
    vendor_id = number(root.findtext("Vendor/Id"), 32, at / "Vendor" / "Id")
    chosen, notes = _select(root, wanted, revision, at)
    element = chosen.element
    ways = list(pluggings(element, _modules(root, element, path), at))
    if not (downloads_modules(element) or flag(element.find("Mailbox/CoE"), "PdoAssign")):
        # Nothing could tell the drive of another module, unless it has no default.
        ways = ways[:1] if any(ways[0]) else ways
    device = min((read_device(element, way, vendor_id, at) for way in ways), key=fitness)
    device.notes[:0] = notes
    try:
        return draft_profile(device, Place(at.file, f"device {shown(chosen.type)}"))
    except ConfigError as error:
        for note in device.notes:
            error.add_note(note)
        raise


def _select(
    root: Element, wanted: str | None, revision: int | None, at: Place
) -> tuple[_Listed, list[str]]:
    listed = [
        _Listed(words(one.find("Type")), name(one), *identity(one, at / "Device" / place), one)
        for place, one in enumerate(root.iterfind("Descriptions/Devices/Device"))
        if one.find("Type[@ProductCode]") is not None  # Power feeds and end caps have none.
    ]
    if not listed:
        raise at.error("describes no device with a product code")
    found = [
        one
        for one in listed
        if (wanted is None or one.answers_to(wanted)) and revision in (None, one.revision)
    ]
    if not found:
        raise at.error(f"has no such device. Its devices are:{_lines(listed)}")
    if len({(one.type, one.product_code) for one in found}) > 1:
        raise at.error(
            f"has several devices; give --device a type, name or product code:{_lines(found)}"
        )
    newest = max(found, key=lambda one: one.revision)
    older = ", ".join(f"0x{one.revision:08X}" for one in found if one.revision != newest.revision)
    return newest, [f"This is the newest revision; --revision picks from {older}."] if older else []


def _lines(listed: list[_Listed]) -> str:
    more = [f"and {len(listed) - _MAX_LISTED} more"] if len(listed) > _MAX_LISTED else []
    return "".join(f"\n  {one}" for one in [*listed[:_MAX_LISTED], *more])


def _modules(root: Element, device: Element, path: Path) -> list[Element]:
    """Its own, and those of the files that it refers to, which must lie in or below its folder."""
    modules = root.findall("Descriptions/Modules/Module")
    if device.find("Slots") is None:
        return modules
    folder = path.resolve().parent
    for reference in root.findall("InfoReference")[:_MAX_REFERENCES]:
        other = (folder / words(reference).replace("\\", "/")).resolve()
        if other.is_relative_to(folder) and other.is_file():
            modules += read_xml(other).iterfind(".//Modules/Module")
    return modules
