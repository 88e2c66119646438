import pytest

from servocell.config.compiled import IoInput, IoOutput, IoTerminal
from servocell.contract.codes import AlState
from servocell.contract.injection import LostFrames, SetInput
from tests.bus.bench import MS, Bench, machine

IO = IoTerminal(
    "dio",
    9,
    0x2,
    0x1234,
    inputs=(
        IoInput("door", 0, "active_high", fast=True),
        IoInput("air", 1, "active_low", fast=True),
        IoInput("part", 2, "active_high", fast=False),
        IoInput("jam", 3, "active_low", fast=False),
    ),
    outputs=(
        IoOutput("gripper", 0, False, 100 * MS, 6, "active_high"),
        IoOutput("valve", 7, False, 100 * MS, 7, "active_low"),
    ),
)
IDLE = 0b1000_1001


def inputs_after(bench, outputs=0):
    bench.image.outputs[bench.placement.terminal_output] = outputs
    return bench.run().image.inputs[bench.placement.terminal_input]


@pytest.fixture
def bench():
    return Bench(machine(io=IO))


def test_fast_inputs_start_satisfied_and_all_else_off(bench):
    assert inputs_after(bench) == IDLE
    assert (bench.image.wkc_actual, bench.image.al_states[1]) == (6, AlState.OP)


def test_each_readback_follows_its_output_with_polarity(bench):
    assert inputs_after(bench, 0x01) == 0b1100_1001
    assert inputs_after(bench, 0x80) == 0b0000_1001
    assert inputs_after(bench, 0x7E) == IDLE


def test_a_stuck_readback_keeps_its_level(bench):
    inputs_after(bench, 0x81)
    bench.bus.terminal.stuck_inputs = 1 << 6
    assert inputs_after(bench) == IDLE | 1 << 6


@pytest.mark.parametrize(
    ("name", "value", "bit"),
    [("door", False, 0), ("air", False, 1), ("jam", True, 3), ("valve", True, 7)],
)
def test_an_input_is_forced_by_meaning_until_it_is_let_go(bench, name, value, bit):
    bench.inject(SetInput("part", True))
    bench.inject(SetInput(name, value))
    assert inputs_after(bench) == IDLE ^ 1 << 2 ^ 1 << bit
    bench.inject(SetInput(name, None))
    assert inputs_after(bench) == IDLE ^ 1 << 2


def test_outputs_go_off_when_frames_stop(bench):
    inputs_after(bench, 0x81)
    bench.inject(LostFrames(1000))
    assert bench.run(999).bus.terminal.outputs == 0x81
    assert bench.run().bus.terminal.outputs == 0


def test_an_unknown_input_is_refused_with_the_known_names(bench):
    with pytest.raises(ValueError, match=r"'dor'; the cell has door, air, part, jam, gripper"):
        bench.inject(SetInput("dor", True))
    with pytest.raises(ValueError, match="the cell has none"):
        Bench().inject(SetInput("door", True))
