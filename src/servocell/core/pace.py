"""The cycle thread's clock and sleep."""

import errno

from servocell.bus.libc import TIMER_ABSTIME, clock_gettime, clock_nanosleep
from servocell.contract.layout import Record, layout
from servocell.cycle.jit import compiled

_EINTR = errno.EINTR
_SECOND_NS = 1_000_000_000


@layout
class Pace(Record):
    seconds: int  # these two are a timespec,
    nanoseconds: int
    address: int  # and this is where it lies
    clock_id: int
    doorbell: int
    spin_ns: int
    next_ns: int
    sleep_error: int
    stop: bool
    virtual: bool
    until_ns: int  # virtual time only: run no cycle after this
    stall_ns: int  # virtual time only: how late the next cycle wakes


@compiled
def wake(pace: Pace) -> int:
    """Sleep to an absolute time, so that no error adds up, and spin through the last of it."""
    set_timespec(pace, pace.next_ns - pace.spin_ns)
    pace.sleep_error = _EINTR
    while pace.sleep_error == _EINTR:
        pace.sleep_error = clock_nanosleep(pace.clock_id, TIMER_ABSTIME, pace.address, 0)
    now_ns = now(pace)
    while pace.next_ns - pace.spin_ns <= now_ns < pace.next_ns:
        now_ns = now(pace)
    return now_ns


@compiled
def now(pace: Pace) -> int:
    clock_gettime(1, pace.address)  # CLOCK_MONOTONIC
    return pace.seconds * _SECOND_NS + pace.nanoseconds


@compiled
def set_timespec(pace: Pace, time_ns: int) -> None:
    pace.seconds, pace.nanoseconds = divmod(time_ns, _SECOND_NS)
