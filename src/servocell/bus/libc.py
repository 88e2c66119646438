"""The system calls of compiled threads. Pointers are passed as integers."""

import ctypes
from collections.abc import Callable
from typing import Any

from numba import types

from servocell.cycle.jit import UNCOMPILED

TIMER_ABSTIME = 1


def _function(name: str, arguments: int, wide: bool = False) -> Callable[..., int]:
    if UNCOMPILED:
        returned = ctypes.c_int64 if wide else ctypes.c_int
        prototype = ctypes.CFUNCTYPE(returned, *[ctypes.c_int64] * arguments)
        return prototype((name, ctypes.CDLL(None)))
    # Unlike a ctypes pointer, a name can be cached.
    result = types.int64 if wide else types.int32
    external: Any = types.ExternalFunction(name, result(*[types.int64] * arguments))
    function: Callable[..., int] = external
    return function


bcopy = _function("bcopy", 3)
clock_gettime = _function("clock_gettime", 2)
clock_nanosleep = _function("clock_nanosleep", 4)
errno_location = _function("__errno_location", 0, wide=True)
eventfd_write = _function("eventfd_write", 2)
ioctl = _function("ioctl", 3)
ppoll = _function("ppoll", 4)
recv = _function("recv", 4)
send = _function("send", 4)
