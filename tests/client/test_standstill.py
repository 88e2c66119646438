import numpy as np

from servocell.client.standstill import Standstill
from tests.client.described import axes_of


def first_ms_at_rest(position, commanded=lambda ms: False):
    standstill = Standstill(axes_of({}))
    for ms in range(0, 1000, 2):
        if standstill.reached(ms * 1_000_000, commanded(ms), np.array([position(ms)])):
            return ms
    return None


def test_encoder_noise_is_not_motion():
    assert first_ms_at_rest(lambda ms: 5e-5 * (-1) ** (ms // 2)) == 30


def test_an_axis_that_trails_its_stopped_target_is_waited_for():
    assert first_ms_at_rest(lambda ms: min(ms, 200) * 1e-3) == 230


def test_a_pause_in_commanded_motion_is_not_rest():
    assert first_ms_at_rest(lambda ms: 0, commanded=lambda ms: ms < 100) == 130


def test_a_slow_creep_adds_up():
    assert first_ms_at_rest(lambda ms: ms * 2e-5) is None
