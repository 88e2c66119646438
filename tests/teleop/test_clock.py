import pytest

from servocell.teleop.clock import Clocks, ClockWatch, host_clocks

MS, SECOND = 10**6, 10**9


class Host:
    def __init__(self, wall_step_ns=None):
        self.now = dict.fromkeys(Clocks._fields, 0)
        self.preemption_ns = 0
        clocks = Clocks(*(lambda name=name: self.read(name) for name in Clocks._fields))
        self.doubt = ClockWatch(clocks, wall_step_ns).doubt

    def read(self, name):
        self.advance(self.preemption_ns)
        return self.now[name]

    def advance(self, all_ns, **more_ns):
        for name in self.now:
            self.now[name] += all_ns + more_ns.get(name, 0)


@pytest.mark.parametrize(
    ("event", "doubt"),
    [
        ({"boot": 5 * MS, "wall": 5 * MS}, "suspended"),
        ({"raw": 30 * MS}, "steered"),
        ({"raw": -30 * MS}, "steered"),
        ({"elapsed": -2 * SECOND}, "backwards"),
        ({"wall": -11 * MS}, "time of day"),
    ],
)
def test_trust_is_lost_however_long_all_was_well(event, doubt):
    host = Host(wall_step_ns=10 * MS)
    for _ in range(100):
        host.advance(2 * SECOND, raw=MS)  # NTP's hardest steering
        assert not host.doubt()
    host.advance(SECOND, **event)
    assert doubt in host.doubt()


def test_neither_preemption_nor_setting_the_date_troubles_permits():
    host = Host()
    host.preemption_ns = SECOND
    host.advance(0, wall=3600 * SECOND)
    assert not host.doubt() and not host.doubt()


def test_this_hosts_clocks_agree():
    assert not ClockWatch(host_clocks()).doubt()
