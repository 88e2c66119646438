import pytest

from servocell.contract.codes import AlState, MasterState
from servocell.contract.injection import LostFrames
from tests.bus.bench import MS, Bench, machine


def test_sixteen_drives_each_follow_their_own_bytes():
    bench = Bench(machine(16))
    for controlword in 0x06, 0x0F:
        for axis in range(16):
            bench.set(axis, cw=controlword, target_pos=1000 * axis)
        bench.run(30)
    assert [round(bench["pos", axis], -1) for axis in range(16)] == list(range(0, 16000, 1000))
    image = bench.image
    assert (image.wkc_actual, image.wkc_expected, image.master_state) == (48, 48, MasterState.OP)
    assert image.al_states[:16] == [AlState.OP] * 16


def test_outputs_that_are_not_valid_reach_no_drive():
    bench = Bench()
    bench.image.outputs_valid = False
    bench.simulation.set_position(0, 5)
    assert (bench.run(cw=0x06).state, bench["pos"], bench.image.wkc_actual) == ("disabled", 5, 3)


def test_a_lost_frame_carries_nothing_either_way():
    bench = Bench().enable().run(target_pos=1000)
    for _ in range(2):
        inputs = bytes(bench.image.inputs)
        bench.inject(LostFrames(2))
        assert [bench.run(cw=0).image.wkc_actual for _ in range(2)] == [0, 0]
        assert bytes(bench.image.inputs) == inputs
        assert (bench.run(cw=0x0F).state, bench.image.wkc_actual) == ("enabled", 3)
        assert bench["pos"] > 800


def test_a_new_count_of_lost_frames_replaces_the_last():
    bench = Bench()
    bench.inject(LostFrames(2**31))
    assert bench.run(5).image.wkc_actual == 0
    bench.inject(LostFrames(0))
    assert bench.run().image.wkc_actual == 3


@pytest.mark.parametrize(("lost", "state"), [(998, "enabled"), (999, "disabled")])
def test_a_second_without_frames_trips_the_watchdog(lost, state):
    bench = Bench().enable()
    bench.inject(LostFrames(lost))
    assert (bench.run(lost + 1).state, bench["err"]) == (state, 0)


def test_a_clock_that_starts_again_moves_nothing():
    bench = Bench(now_ns=10**15).enable().run(30, target_pos=100)
    bench.now_ns = MS
    assert bench.trace("pos", 3) == [100] * 3
    assert bench.run(30, target_pos=200)["pos"] == 200


def test_a_failed_send_gives_its_code_and_delivers_nothing():
    bench = Bench()
    bench.bus.send_code = -100
    assert bench.run(cw=0x06).state == "disabled"
    assert (bench.image.send_code, bench.image.wkc_actual) == (-100, 0)


@pytest.mark.parametrize(("counts", "wkc"), [(False, 4), (True, 6)])
def test_a_drive_in_safeop_drops_out_and_ignores_its_outputs(counts, wkc):
    bench = Bench(machine(2)).enable()
    bench.drive.al_state, bench.bus.counts_outside_op = AlState.SAFEOP, counts
    assert (bench.enable().state, bench.image.wkc_actual) == ("disabled", wkc)
    assert bench.image.al_states[:2] == [AlState.SAFEOP, AlState.OP]


def test_an_offline_drive_leaves_frozen_inputs_and_returns_disabled():
    bench = Bench(machine(2)).enable()
    bench.drive.al_state = AlState.OFFLINE
    assert (bench.run().state, bench.image.wkc_actual) == ("enabled", 3)
    bench.drive.al_state = AlState.OP
    assert bench.run().state == "disabled"


def test_nothing_answers_on_an_unconnected_bus():
    image = Bench(machine(2), connected=False).run().image
    assert (image.wkc_actual, image.wkc_expected, image.master_state) == (0, 6, MasterState.UNKNOWN)
    assert not any(image.al_states)
    assert not any(image.inputs)
