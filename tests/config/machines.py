"""Small machines and robots to vary."""

import pytest

from servocell.config.compiler import compile_document
from servocell.config.errors import ConfigError

SERVO = "cia402_sim_servo"
LIMIT = '<limit lower="-1" upper="1" velocity="2"/>'


def simulation(*axes, **top):
    return {"backend": "simulation", "axes": list(axes or [{}]), **top}


def live_axis(**changes):
    axis = {
        "slave_position": 0,
        "profile": {"extends": SERVO, "simulation_only": False},
        "wire_counts_per_rev": 131072,
        "wire_revs_per_axis_rev": 100,
        "sign": 1,
        "max_acceleration": 2,
        "limits": {"min": -1, "max": 1, "max_velocity": 1},
    }
    return axis | changes


def servo(**changes):
    return {"profile": {"extends": SERVO, **changes}}


def axis_of(axis, **top):
    return compile_document(simulation(axis, **top)).machine.axes[0]


def refusal(function, *arguments, **keywords):
    with pytest.raises(ConfigError) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


def joint(name, kind="revolute", inside=LIMIT):
    return f'<joint name="{name}" type="{kind}">{inside}</joint>'


def urdf(*parts):
    return '<?xml version="1.0"?>\n<robot name="bot">\n' + "\n".join(parts) + "\n</robot>\n"


def digests(machine):
    return machine.configuration_sha256, machine.machine_sha256, machine.deployment_sha256
