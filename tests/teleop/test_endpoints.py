import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from servocell.teleop.endpoints import MAX_UNSPLIT_BYTES, EndpointError, Factory
from servocell.teleop.paths import Slot
from servocell.teleop.samples import Command, Kind, Rejected, Verdict
from servocell.teleop.window import WIDTH, Window
from tests.teleop.rig import Queue, profile

KEY, OTHER_KEY = bytes(range(32)), bytes(32)
COMMAND = Command(Kind.VELOCITY, 1, 2, 3, 4, 2**64 - 1, -5, b"p" * 56, (0.25, -1.0))


def sized(size):
    return type("Sized", (), {"max_bytes": staticmethod(lambda: size)})


def sealed(count=1, sample=COMMAND):
    path = Queue()
    writer = Factory(profile()).writer(Command, 9, {path: KEY})
    for _ in range(count):
        writer.write(sample)
    return list(path.waiting)


def outcomes(datagrams, link=9, key=KEY):
    path, slot = Queue(*datagrams), Slot()
    reader = Factory(profile()).reader(Command, link, {path: key})
    while path.poll(slot):
        try:
            yield reader.read(path, slot)
        except Rejected as rejected:
            yield rejected.verdict


@pytest.mark.parametrize("endpoint", ["writer", "reader"])
@pytest.mark.parametrize(
    ("size", "capacity", "problem"),
    [(None, 1, "unbounded"), (5000, 4999, "oversized"), (MAX_UNSPLIT_BYTES + 1, 5000, "fragmen")],
)
def test_a_type_is_refused_for_the_first_rule_that_it_breaks(endpoint, size, capacity, problem):
    factory = Factory(profile(max_sample_bytes=capacity))
    with pytest.raises(EndpointError, match=f"^{problem}"):
        getattr(factory, endpoint)(sized(size), 1, {})
    assert factory.free_blocks == 2


def test_a_type_that_just_fits_is_taken():
    factory = Factory(profile(max_sample_bytes=MAX_UNSPLIT_BYTES))
    assert factory.writer(sized(MAX_UNSPLIT_BYTES), 1, {})


@given(st.lists(st.sampled_from(["create", "fail", "close", "drop"])))
def test_the_blocks_in_the_pool_and_in_writers_always_add_up(steps):
    factory, writers = Factory(profile(serializing=3)), []
    for step in steps:
        if step in ("create", "fail") and len(writers) == 3:
            with pytest.raises(EndpointError, match=r"^exhausted"):
                factory.writer(Command, 1, {})
        elif step == "create":
            writers.append(factory.writer(Command, 1, {Queue(): KEY}))
        elif step == "fail":
            with pytest.raises(ValueError, match="32 bytes"):
                factory.writer(Command, 1, {Queue(): b"short"})
        elif writers:
            if step == "close":
                writers[-1].close()
                with pytest.raises(ValueError, match="closed"):
                    writers[-1].write(COMMAND)
            writers.pop()
        assert factory.free_blocks + len(writers) == 3


def test_a_sample_arrives_whole_and_cannot_be_read_on_the_way():
    first, second = sealed(2)
    assert list(outcomes([first])) == [(COMMAND, True)]
    assert COMMAND.permit[:4] not in first
    assert first[4:16] != second[4:16] and first[16:] != second[16:]


def test_any_changed_or_missing_byte_and_any_other_key_or_link_is_unauthentic():
    [good] = sealed()
    changed = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    cut = [good[:i] for i in range(len(good))]
    *bad, last = outcomes([*changed, *cut, good.ljust(1200), good])
    assert set(bad) == {Verdict.UNAUTHENTIC} and last == (COMMAND, True)
    assert [*outcomes([good], key=OTHER_KEY), *outcomes([good], link=8)] == bad[:2]


def test_a_datagram_opens_once_and_a_late_one_is_not_the_newest():
    first, second = sealed(2)
    expected = [(COMMAND, True), (COMMAND, False), Verdict.REPLAYED, Verdict.REPLAYED]
    assert list(outcomes([second, first, first, second])) == expected


@pytest.mark.parametrize("change", [{"kind": 8}, {"values": (math.nan,)}, {"values": (math.inf,)}])
def test_an_authentic_datagram_can_still_be_malformed(change):
    assert list(outcomes(sealed(sample=COMMAND._replace(**change)))) == [Verdict.MALFORMED]


def test_a_forked_process_cannot_use_its_parents_nonces(monkeypatch):
    writer = Factory(profile()).writer(Command, 1, {Queue(): KEY})
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(RuntimeError, match="forked"):
        writer.write(COMMAND)


@given(st.lists(st.integers(1, 200) | st.just(2**64 - 1)))
def test_a_window_takes_each_recent_number_once(numbers):
    window, taken = Window(), set()
    for number in numbers:
        before = Window(window.newest, window.bits)
        fresh = number not in taken and number > max(taken, default=0) - WIDTH
        assert window.add(number) == fresh
        assert list(window.beyond(before)) == [number] * fresh
        taken.add(number)
