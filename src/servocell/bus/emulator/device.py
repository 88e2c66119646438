"""One emulated slave, as the mailbox thread sees it: its objects, EEPROM and power switch."""

import ctypes
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from servocell.bus.drive import Drive
from servocell.bus.emulator import sii, wire
from servocell.bus.emulator.alarms import Alarms
from servocell.bus.emulator.coe import SdoServer
from servocell.bus.emulator.mapping import Direction
from servocell.bus.emulator.registers import EEPROM_BYTES, MAILBOX_BYTES, PROCESS_BYTES
from servocell.bus.emulator.slave import Kind, Slave
from servocell.bus.mailbox import SdoAbort
from servocell.bus.objects import FIRST_SERIAL, Abort, Address, Entry, ObjectDictionary
from servocell.config.compiled import Axis, EtherCat, PdoEntry
from servocell.config.pdo import RX, TX
from servocell.contract.codes import AlState
from servocell.ipc.state import UNMAPPED, PdoMap

_NAME = 0x1008
_SYNC_MANAGER_USES = 0x1C00
_CONFIGURED_MODULES = 0xF030
_DETECTED_MODULES = 0xF050
_FIRST_RX_PDO, _FIRST_TX_PDO = 0x1600, 0x1A00
_SIGNALS = RX | TX


class Device:
    """A passive slave has no `objects`. Only a drive has an `axis` and a `drive`."""

    def __init__(
        self,
        slave: Slave,
        position: int,
        name: str,
        ethercat: EtherCat,
        objects: ObjectDictionary | None = None,
        axis: Axis | None = None,
        drive: Drive | None = None,
    ) -> None:
        self.slave, self.position, self.name = slave, position, name
        self.ethercat, self.axis, self.drive = ethercat, axis, drive
        self.objects = objects or ObjectDictionary({})
        self.alarms = Alarms(axis, drive, slave, self.objects) if axis and drive else None
        self.writes: dict[Address, int] = {}  # how often the master has written each object
        self._boots_mapped = False
        self._kept = {(each.index, each.subindex) for each in axis.startup} if axis else set()
        self._server, self._session = SdoServer(self), 0
        self._directions: list[Direction] = []

        slave.kind = Kind.DRIVE if drive else Kind.TERMINAL if objects else Kind.PASSIVE
        slave.has_clock = slave.kind == Kind.PASSIVE or ethercat.dc_assign_activate != 0
        slave.cycle_quantum_ns = ethercat.dc_quantum_ns or 1
        slave.no_lrw, slave.needs_overlap = ethercat.separate_read_write, ethercat.overlapping_map
        slave.sends_emergencies = True
        slave.power_cycles = 1
        if objects:
            self._add_process_data()
        self._install()

    @property
    def boots_mapped(self) -> bool:
        """Whether the slave comes up with the profile's mapping, so that none need be written."""
        return self._boots_mapped

    @boots_mapped.setter
    def boots_mapped(self, mapped: bool) -> None:
        self._boots_mapped = mapped
        self._install()

    def serve_mailbox(self) -> None:
        mailbox = self.slave.mailbox
        asked = mailbox.asked
        if asked == mailbox.answered:
            return
        wire.keep_order()
        if self._session != self.slave.mailbox.sessions:
            self._server, self._session = SdoServer(self), self.slave.mailbox.sessions
        reply = None if asked == mailbox.abandoned else self._server.answer(bytes(mailbox.request))
        mailbox.has_reply = reply is not None
        _fill(mailbox.reply, (reply or b"").ljust(MAILBOX_BYTES, b"\0"))
        wire.keep_order()
        mailbox.answered = asked

    def upload(self, index: int, subindex: int, complete: bool) -> bytes:
        if complete:
            places = self._places(index, subindex)[: self.objects.value(index, 0)]
            count = self.objects.upload(index, 0) + b"\0" if subindex == 0 else b""
            return count + b"".join(self.objects.upload(index, place) for place in places)
        if (index, subindex) == (_NAME, 0):
            return self.name.encode()
        return self.objects.upload(index, subindex)

    def download(self, index: int, subindex: int, data: bytes, complete: bool) -> None:
        if index == _NAME:
            raise SdoAbort(Abort.READ_ONLY, index, subindex)
        if complete:
            self._download_whole(index, subindex, data)
        else:
            self._write(index, subindex, data, at_once=False)
        self.writes[index, subindex] = self.writes.get((index, subindex), 0) + 1
        if any(direction.owns(index) for direction in self._directions):
            self._follow_mapping()

    def power_cycle(self) -> None:
        """Only the start-up objects and the reference are in permanent memory."""
        if self.alarms:
            self.alarms.power_cycle()
        self.slave.power_cycles += 1
        self.objects.forget(self._kept)
        self._follow_mapping()

    def alter(self, index: int, subindex: int, value: int) -> None:
        """Change an object for good, even a read-only one."""
        entry = self.objects.entry(index, subindex)
        self.objects.entries[index, subindex] = entry._replace(value=value)
        self.objects.alter(index, subindex, value)
        self._follow_mapping()

    def resize(self, index: int, subindex: int, bits: int) -> None:
        entry = self.objects.entry(index, subindex)
        self.objects.entries[index, subindex] = entry._replace(type=f"{entry.type[0]}{bits}")
        for direction in self._directions:
            direction.resize(index, subindex, bits)
        self._install()

    def remove(self, index: int) -> None:
        self.objects.entry(index, 0)
        for address in [each for each in self.objects.entries if each[0] == index]:
            del self.objects.entries[address]
            self._kept.discard(address)
        self._follow_mapping()

    def _add_process_data(self) -> None:
        slave, ethercat = self.slave, self.ethercat
        if not self.drive:
            pdos = *ethercat.rx_mappings, *ethercat.tx_mappings
            fixed = tuple(pdo.index for pdo in pdos)
            ethercat = self.ethercat = replace(ethercat, fixed_pdos=fixed, fixed_assignment=True)
        slave.output_sync, slave.input_sync = ethercat.rx_sync, ethercat.tx_sync
        slave.has_mailbox = min(ethercat.rx_sync, ethercat.tx_sync) >= 2
        self._directions = [
            Direction(self.objects, sync, pdos, first, ethercat.fixed_assignment, standard)
            for sync, pdos, first, standard in (
                (ethercat.rx_sync, ethercat.rx_mappings, _FIRST_RX_PDO, RX),
                (ethercat.tx_sync, ethercat.tx_mappings, _FIRST_TX_PDO, TX),
            )
        ]
        self._add_list(_SYNC_MANAGER_USES, "u8", [each.use for each in sii.buffers(slave)])
        if modules := ethercat.module_idents:
            self._add_list(_DETECTED_MODULES, "u32", list(modules))
            self._add_list(_CONFIGURED_MODULES, "u32", [0] * len(modules), writable=True)

    def _add_list(self, index: int, kind: str, values: list[int], writable: bool = False) -> None:
        self.objects.entries[index, 0] = Entry("u8", 0 if writable else len(values), writable)
        for subindex, value in enumerate(values, 1):
            self.objects.entries[index, subindex] = Entry(kind, value, writable)

    def _install(self) -> None:
        """Lay down what comes from the factory."""
        pdos = []
        categories = sii.Category.RX_PDOS, sii.Category.TX_PDOS
        for direction, category in zip(self._directions, categories, strict=False):
            direction.install(self._boots_mapped or not self.slave.has_mailbox)
            pdos += [
                (category, pdo, direction.sync if index in direction.assigned else None)
                for index, pdo in direction.pdos.items()
            ]
        self._follow_mapping()
        serial = FIRST_SERIAL + (self.axis.slave_position if self.axis else self.position)
        image = sii.image(self.slave, self.name, serial, self.ethercat, pdos)
        _fill(self.slave.eeprom, image[:EEPROM_BYTES])

    def _write(self, index: int, subindex: int, data: bytes, at_once: bool) -> None:
        value = self.objects.decode(index, subindex, data)
        for direction in self._directions:
            if direction.owns(index):
                if self.slave.state != AlState.PREOP:
                    raise SdoAbort(Abort.WRONG_STATE, index, subindex)
                direction.check(index, subindex, value, at_once)
        self.objects.alter(index, subindex, value)
        if self.alarms:
            self.alarms.written(index, subindex, value)

    def _download_whole(self, index: int, subindex: int, data: bytes) -> None:
        """All of it is taken, or none. Subindex 0, if it is included, is padded to 16 bits."""
        places = self._places(index, subindex)
        before = {place: self.objects.value(index, place) for place in (0, *places)}
        count, data = (data[:1], data[2:]) if subindex == 0 else (b"", data)
        # A count that cannot be written may still be sent, as it is.
        counted = bool(count) and (self.objects.entry(index, 0).writable or count[0] != before[0])
        try:
            if counted:
                self._write(index, 0, b"\0", at_once=True)
            for place in places:
                size = self.objects.entry(index, place).size
                if data:
                    self._write(index, place, data[:size], at_once=True)
                elif count and place <= count[0]:
                    raise SdoAbort(Abort.TOO_SHORT, index, subindex)
                data = data[size:]
            if data:
                raise SdoAbort(Abort.TOO_LONG, index, subindex)
            if counted:
                self._write(index, 0, count, at_once=True)
        except SdoAbort:
            for place, value in before.items():
                if value != self.objects.value(index, place):
                    self.objects.alter(index, place, value)
            raise

    def _places(self, index: int, subindex: int) -> list[int]:
        """The subindices that a complete access covers, besides 0."""
        self.objects.entry(index, 0)
        places = sorted(place for each, place in self.objects.entries if each == index and place)
        if not self.ethercat.complete_access or not places or subindex > 1:
            raise SdoAbort(Abort.UNSUPPORTED_ACCESS, index, subindex)
        return places

    def _follow_mapping(self) -> None:
        """Size the process data, and wire the drive's signals, as the mapping objects now say."""
        if not self._directions:
            return
        outputs, inputs = (list(direction.entries()) for direction in self._directions)
        self.slave.output_bytes, self.slave.input_bytes = (
            min(PROCESS_BYTES, (sum(entry.bits for entry in entries) + 7) // 8)
            for entries in (outputs, inputs)
        )
        if self.drive and self.axis:
            offsets = dict(_signals(outputs)) | dict(_signals(inputs))
            fields = {name: offsets.get(name, UNMAPPED) for name in PdoMap.__annotations__}
            self.drive.pdo = PdoMap(**fields)
            signal = self.axis.brake and self.axis.brake.released_signal
            self.drive.released_byte = UNMAPPED
            if signal and signal.semantic in offsets:
                self.drive.released_byte = offsets[signal.semantic] + signal.bit // 8


def _signals(entries: list[PdoEntry]) -> Iterator[tuple[str, int]]:
    """The byte offset of each signal that the drive model can use where it lies."""
    bit = 0
    for entry in entries:
        known = _SIGNALS.get(entry.semantic)
        whole = known is None or entry.bits >= known.bits
        if whole and bit % 8 == 0 and bit // 8 + 4 <= PROCESS_BYTES:
            yield entry.semantic, bit // 8
        bit += entry.bits


def _fill(array: Any, data: bytes) -> None:
    ctypes.memmove(array, data, len(data))
