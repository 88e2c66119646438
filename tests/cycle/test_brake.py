import numpy as np
import pytest

from servocell.contract.codes import BrakeState, Fault, Gate, Op
from servocell.contract.injection import PowerLoss, Push
from tests.rig import leased, machine, powered, servo

GRAVITY = machine(servo(brake={"present": True, "gravity_axis": True}))


async def test_the_state_follows_both_timers():
    async with leased(GRAVITY) as rig:
        await rig.home()
        since = rig.cell.cycle
        await rig.power_on()
        await rig.link.stop()
        await rig.cycles(200)
        states = rig.counts(since, "brake_state")[:, 0]
        assert list(dict.fromkeys(states)) == [2, 3, 1, 4] and states[-1] == BrakeState.APPLIED
        assert (states == 3).sum() == (states == 4).sum() == 100


async def test_many_power_cycles_under_gravity_neither_trip_nor_drop_the_axis():
    async with powered(GRAVITY) as rig:
        since = rig.cell.cycle
        for pause in 0, 5, 50, 300:
            await rig.link.stop()
            await rig.cycles(pause)
            await rig.acquire()
            await rig.power_on()
        assert not rig.faults
        assert np.ptp(rig.counts(since, "position")) <= rig.axes[0].brake.hold_counts


@pytest.mark.parametrize("velocity", [1, -1])
@pytest.mark.parametrize("e_stop", [True, False])
async def test_running_on_after_a_stop_at_full_speed_is_no_fault(velocity, e_stop):
    async with powered(GRAVITY) as rig:
        await rig.jog([velocity], 0.4)
        rig.inject(PowerLoss()) if e_stop else await rig.link.stop()
        await rig.cycles(1000)
        assert not rig.faults


async def test_a_brake_that_lets_the_axis_drop_needs_a_restart():
    async with powered(GRAVITY) as rig:
        rig.drives[0].brake_failed = True
        await rig.link.stop()
        await rig.cycles(3000)
        await rig.acquire()
        assert rig.faults == {Fault.BRAKE_HOLD}
        assert (await rig.reset()).gate == Gate.FAULT_PERSISTS


async def test_slow_sag_adds_up_against_a_fixed_reference():
    async with leased(GRAVITY) as rig:
        tolerance = rig.axes[0].brake.hold_counts / rig.scales[0]
        for tripped in False, False, True:
            rig.inject(Push(0, -0.4 * tolerance))
            await rig.cycles(500)
            assert bool(rig.faults) == tripped


async def test_without_gravity_a_braked_axis_may_be_moved_by_hand():
    async with leased(machine(servo(brake={"present": True}))) as rig:
        rig.inject(Push(0, 0.1))
        await rig.cycles(500)
        assert not rig.faults


@pytest.mark.parametrize(("homing", "sagging"), [(0, 1), (1, 0)])
async def test_a_gravity_axis_is_watched_before_and_after_its_turn_in_home(homing, sagging):
    braked = servo(brake={"present": True, "gravity_axis": True})
    async with leased(machine(braked, braked)) as rig:
        await rig.do(Op.NATIVE_HOME, mask=rig.all)
        await rig.until(lambda: rig.axes[homing].powered)
        rig.inject(Push(sagging, -0.05))
        await rig.cycles(20)
        assert rig.faults == {Fault.BRAKE_HOLD} and rig.cell.fault_mask == 1 << sagging
