from servocell.contract.codes import Gate, Op
from tests.rig import leased, machine, servo

SETTING = {"type": "u16", "object": {"index": 0x2001, "subindex": 21}}
PROFILE = {
    "extends": "cia402_sim_servo",
    "startup_schema": {"gain": SETTING},
    "startup_defaults": {"gain": 500},
}
CELL = machine(servo(profile=PROFILE, require_home=False))


def spy(writes, *, obey=True):
    def install(simulation):
        download = simulation.download

        async def recorded(*arguments):
            writes.append(arguments[1:])
            if obey:
                await download(*arguments)

        simulation.download = recorded

    return install


async def test_a_startup_value_is_written_only_when_it_differs(tmp_path):
    writes = []
    for _ in range(2):
        async with leased(CELL, anchors=tmp_path, before=spy(writes)) as rig:
            assert rig.cell.verified_mask == 1 and rig.cell.facts[0].serial_valid
    assert writes == [(0x2001, 21, (500).to_bytes(2, "little"))]


async def test_a_drive_that_ignores_a_startup_value_is_never_enabled():
    async with leased(CELL, before=spy([], obey=False)) as rig:
        assert (await rig.send(Op.AXIS_ENABLE, mask=1)).gate == Gate.NOT_VERIFIED
