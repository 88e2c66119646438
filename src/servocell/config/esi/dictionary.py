"""What an ESI's object dictionary adds to its PDOs. Makers fill it in loosely, so it only hints."""

from collections.abc import Iterable
from contextlib import suppress
from xml.etree.ElementTree import Element

from servocell.config.device import Address
from servocell.config.esi.markup import optional_number, words


class Dictionary:
    def __init__(self, owners: Iterable[Element]) -> None:
        self._objects: dict[int, Element] = {}
        self._types: dict[str, Element] = {}
        for owner in owners:
            for one in owner.iterfind("Profile/Dictionary/Objects/Object"):
                self._objects.setdefault(optional_number(one.findtext("Index")) or 0, one)
            for kind in owner.iterfind("Profile/Dictionary/DataTypes/DataType"):
                self._types.setdefault(words(kind.find("Name")), kind)

    def mappable(self, direction: str) -> frozenset[Address]:
        """The objects that may enter an RxPDO ("R") or a TxPDO ("T")."""
        return frozenset(
            (index, 0)
            for index, one in self._objects.items()
            if direction in words(one.find("Flags/PdoMapping")).upper()
        )

    def room(self, index: int) -> int:
        """How many entries a mapping or an assignment holds, or 0 if the file does not say."""
        if index not in self._objects:
            return 0
        record = self._types.get(words(self._objects[index].find("Type")))
        items = [] if record is None else record.findall("SubItem")
        return sum(map(self._elements, items[1:]))

    def factory_values(self, addresses: Iterable[Address]) -> dict[Address, int]:
        values = {}
        for index, subindex in addresses:
            if (one := self._objects.get(index)) is None:
                continue
            with suppress(ValueError):
                data = bytes.fromhex(words(one.find("Info//DefaultData")))
                stated = optional_number(one.findtext("Info//DefaultValue"))
                values[index, subindex] = stated or int.from_bytes(data, "little")
        return values

    def _elements(self, item: Element) -> int:
        array = self._types.get(words(item.find("Type")))
        return (array is not None and optional_number(array.findtext("ArrayInfo/Elements"))) or 1
