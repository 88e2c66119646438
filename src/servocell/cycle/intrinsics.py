"""The two operations on shared memory that Python cannot spell."""

import ctypes
from typing import TYPE_CHECKING, Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from servocell.contract.layout import R
from servocell.cycle.jit import UNCOMPILED

if TYPE_CHECKING or UNCOMPILED:

    def fence() -> None:
        """Keep earlier loads before later accesses, and earlier stores before later stores."""

    def copy(target: R, source: R) -> None:
        """Take a private copy, which the other side cannot change after it has been checked."""
        raw: Any = target, source
        ctypes.pointer(raw[0])[0] = raw[1]

else:

    @intrinsic
    def fence(_typing):
        def emit(context, builder, _signature, _arguments):
            builder.fence("acq_rel")
            return context.get_dummy_value()

        return types.none(), emit

    @intrinsic
    def copy(_typing, target, source):
        def emit(context, builder, _signature, arguments):
            cgutils.raw_memcpy(builder, *arguments, cgutils.intp_t(target.size), 1)
            builder.fence("acq_rel")
            return context.get_dummy_value()

        return types.none(target, source), emit
