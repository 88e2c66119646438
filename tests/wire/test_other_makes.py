"""Slaves that differ from the emulator's, in ways that the standards allow."""

import time

import pytest

from servocell.bus.ethercat.datagram import AL_ERROR, Register
from servocell.bus.ethercat.port import NoAnswer, Port
from servocell.bus.ethercat.segment import Segment
from servocell.bus.ethercat.slave import AlStatus
from servocell.contract.codes import AlState
from tests.wire.inside import slaves
from tests.wire.live import document

COUPLER = {"slave_position": 1, "vendor_id": 2, "product_code": 9}
OUTPUTS = Register.SYNC_MANAGER + 8 * 2
WATCHED, UNWATCHED = 0x64, 0x24


@pytest.mark.parametrize(("strict", "control"), [(False, WATCHED), (True, UNWATCHED)])
def test_outputs_trigger_the_watchdog_unless_the_slave_insists_on_its_eeprom(
    strict, control, monkeypatch, caplog
):
    with slaves(document(1)) as bus:
        slave, write = bus.emulator.chain.slaves[0], Port.write
        listed = bytes(slave.eeprom).index(bytes([WATCHED, 0, 1, 3]))
        slave.eeprom[listed] = UNWATCHED

        def judged(port, position, register, data):
            write(port, position, register, data)
            if strict and register == OUTPUTS:
                bus.refuse_state(0, AlState.SAFEOP, 0x1D if data[4] != UNWATCHED else 0)

        monkeypatch.setattr(Port, "write", judged)
        with bus.core() as engine:
            assert engine.cell.verified_mask == 1 and slave.memory[OUTPUTS + 4] == control
    assert ("slave 0 (J1) is tried without the sync manager's watchdog" in caplog.text) == strict


def test_a_terminal_that_only_measures_delays_is_not_taken_for_a_clock(monkeypatch):
    read = Port.read

    def without_system_time(port, position, register, size):
        if position == 1 and Register.SYSTEM_TIME <= register < Register.SYNC_UNIT:
            raise NoAnswer(position, register)
        return read(port, position, register, size)

    monkeypatch.setattr(Port, "read", without_system_time)
    with slaves(document(1, bus={"unused_slaves": [COUPLER]})) as bus, bus.core() as engine:
        assert engine.cell.verified_mask == 1


def test_a_slow_slave_is_waited_for_and_a_copied_acknowledgement_is_no_error(monkeypatch):
    request, status, now = Port.request, Port.status, time.monotonic
    copied, looks = {}, []

    def remembered(port, position, state, acknowledge=False):
        copied[position] = state | AL_ERROR * acknowledge
        request(port, position, state, acknowledge)

    def shown(port, position):
        if position == 1 and position in copied:
            return AlStatus(copied[1] & ~AL_ERROR, bool(copied[1] & AL_ERROR))
        if position in copied and len(looks) < 4:
            looks.append(position)  # Each takes a second.
            return AlStatus(AlState.INIT)
        return status(port, position)

    with slaves(document(1, bus={"unused_slaves": [COUPLER]})) as bus, monkeypatch.context() as at:
        at.setattr(Port, "request", remembered)
        at.setattr(Port, "status", shown)
        at.setattr(time, "monotonic", lambda: now() + len(looks))
        with Segment(bus.net.master) as segment:
            assert [str(each.status) for each in segment.slaves] == ["PREOP", "PREOP"]


@pytest.mark.parametrize(("at", "byte", "name"), [(0x80, 11, ""), (0x86, 0xC7, "Çoupler")])
def test_a_name_may_be_missing_or_in_latin_1(at, byte, name):
    with slaves(document(1, bus={"unused_slaves": [COUPLER]})) as bus:
        bus.emulator.chain.slaves[1].eeprom[at] = byte  # the first category's kind; a first letter
        with Segment(bus.net.master) as segment:
            assert segment.slaves[1].name == name
