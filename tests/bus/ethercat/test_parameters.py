"""Drives whose objects are less obliging than the emulator's."""

import pytest
from msgspec.structs import replace

from servocell.bus.ethercat.parameters import MappingMismatch, NotAccepted, Parameters
from servocell.bus.mailbox import SdoAbort
from servocell.config.compiled import EtherCat, PdoEntry

VALUE, EXPONENT = (0x60C2, 1), (0x60C2, 2)
UNSUPPORTED, READ_ONLY, ABSENT = 0x06010000, 0x06010002, 0x06020000
BUS = EtherCat(
    vendor_id=1,
    product_code=1,
    rx_layout=(PdoEntry("cw", 0x6040, 0, 16),),
    tx_layout=(PdoEntry("sw", 0x6041, 0, 16),),
)


class Drive:
    """It answers every upload with four bytes, padded with zeros."""

    def __init__(self, objects, refusals):
        self.objects, self._refusals = objects, refusals

    async def upload(self, position, *address):
        if address not in self.objects:
            raise SdoAbort(ABSENT, *address)
        return self.objects[address].to_bytes(4, "little")

    async def download(self, position, index, subindex, data):
        if code := self._refusals.get((index, subindex)):
            raise SdoAbort(code, index, subindex)
        self.objects[index, subindex] = int.from_bytes(data, "little")


def period(value, exponent):
    return {VALUE: value, EXPONENT: exponent & 0xFF}


@pytest.mark.parametrize(
    ("before", "refusals", "cycle_ns", "after"),
    [
        (period(1, -3), {}, 250_000, period(25, -5)),
        (period(250, -6), {}, 4_000_000, period(4, -3)),
        (period(20, -4), {EXPONENT: READ_ONLY}, 1_000_000, period(10, -4)),
        (period(2, -3), {VALUE: UNSUPPORTED}, 1_000_000, period(2, -3)),
    ],
)
async def test_the_period_is_written_as_the_drive_allows(before, refusals, cycle_ns, after):
    drive = Drive(before, refusals)
    await Parameters(drive, 0).write_period(cycle_ns)
    assert drive.objects == after


async def test_a_period_that_a_fixed_exponent_rules_out_is_refused_and_not_half_written():
    drive = Drive(period(1, -3), {EXPONENT: READ_ONLY})
    with pytest.raises(NotAccepted, match=r"cycle_ns cannot be .* 0x60C2:02 .*read-only"):
        await Parameters(drive, 0).write_period(250_000)
    assert drive.objects == period(1, -3)


@pytest.mark.parametrize("fixed", [False, True])
async def test_a_pdo_that_is_assigned_but_empty_is_no_difference(fixed):
    lists = {0x1C12: [0x1600, 0x1601, 0], 0x1600: [0x60400010], 0x1601: []}
    lists |= {0x1C13: [0x1A00], 0x1A00: [0x60410010]}
    objects = {(i, at): v for i, each in lists.items() for at, v in enumerate([len(each), *each])}
    drive = Drive(objects, dict.fromkeys(objects, READ_ONLY))
    bus = replace(BUS, fixed_assignment=fixed)
    await Parameters(drive, 0).write_mapping(bus)
    objects |= {(0x1601, 0): 1, (0x1601, 1): 0x60FF0020}
    with pytest.raises(MappingMismatch, match="0x1C12 assigns 0x1600, 0x1601, but its profile"):
        await Parameters(drive, 0).check_mapping(bus)
