import struct

import pytest
from msgspec.structs import replace

from servocell.bus.emulator import orders
from servocell.config.compiled import UnusedSlave
from servocell.config.compiler import builtin_cell
from servocell.contract.injection import Collision, DriveAlarm, PowerLoss, SetInput
from tests.bus.bench import MS
from tests.bus.emulator.master import BRD, ERROR, OP, SAFEOP, SLOT, Master, drives


def vendors(master):
    return [struct.unpack("<I", master.eeprom(each, 8, 4))[0] for each in master.positions]


def test_slaves_stand_where_the_file_says_and_extras_push_them_back():
    cell = drives(2)
    axes = replace(cell.axes[0], slave_position=3), replace(cell.axes[1], slave_position=1)
    cell = replace(cell, axes=axes, bus=replace(cell.bus, unused_slaves=(UnusedSlave(0, 2, 3),)))
    assert vendors(Master(cell)) == [2, 0xABCD, 0xFFFFFFFE, 0xABCD]
    master = Master(cell, [UnusedSlave(1, 7, 0), UnusedSlave(3, 8, 0)])
    assert vendors(master) == [2, 7, 0xABCD, 8, 0xABCD]
    assert [master.report(each).axis.name for each in (2, 4)] == ["J2", "J1"]


def test_a_position_beyond_the_chain_is_refused():
    with pytest.raises(ValueError, match="position 200; the emulator has 0 to 199"):
        Master(extra=[UnusedSlave(200, 1, 1)])


def test_a_drive_follows_its_target_and_takes_the_simulations_faults():
    master = Master().op().enable().run(30, target_pos=1000)
    assert master["pos"] == 1000
    master.inject(Collision(0))
    assert master.run(30, target_pos=2000)["following_error"] == 1000
    master.inject(PowerLoss())
    assert master.run(2)["sw"] & 0x5F == 0x40
    master.inject(DriveAlarm(0, 0x3220))
    assert master.run(3)["err"] == 0x3220


def test_the_terminal_reads_back_its_outputs_and_drops_them_outside_op():
    master = Master(builtin_cell().machine).op()
    master.outputs[9 * SLOT] = 0x01
    master.inject(SetInput("air_ok", True))
    assert master.run(2).inputs[9 * SLOT + SLOT // 2] == 0x15
    assert not master.read(9, 0x008, "H") & 4, "it has no clock"
    master.wait(101 * MS)
    master.wait(MS)
    assert master.report(9).outputs == 0


@pytest.mark.parametrize("frozen", [False, True])
def test_unplugging_drops_every_slave_behind_the_break(frozen):
    master = Master(drives(6)).op().run()
    last = master["sw", 4]
    master.order(orders.Unplug(3, frozen))
    master.inject(PowerLoss(4))
    assert (master.run(200).counter, master["sw", 4]) == (9, last if frozen else 0)
    assert master.send(BRD, 0x130 << 16, b"\0\0") == (b"\x08\0", 3)
    assert master.read(2, 0x110, "H") >> 8 == 0x56, "its second port has closed"

    master.order(orders.Unplug(None))
    assert [master.status(each) for each in (2, 3)] == [(OP, 0), (SAFEOP | ERROR, 0x1B)]


def test_nothing_returns_once_the_first_cable_is_out():
    master = Master()
    master.order(orders.Unplug(0))
    assert master.send(BRD, 0, b"\0") is None


def test_a_power_cycle_keeps_the_pose_and_loses_the_rest():
    master = Master().op().enable().run(30, target_pos=1000)
    master.download(0x60C2, 1, "B", 4)
    master.order(orders.PowerCycle(None))
    assert master.run().counter == 0
    master.address()
    assert master.read(0, 0x981, "B") == 0
    master.op()
    assert (master["pos"], master["sw"] & 0x4F, master.value(0x60C2, 1)) == (1000, 0x40, 1)


@pytest.mark.parametrize(
    ("order", "why"),
    [
        (orders.Set(0, {"state": 8}), "no quirk 'state' there; it has always_attained"),
        (orders.Set(0, {"sdo_delay_ns": 0.5}), "must be a whole number"),
        (orders.Set(0, {"never_syncs": 2}), "must be true or false"),
        (orders.Set(0, {"clock_error_ppm": 1e6}), "within ±1000"),
        (orders.Unplug(-1), "no slave -1: the bus has 0 to 0"),
        (orders.RemoveObject(0, 0x5000), "0x06020000"),
        (orders.Inject(Collision(3)), "no axis 3"),
    ],
)
def test_a_bad_order_is_refused_with_its_cause(order, why):
    with pytest.raises(ValueError, match=why):
        Master().order(order)
