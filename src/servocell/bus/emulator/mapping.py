"""A slave's PDO mapping and assignment objects, and the rules for changing them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from servocell.bus.emulator.registers import PROCESS_BYTES
from servocell.bus.mailbox import SdoAbort
from servocell.bus.objects import SYNC_ASSIGNMENT, Abort, Entry, ObjectDictionary, mapping_word
from servocell.config.compiled import PdoEntry, PdoMapping
from servocell.config.pdo import FIRST_OBJECT, Semantic

LEAST_ROOM = 10  # entries in a mapping that can be edited


class Direction:
    """The outputs or the inputs: one sync manager's assignment, and the PDOs it can choose from."""

    def __init__(
        self,
        objects: ObjectDictionary,
        sync: int,
        pdos: Sequence[PdoMapping],
        first_index: int,
        fixed_assignment: bool,
        standard: dict[str, Semantic],
    ) -> None:
        self.sync = sync
        self.assignment = SYNC_ASSIGNMENT + sync
        self._objects = objects
        self._wanted = pdos
        self._first_index = first_index
        self._fixed_assignment = fixed_assignment
        self._semantics = {(known.standard_index or 0, 0): name for name, known in standard.items()}
        self._semantics |= {
            (entry.index, entry.subindex): entry.semantic for pdo in pdos for entry in pdo.entries
        }
        self.pdos: dict[int, PdoMapping] = {}  # as they are after a power cycle
        self.assigned: list[int] = []  # likewise

    def install(self, as_wanted: bool) -> None:
        """Make the objects. Unless `as_wanted`, a master that sets no mapping gets a wrong one.

        That one is the profile's backwards: of the right size, so that only a readback tells.
        """
        self.pdos = {pdo.index: pdo for pdo in self._wanted}
        self.assigned = []
        for pdo in self._wanted:
            if not as_wanted and not (pdo.fixed and self._fixed_assignment):
                index = self._free_index(pdo.index) if pdo.fixed else pdo.index
                pdo = self.pdos[index] = PdoMapping(index, pdo.fixed, pdo.entries[::-1])
            self.assigned.append(pdo.index)
        for pdo in self.pdos.values():
            room = 0 if pdo.fixed else max(LEAST_ROOM, len(pdo.entries))
            self._install(pdo.index, "u32", [mapping_word(each) for each in pdo.entries], room)
        room = 0 if self._fixed_assignment else len(self.pdos)
        self._install(self.assignment, "u16", self.assigned, room)

    def owns(self, index: int) -> bool:
        return index == self.assignment or index in self.pdos

    def check(self, index: int, subindex: int, value: int, at_once: bool) -> None:
        """Refuse a write unless it keeps the order: empty the assignment, then the PDO, then fill.

        A complete access is `at_once`, and may replace a PDO that is assigned.
        """
        if index != self.assignment and not at_once and index in self._listed(self.assignment):
            raise SdoAbort(Abort.WRONG_STATE, index, subindex)
        if subindex:
            if self._objects.value(index, 0):
                raise SdoAbort(Abort.COUNT_NOT_ZERO, index, subindex)
            if value and (code := self._objection(index, value)):
                raise SdoAbort(code, index, subindex)
            return
        if (index, value) not in self._objects.entries:
            raise SdoAbort(Abort.TOO_HIGH, index, subindex)
        words = [self._objects.value(index, place + 1) for place in range(value)]
        for word in words:
            if code := self._objection(index, word):
                raise SdoAbort(code, index, subindex)
        if index == self.assignment:
            if len(set(words)) < len(words):
                raise SdoAbort(Abort.BAD_VALUE, index, subindex)
            words = [word for pdo in words for word in self._listed(pdo)]
        if sum(word & 0xFF for word in words) > 8 * PROCESS_BYTES:
            raise SdoAbort(Abort.PDO_TOO_LONG, index, subindex)

    def entries(self) -> Iterator[PdoEntry]:
        """What the process data hold now, in wire order."""
        for pdo in self._listed(self.assignment):
            for word in self._listed(pdo):
                index, subindex = word >> 16, word >> 8 & 0xFF
                semantic = self._semantics.get((index, subindex), "") if index else ""
                yield PdoEntry(semantic, index, subindex, word & 0xFF)

    def resize(self, index: int, subindex: int, bits: int) -> None:
        """Give an object another width in every PDO that comes with it. `install` shows it."""

        def resized(entry: PdoEntry) -> PdoEntry:
            is_it = (entry.index, entry.subindex) == (index, subindex)
            return replace(entry, bits=bits) if is_it else entry

        self._wanted = [
            PdoMapping(pdo.index, pdo.fixed, tuple(map(resized, pdo.entries)))
            for pdo in self._wanted
        ]

    def _objection(self, index: int, word: int) -> Abort | None:
        if index == self.assignment:
            return None if word in self.pdos else Abort.BAD_VALUE
        address, bits = (word >> 16, word >> 8 & 0xFF), word & 0xFF
        if address[0] < FIRST_OBJECT:
            return None if bits else Abort.NOT_MAPPABLE
        entry = self._objects.entries.get(address)
        if entry is None:
            return Abort.NO_OBJECT
        return None if address in self._semantics and entry.bits == bits else Abort.NOT_MAPPABLE

    def _listed(self, index: int) -> list[int]:
        count = self._objects.value(index, 0) if (index, 0) in self._objects.entries else 0
        places = ((index, place + 1) for place in range(count))
        return [self._objects.value(*each) for each in places if each in self._objects.entries]

    def _install(self, index: int, kind: str, words: list[int], room: int) -> None:
        """With no room, the object is read-only."""
        self._objects.entries[index, 0] = Entry("u8", len(words), writable=room > 0)
        for place, word in enumerate(words + [0] * (room - len(words)), 1):
            self._objects.entries[index, place] = Entry(kind, word, writable=room > 0)

    def _free_index(self, near: int) -> int:
        indices = range(self._first_index, self._first_index + 0x200)
        return min(set(indices) - set(self.pdos), key=lambda index: (abs(index - near), index))
