"""Reading and writing a drive's objects, off the cycle."""

from typing import Protocol

from servocell.config.compiled import DriveObject


class SdoAbort(Exception):
    """The drive refused the transfer, or never answered (TIMED_OUT)."""

    TIMED_OUT = 0x05040000

    def __init__(self, code: int, index: int, subindex: int) -> None:
        super().__init__(f"object 0x{index:04X}:{subindex:02X} gave SDO abort 0x{code:08X}")
        self.code = code


class Mailbox(Protocol):
    async def upload(self, slave_position: int, index: int, subindex: int) -> bytes: ...

    async def download(
        self, slave_position: int, index: int, subindex: int, data: bytes
    ) -> None: ...


async def read_object(mailbox: Mailbox, slave_position: int, entry: DriveObject) -> int:
    data = await mailbox.upload(slave_position, entry.index, entry.subindex)
    return int.from_bytes(data, "little", signed=entry.type[0] == "i")


async def write_object(
    mailbox: Mailbox, slave_position: int, entry: DriveObject, value: int
) -> None:
    data = value.to_bytes(int(entry.type[1:]) // 8, "little", signed=entry.type[0] == "i")
    await mailbox.download(slave_position, entry.index, entry.subindex, data)
