"""Alarms that a profile bars from reset or tolerates."""

import asyncio

from servocell.contract.codes import Gate, Op, Result
from servocell.contract.injection import DriveAlarm
from tests.rig import leased, machine, servo
from tests.virtual import clock

STALL, OVERCURRENT = (0x7121, 0x0411), (0x2312, 0x0100)
BATTERY_LOW, DRIVE_HOT = (0x7305, 0x0F90), (0x7305, 0x0FA0)


def cell(**fields):
    return machine(servo(profile="a6ec", homing_method=35, wire_revs_per_axis_rev=10, **fields))


async def reset(rig):
    """The result, and whether the drive was sent the edge."""
    result, pulsed = asyncio.ensure_future(rig.reset()), False
    while not result.done():
        pulsed |= rig.controlwords == [0x80]
        await rig.cycles(1)
    return result.result(), pulsed


async def raise_and_remove(rig, codes):
    rig.inject(DriveAlarm(0, *codes))
    await rig.cycles(5)
    rig.inject(DriveAlarm(0, *codes, active=False))


async def test_only_an_alarm_that_is_listed_as_resettable_gets_the_edge():
    for codes, resettable in (STALL, True), (OVERCURRENT, False), ((0x7121, 0x0999), False):
        async with leased(cell()) as rig:
            rig.core.simulation.sdo_delay_s = 0.047
            await raise_and_remove(rig, codes)
            result, pulsed = await reset(rig)
            assert pulsed == resettable == (result.result == Result.ACCEPTED)
            assert resettable or result.gate == Gate.FAULT_PERSISTS


async def test_a_second_reset_waits_for_the_pause_that_the_drive_needs():
    async with leased(cell()) as rig:
        started_ns = clock()
        for _ in range(2):
            await raise_and_remove(rig, STALL)
            result, pulsed = await reset(rig)
            assert pulsed and result.result == Result.ACCEPTED
        assert clock() - started_ns > 1e9


async def test_a_warning_blocks_readiness_unless_exactly_that_one_is_tolerated():
    async with leased(cell()) as rig:
        rig.inject(DriveAlarm(0, *BATTERY_LOW))
        await asyncio.sleep(0.1)
        assert (await rig.send(Op.AXIS_ENABLE, mask=1)).gate == Gate.FAULTED

    async with leased(cell(encoder_battery="absent")) as rig:
        assert await rig.home() == 0
        rig.inject(DriveAlarm(0, *BATTERY_LOW))
        await asyncio.sleep(0.1)
        assert rig.cell.home_mask == 1 and rig.axes[0].readiness == Gate.NOT_ENABLED
        rig.inject(DriveAlarm(0, *DRIVE_HOT))
        await asyncio.sleep(1.1)
        assert rig.cell.home_mask == 0 and rig.axes[0].readiness == Gate.FAULTED
