import pytest

from servocell.teleop.permits import Permits
from servocell.teleop.profile import MAX_TIME_NS
from servocell.teleop.samples import NO_PERMIT, PERMIT
from tests.teleop.rig import AGE, LIFETIME, REFRESH, TIMING

HOLDER = 1, 2, 3


@pytest.mark.parametrize(
    ("observed", "deadline"),
    [(1000, 1000 + LIFETIME), (950, 950 + AGE), (1001 - AGE, 1001), (1000 - AGE, 0), (1001, 0)],
)
def test_a_permit_ends_with_its_lifetime_or_its_observation(observed, deadline):
    issued = Permits(TIMING).issue(HOLDER, 5, observed, 1000)
    assert (issued.deadline_ns if issued else 0) == deadline


def test_permits_are_a_refresh_apart_and_no_live_one_is_overwritten():
    permits, issued = Permits(TIMING), []
    for now in range(500):
        issued += filter(None, [permits.issue(HOLDER, now, now, now)])
        live = [one for one in issued if now < one.deadline_ns]
        assert all(permits.deadline_ns(one.permit) == one.deadline_ns for one in live)
    fields = [PERMIT.unpack(one.permit) for one in issued]
    assert [one[:5] for one in fields] == [(*HOLDER, REFRESH * n, n + 1) for n in range(50)]
    assert len({one[5] for one in fields}) == 50


def test_every_byte_of_a_permit_counts():
    permits = Permits(TIMING)
    good = permits.issue(HOLDER, 5, 0, 0).permit
    changed = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    assert {permits.deadline_ns(one) for one in [*changed, NO_PERMIT]} == {None}


def test_a_deadline_that_would_overflow_is_refused():
    with pytest.raises(OverflowError):
        Permits(TIMING).issue(HOLDER, 5, MAX_TIME_NS - LIFETIME, MAX_TIME_NS - LIFETIME)
