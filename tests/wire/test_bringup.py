"""From a scanned bus to OP, and every way in which that is refused."""

import pytest

from servocell.bus.ethercat.segment import Segment
from servocell.bus.ethercat.slave import BusError
from servocell.bus.mailbox import SdoAbort
from servocell.contract.codes import AlState, DriveMode, Gate
from tests.daemons import eventually
from tests.wire.inside import slaves
from tests.wire.live import MS, SERVO, document, drive

COUPLER = {"slave_position": 1, "vendor_id": 2, "product_code": 9}
A6EC = drive("a6ec", homing_method=35)


def with_bus(**ethercat):
    return drive(SERVO | {"ethercat": ethercat})


def test_a_slave_that_is_unknown_wrong_or_missing_is_refused_by_name():
    with slaves(document(1), extra=[(1, 2, 9)]) as bus:
        assert "slave 1 (" in (said := bus.refusal()) and "bus.unused_slaves" in said
        other = document(1, bus={"unused_slaves": [COUPLER | {"product_code": 8}]})
        assert "product 0x00000009, revision 0x00000000, but" in bus.refusal(other)
        newer = document([with_bus(revision_no=5)], bus={"unused_slaves": [COUPLER]})
        assert "only the revision differs" in bus.refusal(newer)
        assert "slave 1 (J2) is vendor 0x00000002" in bus.refusal(document(2))
        bus.unplug(1)
        assert "slave 1 (J2) is missing: the chain ends after slave 0" in bus.refusal(document(2))
        assert not bus.report().slaves[0].writes
        bus.unplug(0)
        assert "nothing answers at all" in bus.refusal()


def test_more_slaves_than_the_master_can_hold_are_refused():
    with slaves(document(1), extra=[(199, 2, 9)]) as bus:
        assert "the bus has 200 slaves; take some off" in bus.refusal()


def test_a_running_core_keeps_every_tool_off_its_interface():
    with slaves(document(1)) as bus, bus.core() as engine:
        with pytest.raises(BusError, match=r"in use by rt-core .*\(process \d+\)"):
            Segment(bus.net.master).__enter__()
        assert engine.cell.bus.ready


def test_a_drive_that_needs_long_to_sync_starts_twice_and_is_written_only_once():
    with slaves(document(1)) as bus:
        bus.set(sync_cycles_needed=150)
        writes = []
        for _ in range(2):
            with bus.core() as engine:
                assert engine.cell.verified_mask == 1 and engine.cell.clock.locked
            [slave] = bus.report().slaves
            assert (slave.al_state, slave.al_code, slave.controlword) == (AlState.PREOP, 0, 0)
            writes.append(slave.writes)
        assert writes[0] == writes[1] and "1A00:01" in writes[0]


def test_a_drive_that_never_syncs_times_out_with_its_name_and_its_al_code():
    with slaves(document(2, bus_bringup={"safeop_op_timeout_ms": 1500})) as bus:
        bus.set(1, never_syncs=True, op_timeout_ns=200 * MS)
        said = bus.refusal()
    assert said.startswith("slave 1 (J2) did not reach OP within 1500 ms")
    assert "AL status code 0x00" in said and "sync" in said and "rtctl hostcheck" in said


def test_a_refused_state_shows_its_code_and_both_sizes():
    with slaves(document(1)) as bus:
        bus.refuse_state(0, AlState.SAFEOP, 0x1E)
        said = bus.refusal()
    assert "slave 0 (J1) did not reach SAFEOP" in said
    assert "0x001E (invalid input configuration); its profile has 11 bytes of outputs" in said


@pytest.mark.parametrize(
    ("axis", "words"),
    [
        (drive(), ["It refuses 0x6077:00 as 16 bits", "0x1A00:05 of slave 0 gave SDO abort"]),
        (
            A6EC,
            [
                "0x1B04:04 maps 0x6077:00 as 32 bits, but its profile has 0x6077:00 as 16 bits",
                "the drive has 31 bytes of inputs in that PDO, the profile 29",
            ],
        ),
    ],
    ids=["writable", "fixed"],
)
def test_an_entry_of_another_width_is_refused_naming_the_object(axis, words):
    with slaves(document([axis])) as bus:
        bus.resize_object(0, 0x6077, 0, 32)
        said = bus.refusal()
    assert said.startswith("slave 0 (J1): ") and all(each in said for each in words), said


@pytest.mark.parametrize(
    ("cycle_ns", "period"), [(MS // 4, (25, -5)), (MS, (1, -3)), (4 * MS, (4, -3))]
)
def test_the_interpolation_period_follows_the_cycle_where_the_drive_has_one(cycle_ns, period):
    with slaves(document(2, cycle_ns=cycle_ns)) as bus:
        bus.alter_object(0, 0x60C2, 1, 2)
        bus.remove_object(1, 0x60C2)
        with bus.core():  # These count only in OP. No test host can hold 250 µs for long.
            eventually(lambda: all(each.syncs_with_one_target for each in bus.report().slaves))
        with Segment(bus.net.master) as segment:
            found = [segment.upload(0, 0x60C2, subindex) for subindex in (1, 2)]
    assert tuple(int.from_bytes(each, signed=True) for each in found) == period


def test_drives_with_different_quirks_share_a_bus():
    outputs = [("cw", 0x6040, 16), ("target_pos", 0x607A, 32)]
    layout = [{"semantic": s, "index": i, "subindex": 0, "bits": b} for s, i, b in outputs]
    axes = [
        with_bus(separate_read_write=True),
        with_bus(overlapping_map=True),
        with_bus(complete_access=True, sync0_shift_ns=-MS // 2),
        with_bus(dc_assign_activate=0),
        with_bus(mode_by_sdo=True, rx_layout=layout),
        A6EC,
    ]
    with slaves(document(axes, terminal=True)) as bus:
        bus.set(0, no_lrw=True)
        bus.set(1, needs_overlap=True)
        with bus.core() as engine:
            assert engine.cell.verified_mask == engine.cell.all_axes
            for axis, slave in zip(engine.cell.axes, bus.report().slaves[:-1], strict=False):
                assert axis.feedback.mode == slave.mode == DriveMode.CSP
                assert axis.readiness == Gate.HOME_REQUIRED


def test_a_value_that_needs_a_power_cycle_keeps_its_axis_unverified_until_then():
    with slaves(document([A6EC, A6EC])) as bus:
        bus.alter_object(1, 0x2000, 8, 0)
        with bus.core() as engine:
            assert engine.cell.verified_mask == 0b01 and engine.cell.facts[1].needs_power_cycle
            bus.power_cycle(1)
            eventually(lambda: engine.cell.verified_mask == 0b11)


def test_a_terminal_of_another_size_is_refused_showing_both():
    with slaves(document(1, terminal=True)) as bus:
        bus.alter_object(1, 0x1A00, 1, 0x60000110)
        said = bus.refusal()
    assert "slave 1 (the I/O terminal): it has 2 bytes of inputs, but its profile has 1" in said


def test_a_reply_that_comes_after_its_timeout_is_not_taken_for_the_next():
    with slaves(document(1)) as bus, Segment(bus.net.master) as segment:
        bus.set(sdo_delay_ns=3000 * MS)
        with pytest.raises(SdoAbort, match=r"0x1018:01 of slave 0 .*no answer in time"):
            segment.upload(0, 0x1018, 1)
        bus.set(sdo_delay_ns=0)
        assert segment.upload(0, 0x1018, 2) == (2).to_bytes(4, "little")
