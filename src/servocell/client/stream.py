"""Streamed position: the core follows the newest target, within every axis's limits."""

import numpy as np

from servocell.client.axes import Axes, PerAxis, Vector
from servocell.client.errors import Refused
from servocell.client.jog_run import Input, JogRun
from servocell.client.steering import Steering
from servocell.client.trajectory import check_travel
from servocell.contract.codes import Fault
from servocell.contract.wire import JogKind


class Stream(Steering):
    """Use it in a `with` block, from one thread. Nothing is reserved until the first `set`."""

    _kind, _noun, _default_lifetime_s = JogKind.STREAM, "stream", 0.25
    _target: Vector  # the last one sent that was inside the travel

    def set(
        self,
        position: PerAxis,
        velocity: PerAxis | None = None,
        *,
        lifetime: float | None = None,
        captured: float | None = None,
    ) -> bool:
        """Head for `position` (rad or m) for `lifetime` seconds. Axes left out keep their target.

        With `velocity`, the target moves on at that rate, which removes nearly all lag. Both that
        and the lifetime count from now, or from `captured`, a reading of `time.perf_counter`.

        While the stream runs, this sends the target and returns at once. False means that it had
        grown stale and was dropped. A target outside the travel is refused as `outside_limits`.
        The first, and the first after a lapse, is refused as `start_discontinuity` unless it is
        near the held pose. The stream can go on after either.
        """
        axes = self._session.axes
        target, given, rates = parse_target(axes, self._mask, self._held, position, velocity)

        def completed(run: JogRun) -> Input:
            if given != self._mask:
                kept = self._target if run.taken else clamped(axes, self._session.glance().target)
                target[:] = axes.holding(target, given, kept)
            if self._others:
                target[self._others] = 0
            return Input(rates, target)

        sent = self._send(completed, lifetime, captured)  # even a bad one, for the cell to count
        try:
            check_inside(axes, target, given)
        except Refused:
            self._sequence = 0
            raise
        if not sent:
            return False
        self._target = target
        if (self._run and self._run.taken) or self.confirm():
            return True
        check_near(axes, target, given, self._session.glance().target)
        return False


def parse_target(
    axes: Axes, mask: int, held: Vector, position: PerAxis, velocity: PerAxis | None
) -> tuple[Vector, int, Vector]:
    """The target, the axes of `mask` that it is given for, and its velocity.

    Any other axis may be named only to stay where it is `held`.
    """
    target, given = axes.spread(position, "position")
    rates = np.zeros(len(axes))
    if velocity is not None:
        rates, moving = axes.spread(velocity, "velocity")
        for index in axes.indices(moving & ~given):
            if rates[index]:
                raise ValueError(f"{axes.names[index]} has a velocity, but no position.")
    for index in axes.indices(given & ~mask):
        if rates[index] or abs(target[index] - held[index]) > axes.stream_tolerance[index]:
            name = axes.names[index]
            raise ValueError(f"{name} is not one of this stream's axes, or has no power.")
    return target, given & mask, rates


def clamped(axes: Axes, position: Vector) -> Vector:
    return np.minimum(np.maximum(position, axes.min_position), axes.max_position)


def check_inside(axes: Axes, target: Vector, given: int) -> None:
    inside = clamped(axes, target)
    if (inside != target).any():
        check_travel(axes, np.stack([inside, axes.holding(target, given, inside)]))


def check_near(axes: Axes, target: Vector, given: int, held: Vector) -> None:
    gaps = np.abs(axes.holding(target, given, held) - held)
    if far := np.flatnonzero(gaps > axes.stream_tolerance).tolist():
        axis, unit = far[0], axes.units[far[0]]
        raise Refused(
            Fault.START_DISCONTINUITY.name.lower(),
            f"{axes.names[axis]}: the target is at {target[axis]:.6g} {unit}, but the axis is "
            f"held at {held[axis]:.6g}. A stream must begin, and after a lapse begin again, "
            f"within {axes.stream_tolerance[axis]:g} {unit} of there. Move to it first.",
            [axes.names[index] for index in far],
        )
