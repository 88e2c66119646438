import struct

import pytest

from servocell.bus.emulator import orders
from servocell.config.compiled import Pdo, PdoEntry
from tests.bus.bench import ETHERCAT, INPUTS, OUTPUTS, entries
from tests.bus.emulator.master import ERROR, INIT, OP, PREOP, SAFEOP, SLOT, Aborted, Master, drives

RX, TX = 0x1702, 0x1B04
WANTED = [entry.index << 16 | entry.bits for entry in ETHERCAT.rx_layout]


def remap(master, assignment, pdo, words):
    master.download(assignment, 0, "B", 0)
    master.fill(pdo, "I", words)
    master.fill(assignment, "H", [pdo])


def test_a_drive_boots_with_another_mapping_and_returns_to_it_at_a_power_cycle():
    master = Master().preop()
    assert master.mapped(0x1C12) == WANTED[::-1]
    remap(master, 0x1C12, RX, WANTED)
    master.request(INIT)
    assert master.preop().mapped(0x1C12) == WANTED
    master.order(orders.PowerCycle(0))
    master.address()
    assert master.status() == (INIT, 0)
    assert master.preop().mapped(0x1C12) == WANTED[::-1]


def test_process_data_follow_the_mapping_that_was_written():
    master = Master().preop()
    remap(master, 0x1C12, RX, [0x60600008, 0x00000008, 0x607A0020, 0x60400010])
    remap(master, 0x1C13, TX, [0x00000003, 0x00000005, 0x60640020, 0x60410010])
    master.map().start_sync().request_all(SAFEOP).request_all(OP).run(2, mode=8)
    master.enable().run(50, target_pos=1234)
    assert struct.unpack_from("<BiHB", master.inputs, SLOT // 2) == (0, 1234, 0x1237, 0)


def test_a_mapping_is_changed_only_in_the_right_order():
    master = Master().preop()
    with pytest.raises(Aborted, match="08000022"):
        master.download(RX, 0, "B", 0)
    with pytest.raises(Aborted, match="06010003"):
        master.download(0x1C12, 1, "H", RX)
    master.download(0x1C12, 0, "B", 0)
    with pytest.raises(Aborted, match="06010003"):
        master.download(RX, 1, "I", 0x60400010)


def test_a_mapping_is_changed_only_in_preop():
    with pytest.raises(Aborted, match="08000022"):
        Master().safeop().download(0x1C12, 0, "B", 0)


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ([0x60400020], "06040041"),
        ([0x60410010], "06040041"),
        ([0x607C0020], "06040041"),
        ([0x50000010], "06020000"),
        ([0x60400010, 0], "06040041"),
        ([0x00000008] * 11, "06090011"),
    ],
    ids=["wrong width", "an input", "not mappable", "unknown", "a hole", "too many"],
)
def test_a_bad_mapping_is_refused(words, code):
    with pytest.raises(Aborted, match=code):
        remap(Master().preop(), 0x1C12, RX, words)


def test_only_a_pdo_of_that_direction_can_be_assigned():
    master = Master().preop()
    with pytest.raises(Aborted, match="06090030"):
        master.fill(0x1C12, "H", [TX])
    with pytest.raises(Aborted, match="06090031"):
        master.download(0x1C12, 0, "B", 5)


def test_a_fixed_assignment_of_fixed_pdos_is_right_from_the_start_and_read_only():
    master = Master(drives(fixed_pdos=(RX, TX), fixed_assignment=True)).preop()
    assert master.mapped(0x1C12) == WANTED
    for index in 0x1C12, RX:
        with pytest.raises(Aborted, match="06010002"):
            master.download(index, 0, "B", 0)


def test_several_pdos_make_one_layout():
    master = Master(drives(rx_pdos=(Pdo(0x1600, 2), Pdo(0x1601, 3)))).op()
    assert (master.listed(0x1C12), master.mapped(0x1C12)) == ([0x1600, 0x1601], WANTED)
    assert master.enable()["sw"] & 0x6F == 0x27


def test_complete_access_takes_a_whole_object_or_none_of_it():
    master = Master(drives(complete_access=True)).preop()
    master.download(RX, 0, "HII", 2, 0x60400010, 0x607A0020, complete=True)
    whole = struct.pack("<HII", 2, 0x60400010, 0x607A0020)
    assert master.upload(RX, 0, complete=True) == whole
    assert master.upload(RX, 1, complete=True) == whole[2:]
    for code, values, abort in ("HII", (2, 8, 0x60400020), "06040041"), ("HI", (2, 8), "06070013"):
        with pytest.raises(Aborted, match=abort):
            master.download(RX, 0, code, *values, complete=True)
        assert master.upload(RX, 0, complete=True) == whole


def test_a_wider_entry_in_a_preset_shifts_every_later_one():
    master = Master(drives(fixed_pdos=(RX, TX)), boots_mapped=True)
    master.order(orders.ResizeObject(0, 0x6077, 0, 32))
    master.preop().map().start_sync()
    assert 0x60770020 in master.mapped(0x1C13)
    master.sync_manager(0, 3, 0x1800, ETHERCAT.input_bytes, 0x20)
    assert master.request(SAFEOP) == (PREOP | ERROR, 0x1E)
    master.op().run(2)
    assert master.inputs[SLOT // 2 + 12] == master["mode_disp"] == 8


def test_a_wider_object_cannot_be_mapped_at_its_standard_width():
    master = Master().preop()
    master.order(orders.ResizeObject(0, 0x6077, 0, 32))
    with pytest.raises(Aborted, match="06040041"):
        remap(master, 0x1C13, TX, [0x60770010])


def test_the_mode_goes_by_sdo_where_it_is_not_mapped():
    rx_layout = (*entries(OUTPUTS, {"cw", "target_pos"}), PdoEntry("", 0, 0, 4))
    cell = drives(rx_layout=rx_layout, tx_layout=entries(INPUTS, {"sw", "pos"}), mode_by_sdo=True)
    master = Master(cell).op().enable().run(20, target_pos=500)
    assert (master.value(0x6061), master["pos"]) == (0, 0)
    master.download(0x6060, 0, "b", 8)
    assert (master.run(30).value(0x6061), master["pos"]) == (8, 500)
