"""Reading and writing a drive's objects, off the cycle."""

from typing import Protocol

from servocell.config.compiled import DriveObject

_PROFILE = "check that the drive profile is for this model and firmware"
_VALUE = "check the value against the drive's manual"
_WIDTH = "check the object's type against the drive's manual"
_BUSY = "disable the drive, close the maker's tuning software and try again"
_RESTART = "switch the slave off and on, then try again"
# CiA 301 and ETG.1000.6: what each abort code means, and what to try.
_ABORTS = {
    0x05030000: ("the toggle bit did not change", _RESTART),
    0x05040000: ("no answer in time", "check the slave's power and cable"),
    0x05040001: ("the command is unknown", _PROFILE),
    0x05040005: ("the slave is out of memory", _RESTART),
    0x06010000: ("this kind of access is not supported", _PROFILE),
    0x06010001: ("the object is write-only", _PROFILE),
    0x06010002: ("the object is read-only", _PROFILE),
    0x06010003: ("subindex 0 must be 0 before an entry is written", _PROFILE),
    0x06010004: ("complete access is not supported", "turn complete_access off in the profile"),
    0x06010005: ("the object is longer than the mailbox", _PROFILE),
    0x06010006: ("the object is mapped to an RxPDO, so SDO writes are blocked", _PROFILE),
    0x06020000: ("the object does not exist", _PROFILE),
    0x06040041: ("the object cannot be mapped to a PDO", "take it out of the profile's layout"),
    0x06040042: ("the PDO would be too long", "map fewer entries in the profile"),
    0x06040043: ("the value conflicts with another parameter", _VALUE),
    0x06040047: ("the device has an internal conflict", _VALUE),
    0x06060000: ("the device has a hardware error", _RESTART),
    0x06070010: ("the data has the wrong length", _WIDTH),
    0x06070012: ("the data is too long", _WIDTH),
    0x06070013: ("the data is too short", _WIDTH),
    0x06090011: ("the subindex does not exist", _PROFILE),
    0x06090030: ("the value is out of range", _VALUE),
    0x06090031: ("the value is too high", _VALUE),
    0x06090032: ("the value is too low", _VALUE),
    0x06090033: ("the configured modules are not those fitted", _PROFILE),
    0x06090036: ("the maximum is below the minimum", _VALUE),
    0x08000000: ("general error", _RESTART),
    0x08000020: ("the data cannot be transferred or stored", _BUSY),
    0x08000021: ("the device is under local control", _BUSY),
    0x08000022: ("the device's present state forbids it", _BUSY),
    0x08000023: ("the device has no object dictionary", _RESTART),
    0x08000024: ("no data is available", _BUSY),
}


class SdoAbort(Exception):
    """The drive refused the transfer, or never answered (TIMED_OUT)."""

    TIMED_OUT = 0x05040000
    UNKNOWN_COMMAND = 0x05040001
    GENERAL = 0x08000000

    def __init__(self, code: int, index: int, subindex: int, slave: int | None = None) -> None:
        self.code, self.subindex = code, subindex
        self.meaning, advice = _ABORTS.get(code, ("the maker's own code", "see the drive's manual"))
        owner = "" if slave is None else f" of slave {slave}"
        super().__init__(
            f"object 0x{index:04X}:{subindex:02X}{owner} gave SDO abort 0x{code:08X} "
            f"({self.meaning}); {advice}"
        )

    @property
    def unanswered(self) -> bool:
        return self.code == self.TIMED_OUT

    @property
    def absent(self) -> bool:
        return self.code in (0x06020000, 0x06090011)

    @property
    def read_only(self) -> bool:
        return self.code in (0x06010000, 0x06010002)


class Mailbox(Protocol):
    async def upload(self, slave_position: int, index: int, subindex: int) -> bytes: ...

    async def download(
        self, slave_position: int, index: int, subindex: int, data: bytes
    ) -> None: ...


async def read_object(mailbox: Mailbox, slave_position: int, entry: DriveObject) -> int:
    return entry.decode(await mailbox.upload(slave_position, entry.index, entry.subindex))


async def write_object(
    mailbox: Mailbox, slave_position: int, entry: DriveObject, value: int
) -> None:
    await mailbox.download(slave_position, entry.index, entry.subindex, entry.encode(value))
