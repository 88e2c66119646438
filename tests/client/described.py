"""Axes for tests that need no cell."""

from types import SimpleNamespace

from servocell.client.axes import Axes


def axes_of(*overrides):
    usual = {
        "position_unit": "rad",
        "min_position": -2.0,
        "max_position": 2.0,
        "max_velocity": 1.0,
        "max_acceleration": 5.0,
        "jog_acceleration": 2.0,
        "counts_per_unit": 1e6,
        "sign": 1,
        "completion_tolerance": 2e-4,
        "max_jerk": None,
        "jog_jerk": None,
        "stream_tolerance": 0.02,
    }
    axes = [SimpleNamespace(id=f"J{i + 1}", **usual | own) for i, own in enumerate(overrides)]
    return Axes(axes, axes)


THREE = axes_of({}, {}, {})
