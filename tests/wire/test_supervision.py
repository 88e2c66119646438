"""A bus in OP that changes."""

import struct

import pytest

from servocell.bus.ethercat.datagram import Register
from servocell.contract.codes import AlState, Fault
from servocell.contract.injection import DriveAlarm, LostFrames
from tests.daemons import eventually
from tests.wire.inside import slaves
from tests.wire.live import document, drive

HOLD = {"unknown_slaves": "hold", "unknown_slaves_note": "a coupler on the bench"}
COUPLER = {"slave_position": 1, "vendor_id": 2, "product_code": 9}
READINESS = 1 << Fault.DRIVE_READINESS


def dispositions(engine):
    return {each.slave_position: each.disposition for each in engine.inventory().held_slaves}


def test_under_hold_spare_slaves_stay_in_preop_and_may_come_and_go():
    machine = document(1, bus=HOLD | {"unused_slaves": [COUPLER]})
    with slaves(machine, extra=[(2, 2, 10), (3, 2, 11)]) as bus:
        bus.unplug(3)
        with bus.core() as engine:
            assert dispositions(engine) == {1: "declared_unused", 2: "held"}
            assert [each.al_state for each in bus.report().slaves[:3]] == [8, 2, 2]
            bus.unplug(1)
            eventually(lambda: dispositions(engine) == {1: "disappeared", 2: "disappeared"})
            bus.plug()
            eventually(lambda: dispositions(engine).get(3) == "held")
            assert engine.inventory().held_slaves[-1].observed.product_code == 11
            assert engine.inventory().reason == "none" and not engine.cell.fault_bits


def verdict_on_swap(bus, engine, vendor, product):
    """Another device takes the place of slave 1."""

    def verdict():
        return dispositions(engine)[1], engine.inventory().reason

    before = verdict()
    bus.emulator.chain.slaves[1].eeprom[16:24] = struct.pack("<II", vendor, product)
    bus.power_cycle(1)
    return eventually(lambda: (after := verdict()) != before and after)


@pytest.mark.parametrize("policy", [HOLD, {}], ids=["hold", "refuse"])
def test_a_spare_slave_that_is_swapped_faults_the_group_only_under_refuse(policy):
    with slaves(document(1, bus=policy | {"unused_slaves": [COUPLER]})) as bus:
        with bus.core() as engine:
            other, blank = verdict_on_swap(bus, engine, 2, 10), verdict_on_swap(bus, engine, 0, 0)
            eventually(lambda: engine.cell.fault_bits == (0 if policy else READINESS))
        assert "slave 1 (unused) has no readable identity" in bus.refusal()
    if policy:
        assert (other, blank) == (("identity_changed", "none"), ("identity_unreadable", "none"))
    else:
        assert other == ("refused_identity", "declared_identity_mismatch")
        assert blank == ("identity_unreadable", "identity_unreadable")


def test_a_held_slave_that_rises_above_preop_faults_the_group():
    with slaves(document(1, bus=HOLD), extra=[(1, 2, 9)]) as bus, bus.core() as engine:
        bus.emulator.chain.slaves[1].memory[Register.AL_STATUS] = AlState.SAFEOP
        eventually(lambda: engine.inventory().reason == "unsafe_held_state")
        assert dispositions(engine) == {1: "refused_state"}
        eventually(lambda: engine.cell.fault_bits == READINESS)


def test_under_refuse_a_new_slave_faults_the_group_until_it_is_gone():
    with slaves(document(1), extra=[(1, 2, 9)]) as bus:
        bus.unplug(1)
        with bus.core() as engine:
            bus.plug()
            eventually(lambda: engine.inventory().reason == "unknown_slave")
            eventually(lambda: engine.cell.fault_bits == READINESS)
            assert dispositions(engine) == {1: "refused_unknown"}
            bus.unplug(1)
            eventually(lambda: engine.cell.verified_mask)
            assert engine.inventory().reason == "none" and engine.cell.fault_bits == READINESS


@pytest.mark.parametrize(
    ("position", "state", "policy", "words"),
    [
        (1, AlState.SAFEOP, {}, "slave 1 (J2) fell to SAFEOP with AL status code 0x001A (synch"),
        (1, AlState.PREOP, HOLD, "slave 1 (J2) fell to PREOP"),
        (2, AlState.SAFEOP, {}, "slave 2 (the I/O terminal) fell to SAFEOP"),
    ],
    ids=["drive", "drive among held slaves", "terminal"],
)
def test_a_slave_that_leaves_op_with_a_full_counter_is_named(position, state, policy, words):
    with slaves(document(2, terminal=True, bus=policy)) as bus, bus.core() as engine:
        bus.set(counts_outside_op=True)
        bus.drop(position, state, 0x1A)
        assert eventually(lambda: engine.inventory().problem).startswith(words)
        eventually(lambda: engine.cell.fault_bits == READINESS)


def test_lost_frames_are_counted_and_a_link_that_was_down_comes_back():
    with slaves(document(1)) as bus, bus.core() as engine:
        cell = engine.cell
        bus.inject(LostFrames(4))
        eventually(lambda: cell.bus.lost_frames and cell.bus.fresh)
        assert not cell.fault_bits
        bus.net.run("ip", "link", "set", bus.net.master, "down")
        eventually(lambda: engine.inventory().problem and not cell.verified_mask)
        assert cell.fault_bits >> Fault.BUS_TRANSPORT & 1 and cell.bus.failure_code < 0
        bus.net.run("ip", "link", "set", bus.net.master, "up")
        eventually(lambda: cell.verified_mask and cell.clock.locked)


def test_too_many_lost_frames_latch_the_fault_and_say_so():
    with slaves(document(1, bus={"lost_frames": {"in_a_row": 0}})) as bus, bus.core() as engine:
        bus.inject(LostFrames(5))
        assert "more frames were lost" in eventually(lambda: engine.inventory().problem)
        assert engine.cell.fault_bits == READINESS


def test_an_alarm_is_named_although_its_emergency_message_fills_the_mailbox():
    with slaves(document([drive("a6ec", homing_method=35)])) as bus, bus.core() as engine:
        bus.resize_object(0, 0x203F, 0, 16)
        bus.inject(DriveAlarm(0, 0x7121, 0x0411))
        eventually(lambda: engine.cell.facts[0].alarm_error_code == 0x7121)
        assert engine.cell.facts[0].alarm_aux == 0x0411
