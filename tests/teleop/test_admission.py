import pytest

from servocell.teleop.admission import ControlSession, WallClock
from servocell.teleop.safety import SafetyEvents
from servocell.teleop.samples import NO_PERMIT, Verdict
from tests.teleop.rig import LIFETIME, ROBOT, command, profile

ERROR = 7


@pytest.fixture
def control():
    granted = ControlSession(profile(duplicates=4, history=3), ROBOT)
    assert granted.grant(session=5, epoch=7, lease_deadline_ns=500)
    return granted


@pytest.fixture
def permit(control):
    return control.issue(1, 0, 0).permit


def test_a_command_is_rejected_at_the_exact_deadline_which_no_renewal_moves(control, permit):
    assert control.admit(command(control, 1, permit), LIFETIME - 1) == Verdict.ADMITTED
    assert control.vouch(command(control, 1, permit), LIFETIME - 1) == Verdict.ADMITTED
    control.renew(10_000)
    assert control.admit(command(control, 2, permit), LIFETIME) == Verdict.EXPIRED
    assert control.vouch(command(control, 2, permit), LIFETIME) == Verdict.EXPIRED
    assert [one.deadline_ns for one in control.history] == [LIFETIME]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"robot": 1}, Verdict.WRONG_ROBOT),
        ({"session": 1}, Verdict.WRONG_SESSION),
        ({"epoch": 6}, Verdict.WRONG_EPOCH),
        ({"epoch": 8}, Verdict.WRONG_EPOCH),
        ({"stream": 9}, Verdict.WRONG_STREAM),
        ({"permit": NO_PERMIT}, Verdict.UNKNOWN_PERMIT),
    ],
)
def test_a_rejected_command_changes_nothing(control, permit, change, verdict):
    assert control.admit(command(control, 9, permit)._replace(**change), 1) == verdict
    assert control.admit(command(control, 1, permit), 1) == Verdict.ADMITTED
    assert control.admit(command(control, 9, permit), 1) == Verdict.ADMITTED


def test_the_ring_forgets_the_oldest_and_the_frontier_still_refuses_it(control, permit):
    commands = [command(control, sequence, permit) for sequence in range(1, 7)]
    assert {control.admit(one, 1) for one in commands} == {Verdict.ADMITTED}
    again = [control.admit(one, 1) for one in commands]
    assert again == [Verdict.OUT_OF_ORDER] * 2 + [Verdict.DUPLICATE] * 4
    assert [one.command for one in control.history] == commands[-3:]


def test_a_grant_that_comes_again_after_a_revocation_is_refused(control, permit):
    control.revoke()
    assert (control.session, control.epoch) == (5, 7)
    assert not control.grant(5, 7, 500)
    assert control.admit(command(control, 1, permit), 1) == Verdict.NO_AUTHORITY
    assert control.issue(2, 50, 50) is None


def test_a_refused_grant_keeps_the_permits_and_a_handover_discards_them(control, permit):
    assert not control.grant(6, 7, 500)
    assert control.admit(command(control, 1, permit), 1) == Verdict.ADMITTED
    assert control.grant(6, 8, 500)
    assert control.admit(command(control, 2, permit), 1) == Verdict.UNKNOWN_PERMIT


def test_a_live_permit_is_nothing_without_the_lease(control):
    permit = control.issue(1, 450, 450).permit
    assert control.admit(command(control, 1, permit), 499) == Verdict.ADMITTED
    assert control.admit(command(control, 2, permit), 500) == Verdict.NO_AUTHORITY
    control.renew(1000)
    assert control.admit(command(control, 2, permit), 501) == Verdict.NO_AUTHORITY


@pytest.mark.parametrize(
    ("age", "verdict", "left"),
    [
        (-ERROR - 1, Verdict.TOO_EARLY, None),
        (-ERROR, Verdict.ADMITTED, LIFETIME),
        (LIFETIME - ERROR - 1, Verdict.ADMITTED, 1),
        (LIFETIME - ERROR, Verdict.EXPIRED, None),
    ],
)
def test_a_timestamp_counts_as_old_as_the_clock_error_allows(control, age, verdict, left):
    stamped = command(control, 1, NO_PERMIT, timestamp_ns=9000 - age)
    assert control.admit(stamped, 20, WallClock(9000, ERROR)) == verdict
    assert [one.deadline_ns - 20 for one in control.history] == [left] * bool(left)


def test_a_copy_that_came_too_early_does_not_suppress_the_next(control):
    stamped = command(control, 1, NO_PERMIT, timestamp_ns=9010)
    verdicts = [control.admit(stamped, n, WallClock(9000 + n, ERROR)) for n in (0, 5, 6)]
    assert verdicts == [Verdict.TOO_EARLY, Verdict.ADMITTED, Verdict.DUPLICATE]


def test_safety_events_are_bounded_and_a_run_takes_one_place():
    events = SafetyEvents(2)
    for now, kind in enumerate("abccc"):
        events.add(kind, now, 1)
    kept = [(one.kind, one.count, one.first_ns, one.latest_ns) for one in events.kept]
    assert (kept, events.dropped) == ([("b", 1, 1, 1), ("c", 3, 2, 4)], 1)
