"""Drives that our emulator does not imitate, as tables of objects."""

from types import SimpleNamespace

import pytest

from servocell.bus.bringup.discovery import is_drive, read_device
from servocell.bus.bringup.objects import Objects
from servocell.bus.ethercat.sii import Sii
from servocell.bus.ethercat.slave import AlStatus, Identity, Slave
from servocell.bus.mailbox import SdoAbort
from servocell.config.draft import draft_profile
from servocell.config.errors import ConfigError, Place

IDENTITY = Identity(0x1A5, 7, 1)
CW, TARGET, VELOCITY, MAX_TORQUE = 0x60400010, 0x607A0020, 0x60FF0020, 0x60720010
INPUTS = {0x1C13: [0x1A00], 0x1A00: [0x60410010, 0x60640020]}


def slave(objects, abort=0x06020000):
    """A list is an array's entries."""

    def upload(position, index, subindex):
        value = objects.get(index)
        entries = [len(value), *value] if isinstance(value, list) else [value]
        if value is None or subindex >= len(entries):
            raise SdoAbort(abort, index, subindex)
        return entries[subindex].to_bytes(4, "little")

    segment = SimpleNamespace(upload=upload, sii=[Sii(has_coe=True)])
    return Objects(segment, Slave(0, IDENTITY, AlStatus(), "Servo", has_coe=True, has_dc=True))


def ethercat(objects):
    device = read_device(slave(INPUTS | objects), IDENTITY)
    return draft_profile(device, Place("slave 0")).document["ethercat"]


def outputs(objects):
    found = ethercat(objects)
    return found["rx_pdo"], [entry["index"] for entry in found["rx_layout"]]


def test_a_mapping_that_serves_is_kept_with_the_torque_limit_that_the_drive_has():
    found = ethercat({0x1C12: [0x1600], 0x1600: [CW, TARGET, MAX_TORQUE], 0x6072: 1500})
    assert [entry.get("value") for entry in found["rx_layout"]] == [None, None, 1500]
    assert found["mode_by_sdo"] and not {"fixed_pdos", "fixed_assignment"} & found.keys()


def test_a_drive_set_up_for_velocity_gets_a_preset_or_else_a_new_mapping():
    velocity = {0x1C12: [0x1600], 0x1600: [CW, VELOCITY]}
    assert outputs(velocity | {0x1702: [TARGET, CW]}) == (0x1702, [0x607A, 0x6040])
    assert outputs(velocity | {0x607A: 0}) == (0x1600, [0x6040, 0x60FF, 0x607A])
    with pytest.raises(ConfigError, match="no RxPDO has 0x607A"):
        outputs(velocity)


def test_a_drive_that_boots_with_empty_pdos_gets_a_mapping():
    objects = {0x1C12: [], 0x1600: [], 0x6040: 0, 0x607A: 0, 0x6060: 0}
    assert outputs(objects) == (0x1600, [0x6040, 0x607A, 0x6060])


@pytest.mark.parametrize(("sync_types", "expected"), [(0x0003, 0), (0x0007, 0x300), (0, 0x300)])
def test_sync0_is_used_unless_the_drive_rules_it_out(sync_types, expected):
    objects = {0x1C12: [0x1600], 0x1600: [CW, TARGET], 0x1C32: [0, 0, 0, sync_types]}
    assert ethercat(objects)["dc_assign_activate"] == expected


def test_a_drive_is_told_from_a_terminal_and_silence_from_both():
    assert is_drive(slave({0x1000: 0x00020192}))
    assert is_drive(slave({0x1000: 5001, 0x6041: 0, 0x607A: 0}))
    assert not is_drive(slave({0x1000: 5001, 0x6041: 0}))
    with pytest.raises(SdoAbort, match="no answer"):
        is_drive(slave({}, SdoAbort.TIMED_OUT))
