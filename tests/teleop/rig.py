"""The parts of teleoperation with no socket and no clock around them."""

from collections import deque

from servocell.teleop.profile import Profile, Timing
from servocell.teleop.samples import Command, Kind

LIFETIME, AGE, REFRESH = 100, 120, 10
TIMING = Timing(LIFETIME, AGE, REFRESH, 10)
ROBOT = 77


def profile(**changes):
    return Profile(**{"timing": TIMING, "paths": 2} | changes)


def command(control, sequence, permit, **changes):
    identity = ROBOT, control.session, control.epoch, control.stream, sequence
    return Command(Kind.VELOCITY, *identity, 0, permit, (0.1,))._replace(**changes)


class Queue:
    """A path that gives back what was sent on it."""

    peer = "anyone"

    def __init__(self, *datagrams):
        self.waiting = deque(datagrams)

    def send(self, datagram):
        self.waiting.append(bytes(datagram))

    def poll(self, slot):
        if not self.waiting:
            return False
        datagram = self.waiting.popleft()
        slot.buffer[: len(datagram)] = datagram
        return slot.fill(len(datagram), self.peer)
