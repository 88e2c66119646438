import pytest

from servocell.bus.ethercat.slave import AlStatus, Identity, Slave
from servocell.bus.ethercat.topology import MAX_SLAVES, admit
from servocell.config.compiler import compile_document
from servocell.contract.codes import AlState
from tests.wire.live import document

DRIVE, TERMINAL = Identity(0xFFFFFFFE, 2, 1), Identity(2, 7, 5)
SPARE, OTHER = Identity(2, 9, 3), Identity(2, 10, 0)
UNUSED = {"unused_slaves": [{"slave_position": 2, "vendor_id": 2, "product_code": 9}]}
HOLD = {"unknown_slaves": "hold", "unknown_slaves_note": "on the bench"}
MISSING, MISMATCH = "declared_slave_missing", "declared_identity_mismatch"


def bus(*identities, state=AlState.PREOP):
    return [Slave(i, identity, AlStatus(state)) for i, identity in enumerate(identities)]


def judged(policy, slaves, admitted=None, active=False):
    machine = compile_document(document(1, terminal=True, bus=policy)).machine
    return admit(machine, slaves, admitted, active)


@pytest.mark.parametrize(
    ("policy", "before", "now", "disposition", "reason"),
    [
        ({}, None, [SPARE], "refused_unknown", "unknown_slave"),
        (HOLD, None, [SPARE], "held", "none"),
        (HOLD, None, [None], "identity_unreadable", "identity_unreadable"),
        (UNUSED, None, [SPARE], "declared_unused", "none"),
        (UNUSED, None, [OTHER], "refused_identity", MISMATCH),
        (UNUSED, None, [], "refused_missing", MISSING),
        (UNUSED | HOLD, None, [OTHER], "refused_identity", MISMATCH),
        (UNUSED | HOLD, None, [], "refused_missing", MISSING),
        (UNUSED, [SPARE], [OTHER], "refused_identity", MISMATCH),
        (UNUSED, [SPARE], [], "refused_missing", MISSING),
        (UNUSED | HOLD, [SPARE], [OTHER], "identity_changed", "none"),
        (UNUSED | HOLD, [SPARE], [], "disappeared", "none"),
        (HOLD, [SPARE], [OTHER], "identity_changed", "none"),
        (HOLD, [SPARE], [None], "identity_unreadable", "none"),
    ],
)
def test_a_spare_slave_gets_its_disposition(policy, before, now, disposition, reason):
    admitted = before and bus(DRIVE, TERMINAL, *before)
    admission = judged(policy, bus(DRIVE, TERMINAL, *now), admitted)
    assert [each.disposition for each in admission.findings] == ["axis", "io_terminal", disposition]
    assert (admission.reason, admission.position) == (reason, None if reason == "none" else 2)
    assert admission.problem.startswith("slave 2") == (reason != "none")


@pytest.mark.parametrize("policy", [{}, HOLD], ids=["refuse", "hold"])
def test_drives_and_the_terminal_are_required_under_either_policy(policy):
    admitted = bus(DRIVE, TERMINAL)
    assert judged(policy, bus(DRIVE), admitted)[1:3] == (MISSING, 1)
    assert judged(policy, bus(DRIVE, OTHER), admitted)[1:3] == (MISMATCH, 1)
    assert judged(policy, bus(DRIVE._replace(revision=2), TERMINAL))[1:3] == (MISMATCH, 0)
    fallen = judged(policy, admitted, admitted, active=True)
    assert fallen.reason == "io_terminal_not_operational"
    assert fallen.findings[1].disposition == "refused_state"


def test_a_held_slave_above_preop_is_refused():
    admission = judged(HOLD, bus(DRIVE, TERMINAL, SPARE, state=AlState.SAFEOP))
    assert admission[1:3] == ("unsafe_held_state", 2)
    assert admission.findings[2].disposition == "refused_state"


def test_more_slaves_than_the_master_can_hold_are_refused():
    assert judged(HOLD, bus(*[SPARE] * (MAX_SLAVES + 1))).reason == "capacity_exceeded"
