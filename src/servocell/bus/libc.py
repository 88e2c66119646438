"""The system calls of compiled threads. Pointers are passed as integers."""

import ctypes
from collections.abc import Callable
from typing import Any

from numba import types

from servocell.cycle.jit import UNCOMPILED

TIMER_ABSTIME = 1


def _function(name: str, arguments: int) -> Callable[..., int]:
    if UNCOMPILED:
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * arguments)
        return prototype((name, ctypes.CDLL(None)))
    # Unlike a ctypes pointer, a name can be cached.
    external: Any = types.ExternalFunction(name, types.int32(*[types.int64] * arguments))
    function: Callable[..., int] = external
    return function


clock_gettime = _function("clock_gettime", 2)
clock_nanosleep = _function("clock_nanosleep", 4)
eventfd_write = _function("eventfd_write", 2)
ioctl = _function("ioctl", 3)
recv = _function("recv", 4)
send = _function("send", 4)
