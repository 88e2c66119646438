"""The cycle against a reference clock that drifts, in virtual time."""

import numpy as np
import pytest

from servocell.bus.ethercat.clock import observe, steer
from servocell.cycle.jit import entry
from servocell.ipc.state import Clock

MS = 1_000_000
SETTLING = 1000


@entry
def _run(clock, rate, mask, lateness_ns, transit_ns, pulses):
    """A negative transit loses the frame. `pulses` gets the last SYNC0 before each frame."""
    due_ns, cycle_ns = 5_000_000_000, clock.cycle_ns
    for frame in range(len(pulses)):
        sent_ns = due_ns + lateness_ns[frame]
        reference_ns = 123_456_789 + int((sent_ns + abs(transit_ns[frame])) * rate)
        pulses[frame] = (reference_ns + cycle_ns // 2) // cycle_ns
        clock.counting = frame >= SETTLING
        if transit_ns[frame] >= 0:
            observe(clock, reference_ns & mask, sent_ns, due_ns)
        due_ns += (1 + lateness_ns[frame] // cycle_ns) * cycle_ns + steer(clock)


def run(cycle_ns, frames, ppm, mask=2**62 - 1, late=()):
    """The clock, and how many SYNC0 pulses lie between each frame and the next."""
    random, clock = np.random.default_rng(4), Clock(cycle_ns=cycle_ns)
    lateness_ns = random.integers(0, cycle_ns // 5, frames)
    transit_ns = random.integers(1, cycle_ns // 10, frames)
    transit_ns[100::97] *= -1
    for frame, delay_ns in late:
        lateness_ns[frame] = delay_ns
    pulses = np.zeros(frames, np.int64)
    _run(clock, 1 + ppm / 1e6, mask, lateness_ns, transit_ns, pulses)
    return clock, np.diff(pulses[SETTLING:])


@pytest.mark.parametrize("ppm", [100, -100])
@pytest.mark.parametrize("cycle_ns", [MS // 4, MS, 4 * MS])
def test_ten_minutes_of_drift_leave_one_target_for_each_sync0(cycle_ns, ppm):
    clock, steps = run(cycle_ns, 600_000 * MS // cycle_ns, ppm)
    assert (steps == 1).all() and clock.locked and clock.slips == 0


def test_a_clock_of_32_bits_is_followed_through_its_wraps():
    clock, steps = run(MS, 60_000, 100, mask=2**32 - 1)
    assert (steps == 1).all() and clock.slips == 0
    assert clock.drift == pytest.approx(100e-6, abs=100e-6)


@pytest.mark.parametrize(("delay_ns", "slips"), [(int(0.7 * MS), 2), (int(3.1 * MS), 3)])
def test_each_sync0_without_exactly_one_frame_is_counted(delay_ns, slips):
    clock, steps = run(MS, 5000, 100, late=[(3000, delay_ns)])
    assert clock.slips == slips == abs(steps - 1).sum() and clock.locked
