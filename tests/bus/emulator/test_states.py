import pytest
from msgspec.structs import replace

from servocell.bus.emulator import orders
from servocell.config.compiled import BusBringup
from tests.bus.bench import MS
from tests.bus.emulator.master import BOOT, ERROR, INIT, OP, PREOP, SAFEOP, Master, drives


@pytest.mark.parametrize(
    ("wanted", "code"), [(SAFEOP, 0x11), (OP, 0x11), (BOOT, 0x13), (5, 0x12), (0, 0x12), (2, 0x16)]
)
def test_a_new_slave_refuses_with_the_standard_code(wanted, code):
    assert Master().request(wanted) == (INIT | ERROR, code)


def test_an_error_must_be_acknowledged_before_going_up():
    master = Master().preop().map().start_sync()
    assert master.request(OP) == (PREOP | ERROR, 0x11)
    assert master.request(SAFEOP) == (PREOP | ERROR, 0x11)
    assert master.request(SAFEOP | ERROR) == (SAFEOP, 0)


@pytest.mark.parametrize(
    ("number", "start", "size", "control", "code"),
    [
        (2, 0x1100, 14, 0x64, 0x1D),
        (2, 0x1200, 15, 0x64, 0x1D),
        (2, 0x1100, 15, 0x20, 0x1D),
        (3, 0x1800, 36, 0x20, 0x1E),
    ],
)
def test_a_wrong_sync_manager_keeps_it_from_safeop(number, start, size, control, code):
    master = Master().preop().map().start_sync()
    master.sync_manager(0, number, start, size, control)
    assert master.request(SAFEOP) == (PREOP | ERROR, code)


def test_a_sync_manager_is_locked_while_on_and_switching_it_off_ends_op():
    master = Master().op()
    master.write(0, 0x812, "H", 99)
    assert (master.read(0, 0x812, "H"), master.status()) == (15, (OP, 0))
    master.write(0, 0x816, "B", 0)
    assert master.status() == (PREOP | ERROR, 0x1D)


def test_safeop_needs_sync0_at_a_cycle_that_the_drive_can_keep():
    master = Master(drives(dc_quantum_ns=250_000)).preop().map()
    assert master.request(SAFEOP) == (PREOP | ERROR, 0x30)
    master.cycle_ns = 300_000
    assert master.start_sync().request(SAFEOP | ERROR) == (PREOP | ERROR, 0x36)


def test_without_dc_a_drive_runs_on_its_outputs():
    cell = drives()
    master = Master(replace(cell, bus=replace(cell.bus, bringup=BusBringup(no_dc=True))))
    master.preop().map().request_all(SAFEOP).request_all(OP).run(mode=8)
    assert master.enable()["sw"] & 0x6F == 0x27


def test_op_waits_for_outputs_and_gives_up_before_the_master_would():
    master = Master().safeop()
    assert master.request(OP) == (SAFEOP, 0)
    master.wait(3999 * MS)
    assert master.status() == (SAFEOP, 0)
    master.wait(2 * MS)
    assert master.status() == (SAFEOP | ERROR, 0x19)


def test_outputs_do_nothing_in_safeop():
    master = Master().safeop().enable()
    assert (master.counter, master["sw"] & 0x4F) == (3, 0x40)


def test_the_watchdog_ends_op_and_disables_the_drive():
    master = Master().op().enable()
    master.wait(99 * MS)
    assert master.status() == (OP, 0)
    master.wait(2 * MS)
    assert master.status() == (SAFEOP | ERROR, 0x1B)
    assert master.read(0, 0x440, "HB") == (0, 1)
    assert (master.run(2).counter, master["sw"] & 0x4F) == (1, 0x40)

    master.request_all(SAFEOP | ERROR).request_all(OP).run(5)
    assert (master.status(), master["sw"] & 0x4F) == ((OP, 0), 0x40), "nothing is resumed"


@pytest.mark.parametrize(("ticks", "state"), [(50, SAFEOP | ERROR), (30_000, OP), (0, OP)])
def test_the_master_sets_the_watchdog(ticks, state):
    master = Master().op().enable()
    master.write(0, 0x420, "H", ticks)
    master.wait(6 * MS if ticks == 50 else 2000 * MS)
    assert master.status()[0] == state
    assert (master.run(2)["sw"] & 0x6F == 0x27) == (state == OP)


def test_a_slave_can_keep_its_full_working_counter_after_it_has_left_op():
    master = Master(counts_outside_op=True).op()
    master.order(orders.Drop(0, SAFEOP, 0x1A))
    assert (master.run().counter, master.status()) == (3, (SAFEOP | ERROR, 0x1A))


def test_a_state_can_be_refused_with_any_code():
    master = Master().preop().map().start_sync()
    master.order(orders.RefuseState(0, SAFEOP, 0x25))
    assert master.request(SAFEOP) == (PREOP | ERROR, 0x25)
    master.order(orders.RefuseState(0, SAFEOP, 0))
    assert master.request(SAFEOP | ERROR) == (SAFEOP, 0)
