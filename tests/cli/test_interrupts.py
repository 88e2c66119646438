import signal
from types import SimpleNamespace

import pytest

from servocell.cli import interrupts


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(interrupts, "time", clock)
    monkeypatch.setattr(interrupts, "_last_s", 0.0)
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    before = [signal.signal(number, signal.SIG_DFL) for number in numbers]
    interrupts.install()
    yield clock
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


def interrupted(number):
    try:
        signal.raise_signal(number)
    except KeyboardInterrupt:
        return True
    return False


def test_an_echo_of_a_signal_is_no_second_request(clock):
    assert interrupted(signal.SIGHUP)
    assert not interrupted(signal.SIGHUP)
    clock.now += 1
    assert interrupted(signal.SIGINT)


def test_a_postponed_step_finishes_first(clock):
    steps = []
    with pytest.raises(KeyboardInterrupt), interrupts.postponed():
        signal.raise_signal(signal.SIGTERM)
        steps.append("finished")
    assert steps == ["finished"]
