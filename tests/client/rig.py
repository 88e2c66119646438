"""What the tests against real daemons share."""

from contextlib import contextmanager
from pathlib import Path

import pytest

import servocell
from tests.daemons import eventually

MACHINE = Path(__file__).with_name("machine.toml")
LEASE_MS = 5000


@contextmanager
def fails(reason, match=None, kind=servocell.Refused):
    with pytest.raises(kind, match=match) as failure:
        yield failure
    assert failure.value.reason == reason


def interrupted(reason, match=None):
    return fails(reason, match, servocell.Interrupted)


def slow_move(robot):
    """It has left its start, and will outlast any test."""
    start = robot.target
    move = robot.move_to([0.5, 1.0], speed=0.01, wait=False)
    eventually(lambda: (robot.target != start).any())
    return move


def before(monkeypatch, api, method, action):
    """Run `action` just ahead of the next call of an API method."""
    original = getattr(api, method)

    def call(*arguments, **options):
        monkeypatch.setattr(api, method, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(api, method, call)


def press_ctrl_c():
    raise KeyboardInterrupt
