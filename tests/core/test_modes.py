"""Drives whose PDOs carry no mode, and outputs that the core only holds constant."""

import pytest

from servocell.cycle.placement import place
from tests.rig import machine, powered, servo


def entries(*rows):
    keys = "semantic", "index", "bits", "value"
    return [dict(zip(keys, row, strict=False), subindex=0) for row in rows]


OUTPUTS = [("cw", 0x6040, 16), ("target_pos", 0x607A, 32)]
INPUTS = [("sw", 0x6041, 16), ("pos", 0x6064, 32)]
MODE, DISPLAY = ("mode", 0x6060, 8), ("mode_disp", 0x6061, 8)


def axis(outputs, inputs):
    layouts = {"rx_layout": entries(*outputs), "tx_layout": entries(*inputs)}
    return servo(
        profile={"extends": "cia402_sim_home", "ethercat": layouts | {"mode_by_sdo": True}}
    )


@pytest.mark.parametrize(("outputs", "inputs"), [([], []), ([MODE], []), ([], [DISPLAY])])
async def test_an_axis_homes_and_moves_with_its_mode_by_sdo(outputs, inputs):
    async with powered(machine(axis(OUTPUTS + outputs, INPUTS + inputs))) as rig:
        await rig.move([0.1])
        assert not rig.faults and rig.held == pytest.approx([0.1], abs=1e-5)


def test_padding_advances_offsets_and_each_drive_starts_on_a_byte():
    outputs = [OUTPUTS[0], ("", 0, 4), ("", 0, 4), ("", 0x6072, 16, 3000), OUTPUTS[1], ("", 0, 3)]
    placement = place(machine(axis(outputs, INPUTS), axis(outputs, INPUTS)))
    assert [each["target_pos"] for each in placement.drives] == [5, 15]
    assert placement.constant_outputs == (bytes(3) + (3000).to_bytes(2, "little") + bytes(5)) * 2
