import pytest

import servocell
from tests.client.rig import LEASE_MS, MACHINE
from tests.remote import remote_cell


@pytest.fixture(scope="module")
def daemons():
    with remote_cell(MACHINE) as running:
        yield running


@pytest.fixture
def cell(daemons):
    with servocell.connect(daemons.socket) as connected:
        yield connected


@pytest.fixture
def robot(cell):
    """Homed, powered and at zero."""
    with cell.control("test", lease_ms=LEASE_MS) as controlled:
        if cell.status().core.safety_fault_mask:
            controlled.reset_fault()
        controlled.home()
        controlled.power_on()
        controlled.move_to([0, 0])
        yield controlled


@pytest.fixture
def seems_live(monkeypatch):
    """No test has drives, so the simulation is described as live."""
    describe = servocell.Api.describe

    def describe_as_live(api):
        description = describe(api)
        description.backend = "live"
        return description

    monkeypatch.setattr(servocell.Api, "describe", describe_as_live)
