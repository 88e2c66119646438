import pytest

from servocell.config.compiled import WriteSdo
from servocell.config.compiler import compile_document
from tests.config.machines import axis_of, live_axis, refusal
from tests.rig import COUNTS_PER_RAD, axis, leased, machine

HOMELESS = {"extends": "cia402_sim", "simulation_only": False}
SPEEDS = {
    "homing_search_speed_raw": 20_000,
    "homing_zero_speed_raw": 2000,
    "homing_acceleration_raw": 100_000,
}


def live(**changes):
    return compile_document({"axes": [live_axis(profile=HOMELESS, **changes)]}).machine.axes[0]


def writes(compiled):
    steps = compiled.profile.native_home.transaction
    return {(one.index, one.subindex): one.value for one in steps if isinstance(one, WriteSdo)}


@pytest.mark.parametrize(("profile", "method"), [("cia402_sim", 37), ("a6ec", 35)])
async def test_a_homing_method_is_all_that_home_needs(profile, method):
    cell = machine(
        axis(profile=profile, homing_method=method, require_home=True, home_position=0.5)
    )
    async with leased(cell, before=lambda simulation: simulation.set_position(0, 98_765)) as rig:
        await rig.power_on()
        assert rig.drives[0].homing_method == method
        assert rig.held == pytest.approx([0.5], abs=5 / COUNTS_PER_RAD)


def test_a_live_axis_chooses_between_a_method_and_none():
    assert "give the axis a homing_method" in refusal(live)
    assert live(homing_method=35).require_home
    trusting = live(homing_method="none")
    assert (trusting.require_home, trusting.profile.native_home) == (False, None)
    assert 'homing_method is "none"' in refusal(live, homing_method="none", require_home=True)
    assert 'write "none"' in refusal(live, homing_method=0)


def test_a_method_that_moves_must_state_its_speeds():
    assert ", ".join(SPEEDS) in refusal(live, homing_method=19)
    assert "need a homing_method that moves" in refusal(live, homing_method=35, **SPEEDS)
    assert "need a homing_method" in refusal(live, homing_method=35, homing_timeout_ms=20_000)
    assert writes(live(homing_method=19, **SPEEDS)) == {
        (0x607C, 0): 0,
        (0x6098, 0): 19,
        (0x6099, 1): 20_000,
        (0x6099, 2): 2000,
        (0x609A, 0): 100_000,
    }


def test_a_profile_keeps_its_own_steps_around_another_method():
    assert writes(axis_of({"profile": "a6ec", "homing_method": 37})) == {
        (0x60E6, 0): 0,
        (0x607C, 0): 0,
        (0x6098, 0): 37,
    }


def test_a_method_that_is_in_a_pdo_is_sent_there_too():
    named = {"cw": (0x6040, 16), "target_pos": (0x607A, 32), "mode": (0x6060, 8), "": (0x6098, 8)}
    layout = [{"semantic": k, "index": i, "subindex": 0, "bits": b} for k, (i, b) in named.items()]
    profile = HOMELESS | {"ethercat": {"rx_layout": layout}}
    compiled = axis_of({"profile": profile, "homing_method": -2, **SPEEDS})
    assert compiled.profile.ethercat.rx_layout[-1].value == 0xFE
