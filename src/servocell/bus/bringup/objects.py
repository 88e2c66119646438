"""One slave's objects, as numbers."""

from collections.abc import Iterator
from typing import NamedTuple

from servocell.bus.ethercat.segment import Segment
from servocell.bus.ethercat.slave import BusError, Slave
from servocell.bus.ethercat.topology import label
from servocell.bus.mailbox import SdoAbort
from servocell.config.compiled import DriveObject
from servocell.config.device import Mapped, OfferedPdo
from servocell.contract.codes import AlState

STATUSWORD = 0x6041
ERROR_CODE = 0x603F
_FIRST_ASSIGNMENT = 0x1C10


class Objects(NamedTuple):
    segment: Segment
    slave: Slave

    @property
    def label(self) -> str:
        return label(self.slave.position, self.slave.name)

    def upload(self, index: int, subindex: int = 0) -> bytes:
        return self.segment.upload(self.slave.position, index, subindex)

    def download(self, index: int, subindex: int, data: bytes) -> None:
        self.segment.download(self.slave.position, index, subindex, data)

    def read(self, entry: DriveObject) -> int:
        return entry.decode(self.upload(entry.index, entry.subindex))

    def write(self, entry: DriveObject, value: int) -> None:
        self.download(entry.index, entry.subindex, entry.encode(value))

    def optional(self, index: int, subindex: int = 0) -> int | None:
        """None if the slave has no such object. A slave that is silent is an error."""
        try:
            return int.from_bytes(self.upload(index, subindex), "little")
        except SdoAbort as abort:
            if abort.unanswered:
                raise
            return None

    def assignment(self, sync_manager: int) -> list[int]:
        return [index for index in self._array(_FIRST_ASSIGNMENT + sync_manager) if index]

    def pdo(self, index: int) -> OfferedPdo:
        words = self._array(index)
        entries = (Mapped((word >> 16, word >> 8 & 0xFF), word & 0xFF) for word in words)
        return OfferedPdo(index, tuple(entry for entry in entries if entry.bits))

    def _array(self, index: int) -> Iterator[int]:
        count = (self.optional(index) or 0) & 0xFF
        return (self.read(DriveObject(index, place, "u32")) for place in range(1, count + 1))


def objects_of(segment: Segment, position: int) -> Objects:
    """Or an error that says why this slave cannot be asked."""
    count = len(require_slaves(segment))
    if position >= count:
        raise BusError(f"there is no slave {position}: {segment.interface} has 0 to {count - 1}")
    objects = Objects(segment, segment.slaves[position])
    status = objects.slave.status
    if not objects.slave.has_coe:
        raise BusError(f"{objects.label} has no CoE mailbox, so it has no objects")
    if status.state != AlState.PREOP:
        raise BusError(f"{objects.label} does not reach PREOP: it is in {status}; {status.advice}")
    return objects


def require_slaves(segment: Segment) -> list[Slave]:
    if not segment.slaves:
        raise BusError(
            f"no slave answers on {segment.interface}; check their power, that this is the right "
            "interface, and that the cable goes into the first slave's IN port"
        )
    return segment.slaves
