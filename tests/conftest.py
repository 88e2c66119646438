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


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test in virtual time."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    from tests.virtual import run

    run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True
