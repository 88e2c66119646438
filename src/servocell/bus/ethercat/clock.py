"""Locking the host's cycle to the bus's reference clock, with a PI loop.

The host wakes when the reference clock passes a whole cycle, and SYNC0 comes half a cycle later.
"""

from servocell.cycle.image import wrap
from servocell.cycle.jit import compiled
from servocell.ipc.state import Clock

_PROPORTIONAL = 1 / 32
_INTEGRAL = _PROPORTIONAL**2 / 4  # critically damped
_MAX_DRIFT = 0.002
_STEADY_SAMPLES = 32


@compiled
def observe(clock: Clock, reference_ns: int, sent_ns: int, due_ns: int) -> None:
    """Take the time that a frame read. It left at `sent_ns`, in the cycle that was due at `due_ns`.

    Only the low 32 bits are followed, as many slaves have no more.
    """
    cycle_ns, first = clock.cycle_ns, clock.host_ns == 0
    if first:
        clock.time_ns = reference_ns
    else:
        expected_ns = clock.time_ns + sent_ns - clock.host_ns
        clock.time_ns = expected_ns + wrap(reference_ns - expected_ns, 32)
    clock.host_ns = sent_ns
    half_ns = cycle_ns // 2
    # A late wake says nothing about the clocks, so it is taken out.
    clock.error_ns = (clock.time_ns - (sent_ns - due_ns) + half_ns) % cycle_ns - half_ns

    pulse = (clock.time_ns + half_ns) // cycle_ns  # the last SYNC0 before this frame
    if clock.counting and not first:
        clock.slips += abs(pulse - clock.pulse - clock.frames)
    clock.pulse, clock.frames = pulse, 0
    if first:
        clock.correction_ns = -clock.error_ns % cycle_ns
        return

    close = abs(clock.error_ns) < cycle_ns // 8
    clock.steady = max(0, min(clock.steady + (1 if close else -1), 2 * _STEADY_SAMPLES))
    clock.locked = clock.steady >= _STEADY_SAMPLES
    # One frame that was held up on its way must not pull the cycle far.
    error_ns = max(-cycle_ns / 16, min(float(clock.error_ns), cycle_ns / 16))
    drift = clock.drift + _INTEGRAL * error_ns / cycle_ns
    clock.drift = max(-_MAX_DRIFT, min(drift, _MAX_DRIFT))
    clock.correction_ns = -int(_PROPORTIONAL * error_ns)


@compiled
def steer(clock: Clock) -> int:
    """What to add to the time of the next wake. Without a new reading, only the known drift."""
    correction_ns, clock.correction_ns = clock.correction_ns, 0
    clock.frames += 1
    return correction_ns - int(clock.drift * clock.cycle_ns)


@compiled
def forget(clock: Clock) -> None:
    clock.host_ns = clock.steady = clock.error_ns = clock.correction_ns = 0
    clock.drift, clock.locked = 0.0, False
