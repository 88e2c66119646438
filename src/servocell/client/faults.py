"""Faults for a simulated cell, to test recovery code with."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from servocell.client.api import Api
from servocell.contract import injection

if TYPE_CHECKING:
    from servocell.client.axes import Axes, Axis


class Injector:
    """`cell.inject`. It needs no control, and a live cell refuses it.

    Call it with a value from `contract.injection`, or use a method. A fault with a lasting cause
    ends with the same call and `active=False`.
    """

    def __init__(self, api: Api, axes: Callable[[], Axes]) -> None:
        self._api = api
        self._axes = axes

    def __call__(self, fault: injection.Injection) -> None:
        self._api.inject(fault)

    def drive_alarm(
        self, axis: Axis, error_code: int = 0x2310, aux_code: int = 0, *, active: bool = True
    ) -> None:
        """Trip a drive. A reset does not clear it until the cause has ended."""
        self(injection.DriveAlarm(self._axes().index(axis), error_code, aux_code, active))

    def collision(self, axis: Axis, *, active: bool = True) -> None:
        """Block an axis where it stands."""
        self(injection.Collision(self._axes().index(axis), active))

    def power_loss(self, axis: Axis | None = None, *, active: bool = True) -> None:
        """Cut motor power as an E-stop would, to one axis or all."""
        self(injection.PowerLoss(None if axis is None else self._axes().index(axis), active))

    def lost_frames(self, count: int) -> None:
        """Drop the next frames on the bus."""
        self(injection.LostFrames(count))

    def push(self, axis: Axis, distance: float) -> None:
        """Move an axis by force, by a distance in rad or m."""
        from servocell.client.axes import finite

        self(injection.Push(self._axes().index(axis), float(finite(distance, "distance"))))

    def input(self, name: str, value: bool | None) -> None:
        """Force an input, or the readback of an output. None ends the forcing."""
        self(injection.SetInput(name, value))
