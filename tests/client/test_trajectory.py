import json

import numpy as np
import pytest

from servocell import Refused
from servocell.client.trajectory import from_samples
from tests.client.described import THREE

HELD = np.array([0.0, 0.25, -0.5])


def build(times, positions, velocities=None, markers=()):
    return from_samples(THREE, HELD, times, positions, velocities, markers)


def points_of(trajectory):
    return json.loads(b"".join(trajectory.encode()))


def test_times_count_from_the_first_and_axes_left_out_hold():
    trajectory = build([10, 10.5], {"J1": [0, 0.1]})
    assert trajectory.mask == 1
    assert [point.get("time_ns", 0) for point in points_of(trajectory)] == [0, 500_000_000]
    assert points_of(trajectory)[1]["position"] == [0.1, 0.25, -0.5]


def test_a_long_trajectory_is_encoded_exactly_with_its_markers_in_place():
    times = np.arange(1201) * 0.01
    positions = np.sin(times)[:, None] * [0.1, 0.2, 0.3]
    velocities = np.cos(times)[:, None] * [0.1, 0.2, 0.3]
    markers = [(0, 0, True), (5.0, 0, False), (5.0, 2, True), (12, 1, False)]
    points = points_of(build(times, positions, velocities, markers))
    assert [point["position"] for point in points] == positions.tolist()
    assert [point["velocity"] for point in points] == velocities.tolist()
    marked = {
        i: (p["io_mask"], p.get("io_values", 0)) for i, p in enumerate(points) if "io_mask" in p
    }
    assert marked == {0: (1, 1), 500: (5, 4), 1200: (2, 0)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [[0]]), "2 to 250000"),
        ((np.arange(250_001), [[0]]), "2 to 250000"),
        (([0, 1, 1], [[0]] * 3), "point 2 is at 1 s"),
        (([0, 2e9], [[0]] * 2), "in seconds"),
        (([0, 1], [[0]] * 3), "each of 2 times"),
        (([0, 1], [[0]] * 2, [[0, 0]] * 2), "same axes"),
        (([0, 1], [[0]] * 2, None, [(0.5, 0, True)]), "0.5 s, which is not one of the times"),
        (([0, 1], [[0]] * 2, None, [(1, 0, True), (1, 0, False)]), "twice"),
    ],
)
def test_malformed_samples_are_refused_with_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        build(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 5, 9], [[0], [2.1], [0]]), r"J1: position 2\.1 rad .* point 1"),
        (([0, 1], [[0], [1.5]]), r"J1: velocity 1\.5 rad/s exceeds 1 .* point 1"),
        (([0, 1], [[0, 0]] * 2, [[0, -3], [0, 0]]), r"J2: velocity 3 rad/s exceeds 1 at point 0"),
    ],
)
def test_a_point_that_would_cost_power_is_refused_here(arguments, message):
    with pytest.raises(Refused, match=message) as refusal:
        build(*arguments)
    assert refusal.value.reason == "outside_limits"
