import numpy as np
import pytest

from servocell.contract.codes import CommandReason, Fault, MotionPhase, Op
from servocell.contract.injection import LostFrames, PowerLoss, SetInput
from tests.rig import MS, leased, machine, points, powered

IO = {
    "inputs": [
        {"name": "guard", "bit": 0, "class": "fast", "polarity": "active_low"},
        {"name": "part", "bit": 1},
    ],
    "outputs": [
        {"name": "gas", "bit": 3, "readback_bit": 4, "expiry_ns": 200 * MS},
        {"name": "clamp", "bit": 1, "readback_bit": 5, "readback_polarity": "active_low"},
        {"name": "torch", "bit": 2, "readback_bit": 6, "class": "torch"},
    ],
}
CELL = machine(io=IO)
GAS_WIRE = 1 << 3


def wires(rig):
    return rig.core.simulation.bus.terminal.outputs


async def switch_on(rig):
    await rig.do(Op.IO_ARM)
    await rig.do(Op.SET_OUTPUTS, mask=3, values=3)
    assert wires(rig) == 0b1010


def hold(rig, seconds, markers):
    return points(seconds, [rig.held] * len(seconds), markers=markers)


async def test_an_output_lasts_its_expiry_and_only_one_that_is_on_can_be_kept():
    async with leased(CELL) as rig:
        since = rig.cell.cycle
        await switch_on(rig)
        await rig.cycles(300)
        assert np.count_nonzero(rig.core.records(since)["io_output_word"] & GAS_WIRE) == 200
        for _ in range(4):
            await rig.do(Op.SET_OUTPUTS, mask=0, values=3)
            await rig.cycles(400)
        assert wires(rig) == 0b0010 and rig.cell.io.armed and not rig.faults


@pytest.mark.parametrize(
    ("cell", "mask", "reason"),
    [
        (machine(), 1, CommandReason.IO_NOT_CONFIGURED),
        (CELL, 8, CommandReason.IO_NOT_CONFIGURED),
        (CELL, 4, CommandReason.IO_TORCH_UNQUALIFIED),
        (CELL, 1, CommandReason.IO_NOT_ARMED),
    ],
)
async def test_outputs_are_refused_directly_and_in_a_plan(cell, mask, reason):
    async with powered(cell) as rig:
        assert (await rig.send(Op.SET_OUTPUTS, mask=mask, values=mask)).reason == reason
        result, _ = await rig.prepare(hold(rig, [0, 1], {1: (mask, 0)}))
        if not result.reason:
            result = await rig.send(Op.TRAJECTORY_START, handle=1)
        assert result.reason == reason and not wires(rig)


@pytest.mark.parametrize(
    ("injection", "reason"),
    [
        (SetInput("guard", False), CommandReason.IO_FAST_INPUT_UNSATISFIED),
        (SetInput("gas", True), CommandReason.IO_READBACK_DISAGREEMENT),
        (LostFrames(2), CommandReason.IO_EXCHANGE_LOST),
    ],
)
async def test_io_arm_is_refused(injection, reason):
    async with leased(CELL) as rig:
        rig.inject(injection)
        await rig.cycles(1)
        assert (await rig.send(Op.IO_ARM)).reason == reason


@pytest.mark.parametrize("how", ["stop", "disarm", "fast input", "e-stop"])
async def test_outputs_go_off_at_once_and_nothing_resumes(how):
    async with powered(CELL) as rig:
        await switch_on(rig)
        if how == "stop":
            await rig.link.stop()
            assert not wires(rig)
            await rig.acquire()
        elif how == "disarm":
            await rig.do(Op.IO_DISARM)
        else:
            rig.inject(PowerLoss() if how == "e-stop" else SetInput("guard", False))
            await rig.cycles(2)
            rig.inject(SetInput("guard", None))
        assert not wires(rig) and not rig.cell.io.armed
        await rig.cycles(10)
        await rig.do(Op.IO_ARM)
        await rig.cycles(10)
        assert not wires(rig) and not rig.faults


async def test_supervisory_inputs_and_a_lost_frame_change_nothing():
    async with leased(CELL) as rig:
        await switch_on(rig)
        rig.inject(SetInput("part", True))
        rig.inject(LostFrames(2))
        await rig.cycles(20)
        assert wires(rig) == 0b1010 and rig.cell.io.input_word & 2 and not rig.faults


async def test_readback_that_disagrees_for_three_cycles_latches():
    async with leased(CELL) as rig:
        rig.inject(SetInput("gas", False))
        await switch_on(rig)
        await rig.cycles(2)
        assert not rig.faults
        await rig.cycles(1)
        assert rig.faults == {Fault.CELL_IO} and not wires(rig)
        assert rig.cell.io.reason == CommandReason.IO_READBACK_DISAGREEMENT


async def test_a_marker_fires_in_the_first_cycle_at_or_after_its_time():
    async with powered(CELL) as rig:
        await rig.do(Op.IO_ARM)
        started = await rig.start(hold(rig, [0, 0.0105, 0.05, 0.1], {1: (1, 1), 2: (1, 0)}))
        await rig.idle()
        records = rig.core.records()
        on_ns = records["t_ns"][records["io_output_word"] == GAS_WIRE] - started.time_ns
        assert (on_ns[0], on_ns[-1]) == (11 * MS, 49 * MS)
        assert rig.cell.motion.phase == MotionPhase.COMPLETED


@pytest.mark.parametrize("live", [True, False])
async def test_a_late_marker_latches_unless_the_process_is_simulated_too(live):
    async with powered(CELL) as rig:
        if live:
            rig.cell.io.marker_slack_ns = 0
        await rig.do(Op.IO_ARM)
        await rig.start(hold(rig, [0, 0.002, 0.1], {1: (1, 1)}))
        rig.core.stall(0.005)
        await rig.cycles(8)
        assert (rig.cell.io.reason == CommandReason.IO_MARKER_LATE) == live
        assert bool(wires(rig)) != live


async def test_two_intents_for_one_output_in_a_cycle_latch():
    async with powered(CELL) as rig:
        await rig.do(Op.IO_ARM)
        await rig.start(hold(rig, [0, 0.0101, 0.0102, 0.1], {1: (1, 1), 2: (1, 0)}))
        await rig.idle()
        assert rig.faults == {Fault.CELL_IO} and rig.cell.io.reason == CommandReason.IO_MARKER_LATE
        assert not rig.core.records()["io_output_word"].any()


async def test_an_on_marker_after_io_was_disarmed_latches():
    async with powered(CELL) as rig:
        await rig.do(Op.IO_ARM)
        await rig.start(hold(rig, [0, 0.1], {1: (1, 1)}))
        await rig.do(Op.IO_DISARM)
        await rig.idle()
        assert rig.faults == {Fault.CELL_IO} and rig.cell.io.reason == CommandReason.IO_NOT_ARMED
