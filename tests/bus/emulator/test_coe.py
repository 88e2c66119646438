import random
import struct

import pytest

from servocell.bus.emulator import orders
from servocell.bus.emulator.coe import SdoServer
from servocell.contract.injection import DriveAlarm
from tests.bus.bench import MS
from tests.bus.emulator.master import FPRD, INIT, Aborted, Master, drives, station

VENDOR = b"\x00\x20\x40\x18\x10\x01" + bytes(4)


class Blob:
    data = b""

    def upload(self, index, subindex, complete):
        return self.data

    def download(self, index, subindex, data, complete):
        self.data = data


def ask(server, sdo):
    body = b"\x00\x20" + sdo.ljust(8, b"\0")
    reply = server.answer((struct.pack("<HHBB", len(body), 0, 0, 3) + body).ljust(128, b"\0"))
    assert len(reply) <= 128
    return reply[8:]


def test_small_objects_are_expedited_and_names_are_not():
    master = Master().preop()
    master.download(0x607C, 0, "i", -5)
    assert master.sdo(b"\x40\x7c\x60\0") == b"\x43\x7c\x60\0\xfb\xff\xff\xff"
    assert master.upload(0x1008) == b"cia402_sim_servo"
    assert master.report().writes == {"607C:00": 1}


@pytest.mark.parametrize("size", [5, 112, 113, 118, 119, 120, 231, 232, 1000])
def test_long_objects_go_in_segments_both_ways(size):
    data, server = random.Random(size).randbytes(size), SdoServer(blob := Blob())
    assert ask(server, struct.pack("<BHBI", 0x21, 0x2000, 0, size) + data[:112])[0] == 0x60
    for count, at in enumerate(range(112, size, 119)):
        part, toggle = data[at : at + 119], count % 2 << 4
        command = toggle | max(0, 7 - len(part)) << 1 | (at + 119 >= size)
        assert ask(server, bytes([command]) + part)[0] == 0x20 | toggle
    assert blob.data == data

    reply = ask(server, b"\x40\x00\x20\x00")
    assert struct.unpack_from("<B3xI", reply) == (0x41, size)
    received, toggle = reply[8:], 0
    while len(received) < size:
        reply = ask(server, bytes([0x60 | toggle]))
        received += reply[1 : len(reply) - (reply[0] >> 1 & 7)]
        assert reply[0] & 0xF1 == toggle | (len(received) == size)
        toggle ^= 0x10
    assert received == data


@pytest.mark.parametrize(
    ("segment", "code"),
    [(b"\x10", 0x05030000), (b"\x60", 0x05040001), (b"\x01", 0x06070013), (bytes(40), 0x06070012)],
)
def test_a_bad_segment_aborts_the_transfer(segment, code):
    server = SdoServer(blob := Blob())
    ask(server, struct.pack("<BHBI", 0x21, 0x2000, 0, 20))
    assert struct.unpack("<B3xI", ask(server, segment)) == (0x80, code)
    assert blob.data == b""


@pytest.mark.parametrize(
    ("sdo", "code"),
    [
        (b"\x40\x00\x50\x00", "06020000"),
        (b"\x40\x18\x10\x09", "06090011"),
        (b"\x2b\x41\x60\x00", "06010002"),
        (b"\x2b\x7c\x60\x00", "06070013"),
        (b"\x50\x18\x10\x00", "06010000"),
        (b"\x21\x7c\x60\x00\xff\xff\xff\xff", "05040005"),
        (b"\xe0", "05040001"),
    ],
)
def test_a_bad_request_gets_the_standard_abort(sdo, code):
    with pytest.raises(Aborted, match=code):
        Master().preop().sdo(sdo)


@pytest.mark.parametrize(
    ("body", "options", "detail"),
    [
        (VENDOR, {"kind": 4}, 2),
        (b"\x00\x80" + bytes(8), {}, 4),
        (VENDOR[:5], {}, 6),
        (VENDOR, {"length": 123}, 8),
    ],
)
def test_what_is_no_sdo_gets_a_mailbox_error(body, options, detail):
    master = Master().preop()
    master.post(body, **options)
    assert master.collect() == (0, struct.pack("<HH", 1, detail))


def test_an_empty_mailbox_cannot_be_read_nor_a_full_one_written():
    master = Master(sdo_delay_ns=MS).preop()
    assert master.send(FPRD, 0x1080 << 16 | station(0), bytes(128))[1] == 0
    assert [master.post(VENDOR) for _ in range(3)] == [1, 1, 0]
    assert master.read(0, 0x805, "B") & 8


def test_init_closes_the_mailbox_and_drops_a_reply_on_its_way():
    master = Master(sdo_delay_ns=MS).preop()
    master.post(VENDOR)
    master.request(INIT)
    assert master.post(VENDOR) == 0
    master.preop().wait(2 * MS)
    assert not master.has_mail()


def test_a_request_sent_twice_is_answered_once_and_a_lost_reply_is_repeated():
    master = Master().preop()
    master.post(VENDOR, kind=0x13)
    reply = master.collect()
    master.post(VENDOR, kind=0x13)
    assert not master.has_mail()
    master.write(0, 0x80E, "B", 0x03)
    assert master.read(0, 0x80F, "B") == 0x02
    assert master.collect() == reply


def test_a_slow_reply_does_not_hold_up_the_process_data():
    master = Master().op()
    master.set(sdo_delay_ns=200 * MS)
    master.post(VENDOR)
    assert {master.run().counter for _ in range(199)} == {3}
    assert not master.has_mail()
    assert master.run().has_mail()


def test_an_alarm_sends_one_emergency():
    master = Master().op()
    master.inject(DriveAlarm(0, 0x2310))
    assert master.run(3).collect() == (3, b"\x00\x10\x10\x23\x01" + bytes(5))
    assert not master.run(3).has_mail()


def test_an_object_can_be_missing_or_shorter_than_declared():
    master = Master().preop()
    assert len(master.upload(0x213F)) == 4
    master.order(orders.ResizeObject(0, 0x213F, 0, 16))
    assert len(master.upload(0x213F)) == 2
    master.order(orders.RemoveObject(0, 0x60C2))
    with pytest.raises(Aborted, match="06020000"):
        master.download(0x60C2, 1, "B", 1)


def test_no_message_breaks_it():
    chance = random.Random(6)
    master = Master(drives(complete_access=True)).preop()
    indices = [0x1008, 0x1018, 0x1702, 0x1B04, 0x1C12, 0x1C13, 0x6040, 0x6060, 0x6091]
    for _ in range(5000):
        command = chance.choice([0x2F, 0x2B, 0x23, 0x31, 0x33, 0x50, chance.randrange(256)])
        head = struct.pack("<HBHB", 0x2000, command, chance.choice(indices), chance.randrange(3))
        tail = bytes(chance.choice([0, 0, 0, 1, 6, chance.randrange(256)]) for _ in range(20))
        assert master.post(head + tail, length=chance.choice([10, 16, chance.randrange(130)])) == 1
        if master.has_mail():
            master.collect()
    assert master.value(0x1018, 1) == 0xABCD
