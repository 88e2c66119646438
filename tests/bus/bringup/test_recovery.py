from types import SimpleNamespace

import pytest

from servocell.bus.bringup import recovery
from servocell.bus.bringup.objects import Objects
from servocell.bus.ethercat.slave import AlStatus, BusError, Slave
from servocell.bus.mailbox import SdoAbort
from tests.config.machines import axis_of

PROFILE = axis_of({"profile": "a6ec"}).profile


class Drive:
    """It restarts on the recipe's last write, and is silent until it has been scanned again."""

    def __init__(self, values):
        self.values, self.silent, self.now_s = values, False, 0.0
        self.objects = Objects(self, Slave(0, None, AlStatus()))

    def upload(self, position, index, subindex):
        if self.silent:
            raise SdoAbort(SdoAbort.TIMED_OUT, index, subindex)
        return self.values.get(index, 0).to_bytes(2, "little")

    def download(self, position, index, subindex, data):
        self.silent = subindex == 1
        self.upload(position, index, subindex)

    def scan(self):
        self.silent = False

    def sleep(self, seconds):
        self.now_s += seconds


@pytest.fixture
def drive(monkeypatch):
    drive = Drive({})
    clock = SimpleNamespace(sleep=drive.sleep, monotonic=lambda: drive.now_s)
    monkeypatch.setattr(recovery, "time", clock)
    return drive


def test_a_drive_that_restarts_is_found_again(drive):
    recovery.recover_encoder(drive.objects, PROFILE)
    assert not drive.silent and drive.now_s == pytest.approx(0.6)


def test_an_alarm_that_stays_is_named_after_ten_seconds(drive):
    drive.values |= {0x603F: 0x7305, 0x203F: 0x0208}
    with pytest.raises(BusError, match=r"not clear after 10 s: Er20\.8"):
        recovery.recover_encoder(drive.objects, PROFILE)
    assert drive.now_s == pytest.approx(10.6, abs=0.11)


def test_a_drive_that_powers_its_motor_is_refused(drive):
    drive.values[0x6041] = 0x9637
    with pytest.raises(BusError, match="disable it first"):
        recovery.require_disabled(drive.objects)
