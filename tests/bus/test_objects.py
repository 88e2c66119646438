import pytest
from msgspec.structs import replace

from servocell.bus.mailbox import SdoAbort, read_object, write_object
from servocell.bus.simulation import Simulation
from servocell.config import compiled as config
from servocell.config.compiled import DriveObject
from servocell.contract.injection import DriveAlarm
from tests.bus.bench import ENCODER, ETHERCAT, PROFILE, Bench, machine


async def read(simulation, index, subindex=0, kind="u32", slave=0):
    return await read_object(simulation, slave, DriveObject(index, subindex, kind))


async def test_identity_is_the_profiles_with_a_serial_for_each_slave():
    simulation = Simulation(machine(2, io=config.IoTerminal("dio", 7, 0x2, 0x1234, (), ())))
    assert await read(simulation, 0x1000) & 0xFFFF == 402
    assert [await read(simulation, 0x1018, sub) for sub in range(4)] == [4, 0xABCD, 0x715, 0x2EF8]
    assert await read(simulation, 0x1018, 2, slave=7) == 0x1234
    assert len({await read(simulation, 0x1018, 4, slave=slave) for slave in (0, 1, 7)}) == 3


async def test_the_mapping_can_be_walked_from_the_sync_managers():
    simulation = Simulation(machine())
    for assignment, layout in (0x1C12, ETHERCAT.rx_layout), (0x1C13, ETHERCAT.tx_layout):
        assert await simulation.upload(0, assignment, 0) == b"\x01"
        pdo = await read(simulation, assignment, 1)
        assert await read(simulation, pdo) == len(layout)
        for subindex, entry in enumerate(layout, 1):
            assert await read(simulation, pdo, subindex) == entry.index << 16 | entry.bits
            assert len(await simulation.upload(0, entry.index, 0)) == entry.bits // 8


async def test_a_mapping_entry_can_be_altered_in_one_drive():
    simulation = Simulation(machine(2))
    simulation.alter_object(1, 0x1B04, 4, 0x60770020)
    found = [await read(simulation, 0x1B04, 4, slave=slave) for slave in (0, 1)]
    assert found == [0x60770010, 0x60770020]


@pytest.mark.parametrize(
    ("index", "subindex", "data", "code"),
    [
        (0x5555, 0, b"\0", 0x06020000),
        (0x1018, 5, b"\0", 0x06090011),
        (0x607C, 1, b"\0", 0x06090011),
        (0x6041, 0, b"\0\0", 0x06010002),
        (0x1B04, 0, b"\0", 0x06010002),
        (0x6098, 0, b"\x23\0", 0x06070012),
        (0x607C, 0, b"\0\0", 0x06070013),
        (0x1C12, 1, b"\x01\x17", 0x06090030),
    ],
)
async def test_a_bad_write_aborts_with_the_standard_code(index, subindex, data, code):
    with pytest.raises(SdoAbort, match=f"0x{index:04X}:{subindex:02X}") as abort:
        await Simulation(machine()).download(0, index, subindex, data)
    assert abort.value.code == code


async def test_every_object_that_a_profile_names_exists():
    tuning = config.StartupWrite(0x2000, 8, "i16", "tuning", -7)
    steps = config.WriteSdo(0x2005, 1, "u8", 3), config.WaitSdo(0x2006, 0, "u16", 9)
    home = config.NativeHome(8, 6, DriveObject(0x2007, 0, "i32"), steps)
    profile = replace(PROFILE, native_home=home, alarm_aux_source=DriveObject(0x203F, 0, "u32"))
    bench = Bench(machine(profile=profile, startup=(tuning,)))
    for written in tuning, steps[0], config.WriteSdo(0x60C2, 2, "i8", -5):
        assert await read_object(bench.simulation, 0, written) != written.value
        await write_object(bench.simulation, 0, written, written.value)
        assert await read_object(bench.simulation, 0, written) == written.value
    assert await read_object(bench.simulation, 0, steps[1]) == 9
    assert await read_object(bench.simulation, 0, home.truth_source) == 0
    bench.inject(DriveAlarm(0, aux_code=0x411))
    assert await read(bench.run().simulation, 0x203F) == 0x411


@pytest.mark.parametrize(("relative", "position"), [(0, -123), (1, 1_000_000 - 123)])
async def test_homing_uses_the_offset_written_by_sdo(relative, position):
    bench = Bench(machine(home_position=0.5))
    await write_object(bench.simulation, 0, DriveObject(0x60E6, 0, "u8"), relative)
    await write_object(bench.simulation, 0, DriveObject(0x607C, 0, "i32"), -123)
    bench.run(mode=6).enable().run(40, cw=0x1F)
    assert bench["pos"] == await read(bench.simulation, 0x6064, kind="i32") == position


@pytest.mark.parametrize(
    ("bits", "count", "reading"),
    [(64, -5, -5), (64, 2**40 + 2**31, 2**40 + 2**31), (26, 2**26 + 9, 9), (33, -1, 2**33 - 1)],
)
async def test_the_absolute_count_comes_in_two_halves(bits, count, reading):
    encoder = replace(ENCODER, bits=bits, sdo=config.AnchorSource(0x2040, 0x21, 0x23))
    bench = Bench(machine(encoder=encoder))
    bench.drive.encoder_origin = count
    bench.run()
    high = await read(bench.simulation, 0x2040, 0x23, "i32")
    assert high * 2**32 + await read(bench.simulation, 0x2040, 0x21) == reading
    bench.drive.encoder_invalid = True
    with pytest.raises(SdoAbort, match="0x08000024"):
        await read(bench.simulation, 0x2040, 0x21)
