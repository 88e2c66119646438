import pickle
import subprocess
import sys

import pytest

import servocell


def modules_after(code):
    script = f"import sys, servocell; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_nothing_else():
    assert not modules_after("pass") & {"numpy", "msgspec", "servocell.client"}


def test_the_sdk_loads_no_server_compiler_planner_or_linux_module():
    loaded = modules_after("from servocell import *")
    assert not loaded & {"numba", "aiohttp", "uvloop", "ruckig", "servocell.ipc", "resource"}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="conect"):
        servocell.conect  # noqa: B018


@pytest.mark.parametrize(
    "error", [servocell.Refused("busy", "Wait.", ["J1"]), servocell.TransportError("Gone.", True)]
)
def test_errors_can_cross_between_processes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), vars(copy)) == (str(error), vars(error))
