"""The part of Status that the SDK watches.

Skipping the rest, above all a thousand old handles, makes each look several times cheaper.
"""

import msgspec
import numpy as np

from servocell.client.axes import Vector
from servocell.contract.codes import Commissioning, MotionMode
from servocell.contract.wire import IoState, JogObservation, MotionState, PlanCursor


class _Axis(msgspec.Struct):
    logical_position: float
    logical_target: float
    readiness: str


class _Core(msgspec.Struct):
    armed: int
    axis_enable_mask: int
    config_verified_mask: int
    home_valid_mask: int
    safety_fault_mask: int
    commissioning_phase: int
    io: IoState


class Glance(msgspec.Struct):
    time_ns: int
    core: _Core
    axes: list[_Axis]
    motion: MotionState
    plan_cursor: PlanCursor
    jog: JogObservation

    @property
    def busy(self) -> bool:
        homing = self.core.commissioning_phase != Commissioning.IDLE
        return homing or self.motion.mode != MotionMode.IDLE

    @property
    def position(self) -> Vector:
        return np.array([axis.logical_position for axis in self.axes])

    @property
    def target(self) -> Vector:
        return np.array([axis.logical_target for axis in self.axes])
