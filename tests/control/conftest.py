import logging

import pytest

from tests.control import served


@pytest.fixture(autouse=True)
def promises_are_kept(request, caplog):
    """A test meets every reason that it claims to provoke, and makes nothing log a traceback."""
    served.SEEN.clear()
    yield
    assert set(getattr(request.function, "provokes", ())) <= served.SEEN
    logged = caplog.get_records("call")
    assert not [r for r in logged if r.levelno >= logging.ERROR and r.exc_info]
