import random
import struct

from servocell.bus.emulator import orders
from servocell.contract.injection import LostFrames
from tests.bus.emulator.master import (
    APRD,
    ARMW,
    BRD,
    BRW,
    BWR,
    ETHERNET,
    FPRD,
    FPRW,
    FPWR,
    LRD,
    LRW,
    LWR,
    SAFEOP,
    SLOT,
    Master,
    drives,
    frame,
    station,
)


def test_a_position_counts_up_through_every_slave_and_picks_the_one_at_zero():
    master = Master(drives(3))
    reply = master.emulator.answer(frame((APRD, 0x10 << 16 | 0xFFFF, b"\0\0")), master.now_ns)
    assert struct.unpack_from("<H6xHH", reply, 18) == (2, station(1), 1)
    assert reply[6] == 0x03, "the source address shows that the frame has been through a slave"
    assert master.send(APRD, 0x10 << 16 | 0xFFFD, b"ab") == (b"ab", 0)


def test_a_broadcast_reaches_all_and_merges_their_bits():
    master = Master(drives(3))
    assert master.send(BRD, 0x10 << 16, b"\0\0") == (b"\x03\x10", 3)
    assert master.send(BWR, 0x200 << 16, b"\x04\0")[1] == 3
    assert master.send(BRW, 0x200 << 16, b"\x01\0") == (b"\x05\0", 9)


def test_a_combined_command_swaps_and_counts_three():
    master = Master()
    master.write(0, 0x200, "H", 7)
    assert master.send(FPRW, 0x200 << 16 | station(0), b"\x09\0") == (b"\x07\0", 3)
    assert master.read(0, 0x200, "H") == 9


def test_one_slaves_register_is_copied_to_those_behind_it():
    master = Master(drives(3))
    master.write(0, 0x200, "H", 5)
    assert master.send(ARMW, 0x200 << 16, b"\0\0") == (b"\x05\0", 3)
    assert master.read(2, 0x200, "H") == 5


def test_each_datagram_of_a_frame_is_answered():
    master = Master(drives(2))
    both = frame(*[(FPRD, 0x10 << 16 | station(each), b"\0\0") for each in (1, 0)])
    reply = master.emulator.answer(both, master.now_ns)
    assert struct.unpack_from("<HH10xHH", reply, 26) == (station(1), 1, station(0), 1)


def test_a_read_only_register_keeps_its_value_and_missing_memory_does_not_count():
    master = Master()
    master.write(0, 0x130, "H", 8)
    assert master.status() == (1, 0)
    assert master.send(FPWR, 0x1FFF << 16 | station(0), b"ab")[1] == 0


def test_an_alias_is_answered_only_once_it_is_enabled():
    master = Master()
    master.write(0, 0x502, "HIH", 0x0201, 4, 77)
    master.order(orders.PowerCycle(0))
    assert master.send(FPRD, 0x12 << 16 | 77, b"\0\0")[1] == 0
    master.send(BWR, 0x103 << 16, b"\x01")
    assert master.send(FPRD, 0x12 << 16 | 77, b"\0\0") == (b"\x4d\0", 1)


def test_process_data_count_one_for_a_read_and_two_for_a_write_within_lrw():
    master = Master(drives(2)).op()
    counters = [master.send(command, 0, master.outputs)[1] for command in (LRD, LWR, LRW)]
    assert counters == [2, 2, 6]
    assert master.send(LRW, SLOT, bytes(SLOT))[1] == 3
    assert master.send(LRW, 2 * SLOT, bytes(SLOT))[1] == 0


def test_process_data_are_not_served_before_safeop():
    assert Master().preop().map().run().counter == 0


def test_a_datagram_may_take_part_of_what_an_fmmu_maps():
    master = Master().op().run()
    assert master.send(LRD, SLOT // 2 + 2, b"\0\0") == (struct.pack("<H", master["sw"]), 1)


def test_outputs_count_only_once_their_last_byte_is_written():
    master = Master().op()
    master.send(LWR, 0, b"\x06\0")
    master.wait(5_000_000)
    assert master.report().controlword == 0


def test_an_fmmu_maps_single_bits():
    master = Master().preop()
    master.write(0, 0x620, "IHBBHBBB", 0x10000, 1, 5, 5, 0x80D, 3, 1, 1)
    assert master.send(LRD, 0x10000, b"\xff") == (b"\xdf", 1)
    master.post(b"\x00\x20\x40\x00\x10" + bytes(5))
    assert master.send(LRD, 0x10000, b"\x01") == (b"\x21", 1)


def test_a_slave_without_lrw_says_so_and_takes_only_lrd_and_lwr():
    master = Master(drives(separate_read_write=True)).safeop()
    assert master.read(0, 0x008, "H") & 0x200
    assert [master.send(command, 0, master.outputs)[1] for command in (LRD, LWR, LRW)] == [1, 1, 0]


def test_a_slave_that_needs_the_overlapping_map_gives_no_inputs_without_it():
    for overlapping, counter in (False, 2), (True, 3):
        master = Master(drives(overlapping_map=True)).preop().map(overlapping).start_sync()
        assert master.request_all(SAFEOP).run().counter == counter


def test_lost_frames_are_taken_from_the_process_data_alone():
    master = Master().op()
    master.inject(LostFrames(2))
    assert master.value(0x1018, 1) == 0xABCD
    assert [master.run().counter for _ in range(3)] == [None, None, 3]


def test_a_frame_that_ends_early_is_dropped_whole_and_counted():
    master = Master()
    both = frame((FPWR, 0x200 << 16 | station(0), b"\x07\0"), (BRD, 0, bytes(40)))
    for size in range(len(both)):
        assert master.emulator.answer(both[:size], master.now_ns) is None
    assert master.read(0, 0x200, "H") == 0
    assert master.read(0, 0x30C, "B") == master.order(orders.Look()).malformed_frames > 0


def test_other_protocols_are_ignored():
    packet = frame((BRD, 0, b"\0\0")).replace(b"\x88\xa4", b"\x08\x00")
    assert Master().emulator.answer(packet, 0) is None


def test_no_frame_breaks_it():
    """Compiled code checks its indices in tests, and would raise."""
    chance = random.Random(4)
    master = Master(drives(2))
    places = [0x10, 0x120, 0x400, 0x502, 0x600, 0x800, 0x810, 0x900, 0x920, 0x980, 0x9A0, 0x1000]
    for _ in range(40):
        master.order(orders.PowerCycle(None))
        master.address()
        master.op()
        for _ in range(400):
            size = chance.choice([1, 2, 8, 16, 128, chance.randrange(1400)])
            data = bytes(chance.choice([0, 1, 0xFF, chance.randrange(256)]) for _ in range(16))
            register = chance.choice([*places, chance.randrange(0xFF00)]) + chance.randrange(16)
            address = chance.choice([register << 16 | station(0), chance.getrandbits(9)])
            sound = frame((chance.randrange(17), address, (data * 90)[:size]))
            noise = ETHERNET + chance.randbytes(1) + b"\x10" + chance.randbytes(size)
            master.now_ns += chance.randrange(200_000)
            assert len(master.emulator.answer(sound, master.now_ns)) == len(sound)
            master.emulator.answer(noise, master.now_ns)
