import inspect
import os

import pytest
from hypothesis import HealthCheck, settings

# Compiled code checks no index unless asked. The daemons that tests start inherit this.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.pop("ROSIE_RT_ANCHOR_DIR", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """The faults that tests cause must not push their user's recordings out."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test in virtual time."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    from tests.virtual import run

    run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True
