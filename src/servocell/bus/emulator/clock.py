"""A slave's distributed clock: a crystal that is a little off, its control loop, and SYNC0."""

from servocell.bus.emulator import registers
from servocell.bus.emulator.slave import Slave
from servocell.bus.mechanics import clamp
from servocell.cycle.image import read, read_signed, wrap, write
from servocell.cycle.jit import compiled

SYNC0_ON = 0x03  # cyclic operation, with SYNC0

_PHASE_GAIN = 1 / 8
_RATE_GAIN = 1 / 256
_MAX_SLEW = 0.01  # A real clock is never set, only hurried or held back.
_MAX_TRIM = 0.002
_LOOP_NS = 1_000_000


@compiled
def advance(slave: Slave, now_ns: int) -> None:
    clock = slave.clock
    clock.gained_ns += (now_ns - clock.now_ns) * (slave.clock_error_ppm * 1e-6 + clock.trim)
    clock.now_ns = now_ns


@compiled
def local_time(slave: Slave) -> int:
    return slave.clock.now_ns - slave.clock.origin_ns + int(slave.clock.gained_ns)


@compiled
def system_time(slave: Slave) -> int:
    return local_time(slave) + read_signed(slave.memory, registers.TIME_OFFSET, 8)


@compiled
def cycle_ns(slave: Slave) -> int:
    return read(slave.memory, registers.SYNC0_CYCLE, 4)


@compiled
def latch_ports(slave: Slave) -> None:
    arrival_ns = local_time(slave)
    write(slave.memory, registers.PORT_TIMES, 4, arrival_ns)
    write(slave.memory, registers.RECEIVE_TIME, 8, arrival_ns)
    if slave.has_next:
        write(slave.memory, registers.PORT_TIMES + 4, 4, arrival_ns + slave.return_ns)


@compiled
def steer(slave: Slave, reference_ns: int) -> None:
    """Move toward the reference clock, of which only the low 32 bits count."""
    clock = slave.clock
    delay_ns = read(slave.memory, registers.TIME_DELAY, 4)
    ahead_ns = wrap(system_time(slave) - delay_ns - reference_ns, 32)
    sign_and_size = min(abs(ahead_ns), 0x7FFFFFFF) | (ahead_ns < 0) << 31
    write(slave.memory, registers.TIME_DIFFERENCE, 4, sign_and_size)

    interval_ns = clock.now_ns - clock.steered_ns
    clock.steered_ns = clock.now_ns
    step_ns, reach_ns = ahead_ns * _PHASE_GAIN, min(interval_ns, _LOOP_NS) * _MAX_SLEW
    clock.gained_ns -= clamp(step_ns, reach_ns)
    if abs(step_ns) < reach_ns:
        rate = ahead_ns / max(interval_ns, _LOOP_NS)
        clock.trim = clamp(clock.trim - rate * _RATE_GAIN, _MAX_TRIM)


@compiled
def activate(slave: Slave) -> None:
    """A start time that has already passed never comes, as on a real controller."""
    clock = slave.clock
    if slave.memory[registers.SYNC_ACTIVATION] & SYNC0_ON != SYNC0_ON:
        clock.pulsing = False
    elif not clock.pulsing:
        clock.next_pulse_ns = read_signed(slave.memory, registers.SYNC0_START, 8)
        clock.pulsing = clock.next_pulse_ns > system_time(slave)


@compiled
def take_pulses(slave: Slave) -> tuple[int, int]:
    """How many SYNC0 pulses have come since the last call, and the host's time at the first."""
    clock, period_ns = slave.clock, cycle_ns(slave)
    age_ns = system_time(slave) - clock.next_pulse_ns
    if not clock.pulsing or age_ns < 0:
        return 0, 0
    clock.pulsing = period_ns != 0  # A cycle of 0 asks for a single pulse.
    pulses = 1 + age_ns // period_ns if period_ns else 1
    clock.next_pulse_ns += pulses * period_ns
    write(slave.memory, registers.SYNC0_START, 8, clock.next_pulse_ns)
    return pulses, clock.now_ns - age_ns
