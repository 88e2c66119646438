from servocell.teleop.worker import Worker
from tests.teleop.rig import Queue, profile


def working(network, memory, act=lambda worker, datagram: None):
    handled, stops = [], []

    def handle(path, slot):
        assert slot.pending and any(slot is own for own in worker.slots)
        handled.append(bytes(slot.datagram))
        act(worker, handled[-1])

    worker = Worker(profile(receiving=4), network, memory, handle, stops.append)
    return worker, handled, stops


def test_a_turn_is_a_bounded_batch_in_order_and_then_one_look_at_shared_memory():
    flood = Queue(*(b"%d" % n for n in range(100)))
    worker, handled, _ = working([flood, Queue()], Queue(b"local", b"next"))
    worker.turn()
    assert (handled, worker.pending) == ([b"0", b"1", b"2", b"3", b"local"], 0)


def test_a_flooded_path_does_not_crowd_out_the_other():
    worker, handled, _ = working([Queue(*[b"junk"] * 100), Queue(b"good")], None)
    worker.turn()
    assert b"good" in handled


def test_a_slot_is_cleared_only_after_its_handler():
    pending = []
    worker, _, _ = working([Queue(b"a", b"b")], Queue(), lambda w, _: pending.append(w.pending))
    worker.turn()
    assert pending == [2, 1]


def test_a_handler_that_stops_leaves_no_slot_pending_and_nothing_more_is_served():
    memory = Queue(b"local")
    worker, handled, stops = working([Queue(*[b"a"] * 9)], memory, lambda w, _: w.stop())
    worker.turn()
    worker.turn()
    worker.stop()
    assert (handled, stops, worker.pending, len(memory.waiting)) == ([b"a"], [None], 0, 1)


def test_a_fault_on_either_transport_takes_the_same_way_out():
    for network, memory in (Queue(b"a", b"b"), Queue()), (Queue(), Queue(b"a", b"b")):
        worker, handled, stops = working([network], memory, lambda *_: 1 / 0)
        worker.turn()
        worker.turn()
        assert (handled, worker.running, worker.pending) == ([b"a"], False, 0)
        assert [type(fault) for fault in stops] == [ZeroDivisionError]
