import pytest

from tests.bus.bench import MS
from tests.bus.emulator.master import BWR, ERROR, FRMW, OP, SAFEOP, Master, drives, station


def counts(master):
    report = master.report()
    return (
        report.syncs_without_target,
        report.syncs_with_one_target,
        report.syncs_with_several_targets,
    )


def test_ports_and_their_times_show_a_line():
    master = Master(drives(3))
    assert [master.read(each, 0x110, "H") >> 8 for each in range(3)] == [0x5A, 0x5A, 0x56]
    master.send(BWR, 0x900 << 16, bytes(4))
    times = [master.read(each, 0x900, "II") for each in range(2)]
    assert [back - arrival for arrival, back in times] == [2400, 1200]


def test_a_clock_runs_off_by_its_error_and_follows_its_offset():
    master = Master(clock_error_ppm=100)
    master.write(0, 0x920, "q", 1 << 59)
    before = master.read(0, 0x910, "q")
    master.wait(1000 * MS)
    assert before >= 1 << 59
    assert master.read(0, 0x910, "q") - before == pytest.approx(1000 * MS + 100_000, abs=1)


def test_drift_compensation_pulls_a_clock_to_the_reference_and_trims_its_rate():
    master = Master(drives(2))
    master.set(1, clock_error_ppm=-80)
    master.write(1, 0x920, "qI", 50_000, 600)
    differences = []
    for _ in range(600):
        master.now_ns += MS
        assert master.send(FRMW, 0x910 << 16 | station(0), bytes(8))[1] == 2
        differences.append(master.read(1, 0x92C, "I") & 0x7FFFFFFF)
    assert differences[0] > 40_000
    assert differences[-1] < 5
    master.wait(1000 * MS)
    assert master.read(1, 0x910, "q") - master.read(0, 0x910, "q") == pytest.approx(600, abs=1000)


def test_each_sync0_counts_the_targets_that_came_for_it():
    master = Master().op()
    _, before, _ = counts(master)
    master.run(10)
    assert counts(master) == (0, before + 10, 0)
    master.now_ns += 3 * MS
    master.run()
    master.now_ns -= MS - 1000
    master.run(2)
    assert counts(master) == (3, before + 11, 1)


def test_a_master_that_ignores_the_drives_clock_slips():
    master = Master(clock_error_ppm=1000).op().run(3000)
    assert counts(master)[::2] == (3, 0)


def test_a_target_acts_at_sync0_and_not_as_it_arrives():
    master = Master().op().run(cw=0x06)
    master.wait(MS // 2 - 1000)
    assert master.report().controlword == 0
    master.wait(2000)
    assert master.report().controlword == 0x06


def test_op_comes_only_after_enough_well_phased_cycles_at_every_start():
    master = Master(sync_cycles_needed=200)
    for _ in range(2):
        master.request_all(1).safeop().request_all(OP)
        assert master.run(190).status() == (SAFEOP, 0)
        assert master.run(20).status() == (OP, 0)


@pytest.mark.parametrize(
    ("quirks", "lead_ns", "code"),
    [
        ({"never_syncs": True}, MS // 2, 0x1A),
        ({"sync_cycles_needed": 10}, 20_000, 0x1A),
        ({}, -MS, 0x2D),
    ],
    ids=["never syncs", "frames at the pulse", "start time in the past"],
)
def test_a_drive_that_does_not_sync_says_why(quirks, lead_ns, code):
    master = Master(op_timeout_ns=100 * MS, **quirks).preop().map().start_sync(lead_ns)
    master.request_all(SAFEOP).request_all(OP)
    assert master.run(101).status() == (SAFEOP | ERROR, code)


def test_too_many_missed_cycles_end_op():
    master = Master(sync_error_limit=9).op()
    master.now_ns += 3 * MS
    assert master.run(20).status() == (OP, 0)
    master.now_ns += 4 * MS
    assert master.run().status() == (SAFEOP | ERROR, 0x1A)


def test_stopping_sync0_ends_op():
    master = Master().op()
    master.write(0, 0x981, "B", 0)
    assert master.status() == (SAFEOP | ERROR, 0x2C)
