import pytest

from servocell.cli import supervisor
from servocell.cli.failure import Failure
from servocell.config.compiler import builtin_cell
from tests.daemons import clean_environment, eventually


def test_an_rt_control_that_tires_of_a_slow_compile_is_replaced_but_not_once_it_served(monkeypatch):
    monkeypatch.setattr(supervisor, "_LONG_WAIT_S", 0)
    with supervisor.launch(builtin_cell(), env=clean_environment()) as daemons:
        first = daemons.control
        first.kill()
        first.wait()
        eventually(daemons.serving)
        assert daemons.control is not first

        daemons.control.kill()
        daemons.control.wait()
        with pytest.raises(Failure, match="rt-control was ended"):
            daemons.serving()
