"""The module has a cell of its own, and never homes it."""

import asyncio

import pytest

import servocell
from servocell.contract.injection import PowerLoss
from tests.client.rig import LEASE_MS, fails, interrupted
from tests.daemons import eventually
from tests.proxy import Proxy


@pytest.fixture
def proxy(daemons):
    with Proxy(daemons.port) as running:
        yield running


@pytest.fixture(params=["local", "remote"])
def cell(request, daemons, proxy):
    local = request.param == "local"
    access = {"address": daemons.socket} if local else daemons.access(port=proxy.port)
    with servocell.connect(**access) as connected:
        yield connected


remote_only = pytest.mark.parametrize("cell", ["remote"], indirect=True)


@pytest.fixture
def robot(cell):
    with cell.control("test", lease_ms=LEASE_MS) as controlled:
        yield controlled


def has_power(cell):
    return bool(cell.status().core.axis_enable_mask)


def test_power_comes_with_the_first_input_and_goes_with_the_block(cell, robot):
    with robot.commissioning_jog("lift", lifetime=2) as jog:
        assert (jog.max_velocity, jog.distance) == (0.05, 0.2) and not has_power(cell)
        eventually(lambda: jog.set(-1) and jog.moved < -0.005)
        eventually(lambda: jog.set(-1) and jog.scale == pytest.approx(0.05))  # A thread asks.
        assert cell.status().core.axis_enable_mask == 2
        with pytest.raises(ValueError, match="turn is not one of this jog's axes"):
            jog.set({"turn": 0.01})
    assert not has_power(cell)
    with fails("native_rejected", "Home is required"):
        robot.power_on()


def test_once_input_has_run_out_it_does_not_begin_again(cell, robot):
    with robot.commissioning_jog("turn", lifetime=2) as jog:
        eventually(lambda: jog.set(0.01))
        jog.set(0.01, lifetime=0.3)
        eventually(lambda: not has_power(cell))
        with interrupted("expired", "axis is off"):
            jog.set(0.01)
        with pytest.raises(ValueError, match="has ended"):
            jog.set(0.01)
    assert not has_power(cell)


@pytest.mark.parametrize("ending", ["halt", "stop"])
def test_halt_and_stop_end_it(cell, robot, ending):
    with interrupted(ending), robot.commissioning_jog("turn", lifetime=2) as jog:
        jog.set(0.01)
        getattr(robot, ending)()
        assert not has_power(cell)
        jog.set(0.01)


def test_a_loss_of_power_is_reported_even_if_no_input_follows(cell, robot):
    with interrupted("power_lost"), robot.commissioning_jog("turn", lifetime=2) as jog:
        eventually(lambda: jog.set(0) and jog.scale == 1)
        cell.api.inject(PowerLoss())
        eventually(lambda: not has_power(cell))
        cell.api.inject(PowerLoss(active=False))


@remote_only
def test_a_link_that_is_slow_to_connect_does_not_use_up_the_wait_for_input(cell, robot, proxy):
    with robot.commissioning_jog("turn", lifetime=2) as jog:
        proxy.up_s = 0.07
        assert not jog.set(0.01)  # Sent so late, it would have cut that wait short.
        proxy.up_s = 0
        assert jog.set(0.01) and jog.confirm() and has_power(cell)


@remote_only
def test_a_cut_link_ends_it_for_good(cell, robot, proxy, daemons):
    with (
        servocell.connect(daemons.socket) as beside,
        interrupted("link_lost"),
        robot.commissioning_jog("turn", lifetime=2) as jog,
    ):
        eventually(lambda: jog.set(0.01) and jog.confirm())
        proxy.cut()
        eventually(lambda: not has_power(beside))
        jog.set(0.01)


def test_it_has_an_asyncio_form(daemons):
    async def nudge():
        async with (
            servocell.aio.connect(**daemons.access()) as cell,
            cell.control("test", lease_ms=LEASE_MS) as robot,
        ):
            async with robot.commissioning_jog("lift", lifetime=2) as jog:
                assert (jog.max_velocity, jog.distance) == (0.05, 0.2)
                while await jog.moved() < 0.002:
                    await jog.set(0.05)
            assert not (await cell.status()).core.axis_enable_mask

    asyncio.run(asyncio.wait_for(nudge(), 60))
