import asyncio

import pytest

from servocell.bus.mailbox import SdoAbort
from servocell.bus.simulation import Simulation
from servocell.config.compiler import builtin_cell
from servocell.contract.codes import AlState
from servocell.contract.injection import Collision, DriveAlarm, PowerLoss, Push
from tests.bus.bench import Bench, machine


@pytest.mark.parametrize("injection", [DriveAlarm(2), Collision(2), PowerLoss(2), Push(2, 0.1)])
def test_an_unknown_axis_is_refused(injection):
    with pytest.raises(ValueError, match="no axis 2: the cell has axes 0 to 1"):
        Simulation(machine(2)).inject(injection)


@pytest.mark.parametrize(("axis", "powered"), [(1, [True, False]), (None, [False, False])])
def test_power_is_cut_to_one_axis_or_all(axis, powered):
    bench = Bench(machine(2))
    bench.inject(PowerLoss(axis))
    bench.run()
    assert [bool(bench["sw", index] & 0x10) for index in range(2)] == powered


@pytest.mark.parametrize(
    ("connected", "slave", "al_state"),
    [(False, 0, AlState.OP), (True, 1, AlState.OP), (True, 0, AlState.INIT)],
)
async def test_an_sdo_to_a_slave_that_is_not_there_times_out(connected, slave, al_state):
    simulation = Simulation(machine(), connected=connected)
    simulation.bus.drives[0].al_state = al_state
    with pytest.raises(SdoAbort) as abort:
        await simulation.upload(slave, 0x1000, 0)
    assert abort.value.code == SdoAbort.TIMED_OUT


async def test_an_sdo_reply_can_be_delayed():
    simulation = Simulation(machine())
    simulation.sdo_delay_s = 0.2
    reply = asyncio.ensure_future(simulation.upload(0, 0x6061, 0))
    await asyncio.sleep(0.1)
    assert not reply.done()
    assert await reply == b"\x08"


async def test_every_slave_of_the_built_in_cell_answers_as_configured():
    cell = builtin_cell().machine
    bench = Bench(cell)
    assert bench.image.wkc_actual == bench.image.wkc_expected == 30
    for index, axis in enumerate(cell.axes):
        assert abs(bench["pos", index] - axis.home_position * axis.counts_per_unit * axis.sign) < 2
    for slave, ethercat in (8, cell.axes[8].profile.ethercat), (9, cell.io.ethercat):
        assert await bench.simulation.upload(slave, 0x1018, 2) == ethercat.product_code.to_bytes(
            4, "little"
        )
        assert await bench.simulation.upload(slave, ethercat.tx_pdo, 0) == bytes(
            [len(ethercat.tx_layout)]
        )
