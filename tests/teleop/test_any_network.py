"""Sealing, the worker and admission together, under whatever a network and operators can do."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from servocell.teleop.admission import ControlSession
from servocell.teleop.endpoints import Factory
from servocell.teleop.samples import NO_PERMIT, Command, Rejected, Verdict
from servocell.teleop.worker import Worker
from tests.teleop.rig import AGE, LIFETIME, REFRESH, ROBOT, Queue, command, profile

LEASE = 400
PLACES = st.integers(0, 50)


class AnyNetwork(RuleBasedStateMachine):
    """One set of keys serves all operators, so it is admission that must keep them apart."""

    def __init__(self):
        super().__init__()
        small = profile(receiving=2, duplicates=2, history=1)
        self.now = 1000
        self.control = ControlSession(small, ROBOT)
        self.outlets, self.inlets = ([Queue() for _ in range(3)] for _ in range(2))
        keys, factory = [bytes([n]) * 32 for n in range(3)], Factory(small)
        self.writer = factory.writer(Command, 1, dict(zip(self.outlets, keys, strict=True)))
        self.reader = factory.reader(Command, 1, dict(zip(self.inlets, keys, strict=True)))
        self.worker = Worker(small, self.inlets[:2], self.inlets[2], self.decide, self.fail)
        self.in_flight, self.grants, self.applied = [], [], []
        self.deadlines = {}  # of every permit, by this test's own arithmetic
        self.copies = self.lost = self.decided = self.sequence = 0
        self.fault = None
        self.hand_over()

    def fail(self, fault):
        self.fault = fault

    def decide(self, path, slot):
        self.decided += 1
        try:
            copy, _ = self.reader.read(path, slot)
        except Rejected as rejected:
            assert rejected.verdict == Verdict.REPLAYED
            return
        place = copy.epoch, copy.stream, copy.sequence
        deadline = self.deadlines.get(copy.permit, 0)
        authorised = self.owner == (copy.session, copy.epoch) and self.now < self.lease_end
        in_order = copy.stream == self.control.stream and [place] > self.applied[-1:]
        # Exactly these: the robot neither takes a bad command nor drops a good one.
        good = authorised and in_order and self.now < deadline
        assert (self.control.admit(copy, self.now) == Verdict.ADMITTED) == good
        if good:
            assert self.control.history[-1] == (copy, self.now, deadline)
            self.applied.append(place)

    @rule()
    def hand_over(self):
        self.owner = len(self.grants) % 2, len(self.grants) + 1
        self.lease_end, self.permit = self.now + LEASE, NO_PERMIT
        self.grants.append(self.owner)
        assert self.control.grant(*self.owner, self.lease_end)
        self.observe(REFRESH, 0)

    @rule(place=PLACES)
    def replay_a_grant(self, place):
        assert not self.control.grant(*self.grants[place % len(self.grants)], self.now + LEASE)

    @precondition(lambda self: self.applied)
    @rule(halt=st.booleans())
    def halt_or_revoke(self, halt):
        if halt:
            self.control.next_stream()
        else:
            self.control.revoke()
            self.owner = None

    @rule()
    def renew(self):
        if self.control.holds(self.now):
            self.lease_end = self.now + LEASE
            self.control.renew(self.lease_end)

    @rule(pause=st.sampled_from([1, REFRESH, LIFETIME - 1, LIFETIME]), age=st.integers(0, AGE))
    def observe(self, pause, age):
        self.now += pause
        if issued := self.control.issue(self.now, self.now - age, self.now):
            self.permit = issued.permit
            self.deadlines[issued.permit] = min(self.now + LIFETIME, self.now - age + AGE)

    @rule(count=st.integers(1, 4))
    def send(self, count):
        for _ in range(count):
            self.sequence += 1
            self.writer.write(command(self.control, self.sequence, self.permit))
            for outlet, inlet in zip(self.outlets, self.inlets, strict=True):
                self.in_flight.append((inlet, outlet.waiting.pop()))
                self.copies += 1

    @precondition(lambda self: self.in_flight)
    @rule(fates=st.lists(st.tuples(PLACES, st.sampled_from([0, 1, 1, 2])), min_size=1, max_size=6))
    def lose_deliver_or_repeat(self, fates):
        for place, arrivals in fates[: len(self.in_flight)]:
            inlet, datagram = self.in_flight.pop(-1 - place % len(self.in_flight))
            inlet.waiting += [datagram] * arrivals
            self.lost += not arrivals
            self.copies += arrivals == 2
        self.take_a_turn()

    @rule()
    def take_a_turn(self):
        before = self.waiting()
        self.worker.turn()
        if self.fault:
            raise self.fault
        assert self.waiting() < before or not before

    def waiting(self):
        return sum(len(inlet.waiting) for inlet in self.inlets)

    @invariant()
    def nothing_is_applied_twice_or_out_of_order(self):
        assert self.applied == sorted(set(self.applied))

    @invariant()
    def every_copy_is_accounted_for(self):
        assert self.copies == self.lost + self.decided + len(self.in_flight) + self.waiting()
        assert not self.worker.pending

    def teardown(self):
        for inlet, datagram in self.in_flight:
            inlet.waiting.append(datagram)
        while self.waiting() and not self.fault:
            self.take_a_turn()
        assert self.fault or self.copies == self.lost + self.decided


TestAnyNetwork = AnyNetwork.TestCase
TestAnyNetwork.settings = settings(max_examples=80, stateful_step_count=40)
