"""A real drive's profile, whose every trait must come from its data."""

import pytest

from servocell.bus.emulator import orders
from servocell.contract.injection import DriveAlarm
from tests.bus.bench import MS
from tests.bus.emulator.master import Aborted, Master, a6ec

BATTERY_FAILED = 0x7305, 0x0208


@pytest.fixture
def master():
    return Master(a6ec(), sends_emergencies=False)


def restart(master):
    master.order(orders.PowerCycle(0))
    master.address()
    master.preop().wait(2 * MS)


def alarm(master):
    master.wait(MS)
    master.wait(MS)
    return master.value(0x603F), master.value(0x203F)


def recover(master, wait_ms=500):
    master.download(0x2031, 0x11, "H", 4)
    master.wait(wait_ms * MS)
    result = master.value(0x2031, 0x11)
    master.download(0x2031, 0x02, "H", 1)
    master.download(0x2031, 0x01, "H", 1)
    return result


def test_a_preset_is_chosen_never_written_and_lost_at_a_power_cycle(master):
    assert master.preop().listed(0x1C12) == [0x1701]
    with pytest.raises(Aborted, match="06010002"):
        master.download(0x1702, 0, "B", 0)
    master.fill(0x1C12, "H", [0x1702])
    assert [word >> 16 for word in master.mapped(0x1C12)][:3] == [0x6040, 0x607A, 0x60FF]
    master.download(0x2000, 8, "H", 2)
    restart(master)
    assert (master.listed(0x1C12), master.value(0x2000, 8)) == ([0x1701], 2)


def test_home_zeroes_the_position_and_leaves_the_raw_count(master):
    master.op().enable().run(150, target_pos=70_000).run(150, cw=0)
    raw = master.value(0x2040, 0x21), master.value(0x2040, 0x23)
    master.download(0x6098, 0, "b", 35)
    assert master.run(mode=6).enable().run(40, cw=0x1F)["sw"] & 0xB000 == 0x9000
    assert (master["pos"], master.run(3, cw=0, mode=8)["sw"] & 0x8000) == (0, 0x8000)
    assert (master.value(0x2040, 0x21), master.value(0x2040, 0x23)) == raw != (0, 0)


def test_a_listed_warning_shows_without_a_fault(master):
    master.op().inject(DriveAlarm(0, 0x7305, 0x0F90))
    assert (master.run(3)["sw"] & 0x88, alarm(master)) == (0x80, (0x7305, 0x0F90))
    master.inject(DriveAlarm(0, active=False))
    assert alarm(master) == (0, 0)


@pytest.mark.parametrize(("codes", "resets"), [((0x7121, 0x0411), True), ((0x2312, 0x0100), False)])
def test_an_alarm_that_is_not_resettable_needs_a_power_cycle(master, codes, resets):
    master.op().inject(DriveAlarm(0, *codes))
    assert alarm(master.run(3)) == codes
    master.inject(DriveAlarm(0, active=False))
    assert alarm(master.run(3, cw=0x80)) == ((0, 0) if resets else codes)
    restart(master)
    assert alarm(master) == (0, 0)


def test_only_the_whole_recipe_clears_a_failed_battery_and_it_erases_the_turns(master):
    master.inject(DriveAlarm(0, *BATTERY_FAILED))
    assert alarm(master.preop()) == BATTERY_FAILED
    master.inject(DriveAlarm(0, active=False))
    restart(master)
    recover(master, wait_ms=100)
    assert alarm(master) == BATTERY_FAILED
    assert recover(master) == 0
    assert (alarm(master), master.value(0x2040, 0x21)) == ((0, 0), 0)


def test_a_recovery_that_fails_shows_the_profiles_failure_value(master):
    master.set(recovery_fails=True)
    master.preop().inject(DriveAlarm(0, *BATTERY_FAILED))
    assert (recover(master), alarm(master)) == (16, BATTERY_FAILED)
