import struct

from servocell.bus.emulator.sii import checksum
from tests.bus.emulator.master import Master, drives


def categories(master):
    found, word = {}, 0x40
    while (head := struct.unpack("<HH", master.eeprom(0, word, 4)))[0] != 0xFFFF:
        found[head[0]] = master.eeprom(0, word + 2, 2 * head[1])
        word += 2 + head[1]
    return found


def test_the_checksum_is_the_standards():
    assert checksum(bytes(14)) == 0x30  # what the EEPROM of a controller with no PDI holds
    setup = Master().eeprom(0, 0, 15)
    assert checksum(setup) == 0


def test_identity_and_mailboxes_are_at_their_words():
    master = Master().preop()
    identity = struct.unpack("<4I", master.eeprom(0, 8, 16))
    assert identity == (0xABCD, 0x715, 0x2EF8, master.value(0x1018, 4))
    assert struct.unpack("<5H", master.eeprom(0, 0x18, 10)) == (0x1000, 128, 0x1080, 128, 4)


def test_the_categories_describe_the_slave_as_it_boots():
    master = Master(drives(complete_access=True, separate_read_write=True)).preop()
    found = categories(master)
    assert found[10].startswith(b"\x01\x10cia402_sim_servo")
    assert (len(found[30]), found[30][5], found[30][11]) == (32, 0x2D, 0x02)
    assert [each[:2] for each in struct.iter_unpack("<HH4x", found[41])][2:] == [
        (0x1100, 15),
        (0x1800, 35),
    ]
    for category, pdo, sync in (51, 0x1702, 2), (50, 0x1B04, 3):
        words = master.listed(pdo)
        assert struct.unpack_from("<HBB", found[category]) == (pdo, len(words), sync)
        listed = struct.iter_unpack("<HB2xB2x", found[category][8:])
        assert [index << 16 | sub << 8 | bits for index, sub, bits in listed] == words


def test_a_write_that_is_not_enabled_fails():
    master = Master()
    master.write(0, 0x502, "HIH", 0x0200, 8, 0)
    assert master.read(0, 0x502, "H") & 0x4000
    assert master.eeprom(0, 8, 2) == b"\xcd\xab"
