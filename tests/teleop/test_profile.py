import dataclasses

import pytest

from servocell.teleop.profile import Profile, Timing
from tests.teleop.rig import TIMING, profile


@pytest.mark.parametrize("value", [0, -1, 2**63, 1.5, True, None])
def test_every_value_must_be_a_positive_integer(value):
    for valid in profile(), TIMING:
        for field in dataclasses.fields(valid):
            with pytest.raises(ValueError, match=field.name):
                dataclasses.replace(valid, **{field.name: value})


def test_one_path_is_too_few():
    with pytest.raises(ValueError, match="2 to 8 network paths, not 1"):
        Profile(TIMING, 1)


def test_there_is_a_slot_for_every_permit_that_can_be_live():
    Timing(101, 120, 10, 11)
    with pytest.raises(ValueError, match="permit_slots is 10, and 11"):
        Timing(101, 120, 10, 10)


def test_a_profile_cannot_be_made_invalid_afterwards():
    with pytest.raises(dataclasses.FrozenInstanceError):
        profile().paths = 1
